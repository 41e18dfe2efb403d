"""The key locks every port but for health, and an index is never left open by accident."""

import logging
import os
import socket

import grpc
import httpx
import openai
import pytest
from tritonclient.grpc import service_pb2

from rag_generator.errors import BadInputError, UnavailableError
from rag_pipeline.api_key import FILE_VARIABLE, KEY_VARIABLE, take_server_key
from rag_pipeline.client import Client
from rag_pipeline.client.tensors import request_tensors
from rag_pipeline.front.access import Access, check_triton_arguments, choose_access
from tests.support.commands import FREE_PORTS, run, write_toy
from tests.support.fronts import fronted
from tests.support.witness import message, seen

KEY = "a-long-secret"
GENERATE = "/v2/models/witness/generate"
WRONG = [None, "", KEY, f"Basic {KEY}", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}", "Bearer"]


@pytest.fixture(scope="module")
def front(witness):
    with fronted(witness, access=Access(KEY)) as running:
        yield running


@pytest.mark.parametrize("authorization", WRONG)
def test_nothing_runs_without_the_key(witness, front, stub, authorization):
    headers = {} if authorization is None else {"authorization": authorization}
    with httpx.Client(headers=headers) as client:
        replies = [
            client.post(front.url + path, json={"text_input": "locked"})
            for path in (GENERATE, "/page/answer")
        ]
        replies += [
            client.get(front.url + path)
            for path in ("/v2", "/v2/models/witness/config", "/v1/models", "/page/about")
        ]
        replies += [client.post(f"{front.url}/v2/health/ready"), client.get(f"{front.openai_url}/v1/models")]
    assert {(reply.status_code, reply.headers["WWW-Authenticate"]) for reply in replies} == {(401, "Bearer")}
    calls = [
        stub.ModelInfer.future(message("locked"), metadata=list(headers.items())),
        stub.ModelStreamInfer(iter([message("locked", "witness_stream")]), metadata=list(headers.items())),
        stub.ServerMetadata.future(service_pb2.ServerMetadataRequest(), metadata=list(headers.items())),
    ]
    assert {call.code() for call in calls} == {grpc.StatusCode.UNAUTHENTICATED}
    assert "took locked" not in witness.log_text()


def test_health_and_readiness_need_none(front, stub):
    for path in ("health/live", "health/ready", "models/witness/ready", "models/witness/versions/1/ready"):
        assert httpx.get(f"{front.url}/v2/{path}").status_code == 200
    assert stub.ServerLive(service_pb2.ServerLiveRequest()).live
    assert stub.ServerReady(service_pb2.ServerReadyRequest()).ready
    assert stub.ModelReady(service_pb2.ModelReadyRequest(name="witness")).ready


def test_the_key_opens_each_port_and_reaches_no_model(front, stub):
    headers = {"authorization": f"bearer {KEY}", "x-tenant": "blue"}
    tensor = {"name": "text_input", "datatype": "BYTES", "shape": [1, 1], "data": ["x"]}
    over_http = httpx.post(
        f"{front.url}/v2/models/witness/infer", json={"inputs": [tensor]}, headers=headers
    ).text
    over_grpc = str(seen(stub.ModelInfer(message("x"), metadata=list(headers.items()))))
    assert all("blue" in told and KEY not in told for told in (over_http, over_grpc))
    with openai.OpenAI(base_url=f"{front.openai_url}/v1", api_key=KEY) as api:
        assert api.models.list().data
        with pytest.raises(openai.AuthenticationError, match=KEY_VARIABLE):
            api.with_options(api_key="other").models.list()


def test_a_malformed_request_is_not_logged(front, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.create_connection(("127.0.0.1", httpx.URL(front.url).port)) as connection:
        connection.sendall(b"GET /v2 HTTP/1.1\r\nHost: x\r\nAuthorization : Bearer %s\r\n\r\n" % KEY.encode())
        assert b" 400 " in connection.recv(100)
    assert KEY not in caplog.text


@pytest.mark.parametrize("port", ["url", "grpc_url"])
def test_our_client_sends_it_unless_given_other_credentials(front, port, monkeypatch, tmp_path):
    def call(**settings):
        with Client(getattr(front, port), **settings) as client:
            return client.transport.infer("witness", request_tensors(["x"], None, {}))

    with pytest.raises(UnavailableError, match=f"denied access.*set {KEY_VARIABLE}"):
        call()
    (tmp_path / "key").write_text(f"{KEY}\r\n", encoding="utf-8-sig")
    for variable, value in ((FILE_VARIABLE, str(tmp_path / "key")), (KEY_VARIABLE, KEY)):
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            assert "text_output" in call()
            with pytest.raises(UnavailableError, match="denied"):
                call(headers={"AUTHORIZATION": "Bearer other"})


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({KEY_VARIABLE: " "}, "is empty"),
        ({FILE_VARIABLE: os.devnull}, "is empty"),
        ({FILE_VARIABLE: f"/{KEY}"}, "Cannot read"),
        ({KEY_VARIABLE: f"{KEY}\né"}, "printable ASCII"),
        ({KEY_VARIABLE: KEY, FILE_VARIABLE: os.devnull}, "unset one"),
    ],
)
def test_a_key_that_failed_to_load_never_leaves_the_server_open(monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BadInputError, match=words) as refusal:
        take_server_key()
    assert KEY not in str(refusal.value)


@pytest.fixture
def indexed(tmp_path):
    (write_toy(tmp_path, "rag_t5") / "rag_t5" / "1" / "index").mkdir()
    return tmp_path


def test_an_index_needs_loopback_a_key_or_another_guard(indexed, tmp_path_factory):
    assert choose_access(None, indexed, "127.0.0.2", False) == Access(None, is_local_only=True)
    assert choose_access(KEY, indexed, "0.0.0.0", False) == Access(KEY)
    assert choose_access(None, indexed, "0.0.0.0", True) == Access()
    assert choose_access(None, write_toy(tmp_path_factory.mktemp("plain")), "0.0.0.0", False) == Access()
    result = run("serve", "--repository", indexed, "--host", "0.0.0.0", *FREE_PORTS)
    assert result.returncode == 2 and KEY_VARIABLE in result.stderr and "--guarded-elsewhere" in result.stderr


@pytest.mark.parametrize("access", [Access(KEY), Access(is_local_only=True)])
def test_no_flag_opens_tritons_own_ports_past_a_guard(access):
    check_triton_arguments(access, ["--log-verbose=1"])
    check_triton_arguments(Access(), ["--http-address=0.0.0.0"])
    with pytest.raises(BadInputError, match=r"--http-address=0\.0\.0\.0 .* --host"):
        check_triton_arguments(access, ["--log-verbose=1", "--http-address=0.0.0.0"])


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://localhost:3000", 200),
        ("http://127.0.0.1:8000", 200),
        ("http://site.test:8000", 403),
        ("null", 403),
    ],
)
def test_another_sites_page_cannot_read_an_index_that_only_loopback_guards(witness, origin, status):
    with fronted(witness, access=Access(is_local_only=True)) as front:
        reply = httpx.post(front.url + GENERATE, json={"text_input": "x"}, headers={"Origin": origin})
    assert reply.status_code == status
