"""What a server lets its clients do when nobody has said otherwise."""

import httpx
import psutil
import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException


def test_it_listens_on_loopback_only(server):
    listening = [c for c in psutil.Process(server.pid).net_connections() if c.status == psutil.CONN_LISTEN]
    assert {c.laddr.port for c in listening} == set(server.ports.values())
    assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "repository/index"),
        ("POST", "repository/models/rag_t5/load"),
        ("POST", "repository/models/rag_t5/unload"),
        ("GET", "systemsharedmemory/status"),
        ("POST", "systemsharedmemory/unregister"),
        ("GET", "cudasharedmemory/status"),
        ("GET", "trace/setting"),
        ("GET", "models/rag_t5/trace/setting"),
        ("GET", "logging"),
    ],
)
def test_closed_over_http(server, method, path):
    reply = httpx.request(method, f"{server.url}/v2/{path}")
    assert reply.status_code == 403
    assert "restricted" in reply.json()["error"]


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ("get_model_repository_index", ()),
        ("load_model", ("rag_t5",)),
        ("unload_model", ("rag_t5",)),
        ("get_system_shared_memory_status", ()),
        ("unregister_system_shared_memory", ()),
        ("get_cuda_shared_memory_status", ()),
        ("get_trace_settings", ()),
        ("get_log_settings", ()),
    ],
)
def test_closed_over_grpc(server, call, arguments):
    with (
        tritonclient.grpc.InferenceServerClient(server.grpc_address) as client,
        pytest.raises(InferenceServerException, match="restricted"),
    ):
        getattr(client, call)(*arguments)


def test_what_is_open_shows_no_path(server):
    models = ("rag_pipeline", "rag_t5", "answer_extractor")
    replies = [httpx.get(f"{server.url}/v2/models/{m}{p}") for m in models for p in ("", "/config", "/stats")]
    replies += [httpx.get(f"{server.url}/v2"), httpx.get(server.metrics_url)]
    assert all(reply.is_success for reply in replies)
    for model in (*models, "absent"):
        for body in (b"{", b"{}", b'{"text_input": ""}', b'{"text_input": "x", "describe": true}'):
            replies.append(httpx.post(f"{server.url}/v2/models/{model}/generate", content=body, timeout=60))
    for private in (
        str(server.repository),
        str(server.process.scratch),
        "site-packages",
        "Traceback",
        "/model.py",
    ):
        assert [reply.url for reply in replies if private in reply.text] == []
