"""Stock gRPC clients get Triton's own answers, and nothing that crashes Triton reaches it."""

import random
import subprocess
import time

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from rag_generator.errors import BadInputError
from rag_pipeline.launcher.grpc_settings import take_grpc_settings
from tests.launcher.witness import message, seen, stock_stub, write_witness
from tests.support.commands import serving, write_toy
from tests.support.traffic import concurrently

HOUR = 3_600_000_000  # in microseconds


@pytest.fixture
def stub(relayed):
    with stock_stub(relayed.grpc_url) as stub:
        yield stub


def unary(stub, text, parameter=None, **options):
    return seen(stub.ModelInfer(message(text, timeout=parameter), **options))


def streamed(stub, text, parameter=None, **options):
    (response,) = stub.ModelStreamInfer(iter([message(text, "witness_stream", parameter)]), **options)
    return seen(response.infer_response)


@pytest.mark.parametrize("call", [unary, streamed])
@pytest.mark.parametrize(
    ("deadline", "parameter", "expected"),
    [
        (None, None, 0),
        (None, 7, 7),
        (3600, None, HOUR),
        (3600, 0, HOUR),
        (3600, 7, 7),
        (3600, 2 * HOUR, HOUR),
    ],
)
def test_the_model_is_told_the_shorter_of_deadline_and_timeout(stub, call, deadline, parameter, expected):
    assert call(stub, "x", parameter, timeout=deadline)["timeout"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("call", [unary, streamed])
def test_every_header_passes_but_the_one_that_crashes_triton(stub, call):
    headers = call(stub, "x", metadata=[("triton_grpc_error", "true"), ("x-tenant", "blue")])
    assert headers["x-tenant"] == "blue" and "triton_grpc_error" not in headers


@pytest.mark.parametrize("model", ["witness", "witness_stream"])
def test_a_cancellation_never_reaches_triton(relayed, stub, tmp_path, model):
    request = message(text := f"await {tmp_path / 'go'}", model)
    call = stub.ModelInfer.future(request) if model == "witness" else stub.ModelStreamInfer(iter([request]))
    relayed.wait_for(f"took {text}")
    call.cancel()
    stub.ServerLive(service_pb2.ServerLiveRequest())
    time.sleep(0.2)  # in which Triton would hear of it
    (tmp_path / "go").touch()
    assert relayed.wait_for(rf"{text} cancelled: (\w+)\n")[1] == "False"


def test_one_stream_carries_many_requests_in_order_and_outlives_an_error(stub):
    texts = [*map(str, range(40)), "fail", "last"]
    responses = list(stub.ModelStreamInfer(message(text, "witness_stream") for text in texts))
    answers = [response.error_message or seen(response.infer_response)["text"] for response in responses]
    assert answers == [*texts[:40], "It failed.", "last"]


@pytest.mark.parametrize(
    ("method", "request_", "code", "words"),
    [
        ("ModelInfer", message("fail"), "INVALID_ARGUMENT", "It failed."),
        ("ModelInfer", message("x", "absent"), "NOT_FOUND", "unknown model"),
        ("ModelInfer", message("x" * (9 << 20)), "RESOURCE_EXHAUSTED", str(8 << 20)),
        ("RepositoryIndex", service_pb2.RepositoryIndexRequest(), "UNAVAILABLE", "restricted"),
    ],
    ids=["refused", "absent", "too large", "closed"],
)
def test_an_error_keeps_its_code_and_words(stub, method, request_, code, words):
    with pytest.raises(grpc.RpcError) as error:
        getattr(stub, method)(request_)
    assert error.value.code().name == code and words in error.value.details()


def test_messages_over_grpcs_usual_limit_pass_both_ways(stub):
    assert len(unary(stub, "x" * (5 << 20), timeout=600)["text"]) == 5 << 20


def test_tritons_tls_flags_hold_for_the_port_that_clients_call(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    flags = ["--grpc-use-ssl=true", f"--grpc-server-key={key}", f"--grpc-server-cert={certificate}"]
    with serving(write_toy(tmp_path / "models"), *(f"--triton-arg={flag}" for flag in flags)) as running:
        address = running.ready().grpc_url.removeprefix("grpcs://")
        with grpc.secure_channel(address, grpc.ssl_channel_credentials(certificate.read_bytes())) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            assert stub.ModelInfer(message("x", "toy")).raw_output_contents == [b"\1\0\0\0x"]
        with stock_stub(address) as plain, pytest.raises(grpc.RpcError):
            plain.ModelInfer(message("x", "toy"))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--grpc-use-ssl=true", "--grpc-server-key"),
        ("--grpc-keepalive-time=soon", "'soon' is not a whole number"),
        ("--grpc-server-key=/nowhere", "cannot read /nowhere"),
    ],
)
def test_a_bad_grpc_flag_is_named(flag, cause):
    with pytest.raises(BadInputError, match=cause):
        take_grpc_settings([flag])


@pytest.mark.acceptance
def test_the_server_outlives_stock_clients_in_both_races(tmp_path):
    """Triton alone crashes once in about 1,000 such refusals, and once in some thousands of late calls."""

    def count_late(seed):
        choice, seconds, late = random.Random(seed), 0.005, 0
        for _ in range(1500):
            with stock_stub(running.grpc_url) as stub:
                refused = iter([message("fail", "witness_stream")])
                next(stub.ModelStreamInfer(refused, metadata=[("triton_grpc_error", "true")]))
        with stock_stub(running.grpc_url) as stub:
            for _ in range(10_000):
                try:
                    stub.ModelInfer(message("x"), timeout=seconds * choice.uniform(0.5, 1.5))
                    seconds *= 0.95  # so that the deadline stays near the answer on any machine
                except grpc.RpcError:
                    seconds, late = seconds / 0.95, late + 1
        return late

    with serving(write_witness(tmp_path)) as running, stock_stub(running.ready().grpc_url) as last:
        late = sum(concurrently(count_late, range(3), 3))
        print(f"\n{late} of 30,000 calls were late.")
        assert late > 10_000 and unary(last, "x")["text"] == "x"
    assert "Traceback" not in running.output
