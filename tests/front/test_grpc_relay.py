"""Stock gRPC clients get Triton's own answers, and nothing that crashes Triton reaches it."""

import random
import subprocess
import threading

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from rag_generator.errors import BadInputError
from rag_pipeline.front.grpc_settings import take_grpc_settings
from tests.support.commands import PATIENCE, serving, wait_until
from tests.support.fronts import fronted
from tests.support.traffic import concurrently
from tests.support.witness import logged, message, seen, stock_stub, write_witness

DAY = 86_400_000_000  # in microseconds; so long that a slow machine takes nothing worth telling off it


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
        (86_400, None, DAY),
        (86_400, 0, DAY),
        (86_400, 7, 7),
        (86_400, 2 * DAY, DAY),
    ],
)
def test_the_model_is_told_the_shorter_of_deadline_and_timeout(stub, call, deadline, parameter, expected):
    assert call(stub, "x", parameter, timeout=deadline)["timeout"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("call", [unary, streamed])
def test_every_header_passes_but_the_one_that_crashes_triton(stub, call):
    headers = call(stub, "x", metadata=[("triton_grpc_error", "true"), ("x-tenant", "blue")])
    assert headers["x-tenant"] == "blue" and "triton_grpc_error" not in headers


@pytest.mark.parametrize("model", ["witness", "witness_stream"])
def test_a_cancellation_never_reaches_triton(witness, front, stub, tmp_path, model):
    request = message(text := f"await {tmp_path / 'go'}", model)
    call = stub.ModelInfer.future(request) if model == "witness" else stub.ModelStreamInfer(iter([request]))
    logged(witness, f"took {text}")
    call.cancel()
    wait_until(lambda: not front._drain._in_flight)  # the relay has heard of it
    stub.ServerLive(service_pb2.ServerLiveRequest())  # and this follows whatever it told Triton
    (tmp_path / "go").touch()
    assert logged(witness, rf"{text} cancelled: (\w+)\n")[1] == "False"


def test_1500_calls_that_wait_for_the_relay_are_all_answered(front, stub):
    """gRPC's own default cancels some of those beyond 1,000."""
    front._loop.call_soon_threadsafe((busy := threading.Event()).wait)
    try:
        calls = [stub.ServerLive.future(service_pb2.ServerLiveRequest()) for _ in range(1500)]
        # gRPC itself refuses an oversized header, and so shows that it has taken the calls before it.
        last = stub.ServerLive.future(service_pb2.ServerLiveRequest(), metadata=[("x", "x" * 100_000)])
        assert last.exception(PATIENCE).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    finally:
        busy.set()
    assert {call.code() for call in calls} == {grpc.StatusCode.OK}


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


def test_tritons_tls_flags_hold_for_the_port_that_clients_call(witness, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    flags = ["--grpc-use-ssl=true", f"--grpc-server-key={key}", f"--grpc-server-cert={certificate}"]
    settings, others = take_grpc_settings([*flags, "--log-verbose=1"])
    assert others == ["--log-verbose=1"]
    with fronted(witness, grpc=settings) as front:
        address = front.grpc_url.removeprefix("grpc://")
        with grpc.secure_channel(address, grpc.ssl_channel_credentials(certificate.read_bytes())) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            assert unary(stub, "x")["text"] == "x"
        with stock_stub(address) as plain, pytest.raises(grpc.RpcError):
            unary(plain, "x")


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
