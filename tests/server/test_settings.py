import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from rag_generator.engines.interface import ModelShape
from rag_generator.errors import BadInputError
from rag_generator.serving.settings import Settings, read_settings
from tests.support.needs import ROOT


def test_the_committed_parameters_are_the_defaults():
    text = (ROOT / "model_repository/rag_t5/config.pbtxt").read_text(encoding="utf-8")
    config = text_format.Parse(text, model_config_pb2.ModelConfig())
    parameters = {name: value.string_value for name, value in config.parameters.items()}
    assert parameters.keys() == Settings.model_fields.keys()
    assert read_settings(parameters, {}) == Settings()


def test_a_variable_overrides_a_parameter():
    settings = read_settings({"threads": "2", "max_queue_rows": "7"}, {"RAG_PIPELINE_THREADS": "3"})
    assert (settings.threads, settings.max_queue_rows) == (3, 7)


@pytest.mark.parametrize(
    ("given", "threads", "layers", "heads", "tokens"),
    [(0, 2, 8, 6, 960), (0, 2, 12, 12, 320), (0, 2, 24, 16, 320), (0, None, 8, 6, 1024), (77, 2, 8, 6, 77)],
)
def test_prompt_tokens_a_turn_follow_the_threads_and_the_model(given, threads, layers, heads, tokens):
    shape = ModelShape(32128, 512, heads, 64, layers, layers, 0, 1)
    assert Settings(prompt_tokens_a_turn=given).policy(threads, shape).prompt_tokens_a_turn == tokens


@pytest.mark.parametrize(
    ("parameters", "environment", "message"),
    [
        ({"thread": "2"}, {}, "has the parameter thread; choose from threads"),
        ({"max_batch_rows": "0"}, {}, "max_batch_rows in rag_t5's config.pbtxt is '0'"),
        ({}, {"RAG_PIPELINE_REQUIRE_SAME_BITS": "maybe"}, "RAG_PIPELINE_REQUIRE_SAME_BITS is 'maybe'"),
    ],
)
def test_a_wrong_setting_is_named(parameters, environment, message):
    with pytest.raises(BadInputError, match=message):
        read_settings(parameters, environment)
