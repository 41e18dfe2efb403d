"""The release's repositories answer under today's code as they did, and callers see all that they saw."""

import dataclasses
import os

import pytest

from build_engines.repository.model_files import parse_config
from rag_generator.platform import cpu_class
from rag_pipeline.answering import Answering
from rag_pipeline.client import BadInputError, Client
from rag_pipeline.reader import Reader
from tests.compatibility import observing
from tests.compatibility.observing import broken
from tests.support.commands import wait_until

PUBLIC_MODELS = ("rag_pipeline", "rag_pipeline_stream", "rag_t5", "answer_extractor")
INTERNAL_TENSORS = {"draft", "stream_address", "stream_progress", "in_flight"}


def test_only_an_addition_is_no_break():
    assert broken({"a": {"b": [1]}}, {"a": {"b": [1], "c": 2}}) == []
    for now in ({"a": {}}, {"a": {"b": [2]}}, {"a": {"b": [1, 1]}}, {"a": None}):
        assert broken({"a": {"b": [1]}}, now)


@pytest.mark.parametrize("which", ["as_written", "upgraded"])
def test_answers_streams_metrics_and_logs_are_the_released_ones(which, request, recorded):
    server = request.getfixturevalue(which)
    assert broken(recorded["answers"]["wide-int8"], observing.answers(server)) == []
    assert broken(recorded["metrics"], observing.metrics(server)) == []
    wait_until(lambda: {"answered", "refused"} <= observing.log_events(server).keys())
    assert broken(recorded["log_events"], observing.log_events(server)) == []
    described = observing.description(server)
    variables = described["runtime"]["environment"]
    assert variables == {name: os.environ.get(name) for name in variables}
    variables.update(dict.fromkeys(variables))  # none was set where the release was recorded
    assert broken(recorded["json"]["description"], observing.outline(described)) == []
    if cpu_class().startswith("x86_64"):
        assert '"runs_on": "kernels' in server.output


@pytest.mark.filterwarnings("ignore:This platform gives other bits")
@pytest.mark.parametrize("name", ["narrow-int8", "narrow-fp32"])
def test_so_are_those_of_bundles_that_run_on_onnx_runtime(name, written, recorded):
    with Reader(written / name) as reader:
        answers, described = observing.read(reader, observing.REQUESTS), reader.describe()
    expected = observing.as_read(recorded["answers"][name]["whole"])
    if name.endswith("fp32") and described["golden"]["platform"] != described["runtime"]["platform"]:
        for reply in expected.values():  # FP32 promises its bits only to the platform that recorded them
            del reply["logits_digest"]
    assert broken(expected, answers) == []


@pytest.mark.parametrize("protocol", ["url", "grpc_url"])
def test_todays_client_calls_a_repository_that_lacks_the_newer_tensors(protocol, as_written, recorded):
    request, expected = observing.REQUESTS["a quotation"], recorded["answers"]["wide-int8"]["whole"]
    arguments = request["text_input"], request["context"]
    with Client(getattr(as_written, protocol)) as client:
        answer = client.ask(*arguments, stop_token_ids=request["stop_token_ids"])
        assert list(client.stream(*arguments, stop_token_ids=request["stop_token_ids"]))[-1] == answer
        for call in (client.ask, lambda *asked, **options: list(client.stream(*asked, **options))):
            with pytest.raises(BadInputError, match="has no input titles"):
                call(*arguments, titles="Towns")
        with pytest.warns(match="has no input titles"):
            assert Answering(client).ask(*arguments, {}, "Towns") == client.ask(*arguments)
    assert answer.source[0] == 2
    for field, value in dataclasses.asdict(answer).items():
        was = expected["a quotation"].get(field)  # None for an output that the release lacks
        assert value == (pytest.approx(was) if field in ("score", "source") else was), field


@pytest.mark.parametrize("model", PUBLIC_MODELS)
def test_tensors_keep_their_types_and_no_new_input_is_required(model, written, pulled):
    old, new = (
        parse_config((root / model / "config.pbtxt").read_bytes()) for root in (written / "wide-int8", pulled)
    )
    for side in ("input", "output"):
        now = {tensor.name: tensor for tensor in getattr(new, side)}
        for tensor in getattr(old, side):
            assert tensor.name in INTERNAL_TENSORS or now.get(tensor.name) == tensor, tensor.name
    assert all(tensor.optional or tensor in old.input for tensor in new.input)
    assert new.max_batch_size >= old.max_batch_size
    assert set(new.parameters) >= set(old.parameters)
