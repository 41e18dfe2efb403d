"""Whatever keeps the gate from telling is never a pass, and no credential is ever shown."""

import socket
import subprocess

import pytest

from rag_pipeline.front.access import Access
from tests.support.fronts import fronted
from tests.support.needs import program
from tests.support.ports import free_port
from tests.support.question_files import write_questions
from tests.support.rollouts import gateway, report_of, run


def test_an_unreachable_slot_replaces_an_earlier_page(blue, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("traffic may move", encoding="utf-8")
    nobody = f"http://127.0.0.1:{free_port()}"
    report = report_of("compare", blue.url, nobody, "--min-agreement", "0", "--html", page)
    assert (report["verdict"], report["exit_status"]) == ("unknown", 3)
    assert nobody in report["green"]["error"] and report["blue"]["error"] is None
    assert "do not move traffic" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["check", "compare"])
def test_a_slot_that_never_answers(command):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"http://127.0.0.1:{silent.getsockname()[1]}"] * (1 + (command == "compare"))
        result = run(command, *urls, "--timeout", "0.3")
    assert result.returncode == 3 and "no answer within" in result.stdout


@pytest.mark.parametrize("reply", ['500 \'{"error": "out of memory"}\'', "200 '<html>Sign in</html>'"])
def test_the_same_error_from_both_sides_is_no_agreement(blue, tmp_path, reply):
    routes = (
        f"location / {{ proxy_pass {blue.url}; }} location /v2/models/rag_pipeline/ {{ return {reply}; }}"
    )
    with gateway(tmp_path, routes) as port:
        report = report_of("compare", *[f"http://127.0.0.1:{port}"] * 2)
    assert (report["verdict"], report["exit_status"]) == ("unknown", 3)
    assert report["blue"]["error"] and report["green"]["error"]


def test_a_question_that_both_refuse_is_named(blue, tmp_path):
    rows = [{"id": "crowded", "question": "Which?", "context": ["a passage"] * 3000}]
    report = report_of("compare", blue.url, blue.url, "--input", write_questions(tmp_path / "q.jsonl", rows))
    assert report["exit_status"] == 2 and "question crowded" in report["summary"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--input", "{empty}"), "holds no questions"),
        (("--min-agreement", "95"), "from 0 to 1"),
        (("--min-agreement", "nan"), "from 0 to 1"),
        (("--html", "{empty}/report.html"), "Cannot write"),
        (("--input", "{questions}", "--html", "{questions}"), "names the question file"),
    ],
)
def test_bad_usage(blue, questions, tmp_path, options, message):
    (tmp_path / "empty.jsonl").write_bytes(b"\n")
    options = [option.format(empty=tmp_path / "empty.jsonl", questions=questions) for option in options]
    result = run("compare", blue.url, blue.url, *options)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_tls_and_credentials(blue, briefly, tmp_path, monkeypatch):
    names = ["-subj", "/CN=gateway", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem", *names]
    subprocess.run([program("openssl"), *make], cwd=tmp_path, check=True, capture_output=True)
    guard = f"""
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        if ($http_authorization != "Bearer s3cret-right") {{
            return 401 '{{"error": "not $http_authorization"}}';
        }}
        location / {{ proxy_pass {blue.url}; }}"""
    page = tmp_path / "report.html"
    trust = "--cacert", tmp_path / "cert.pem"

    def shown(url, *options):
        result = run("compare", url, url, *briefly, "--html", page, *options)
        output = result.stdout + result.stderr + page.read_text(encoding="utf-8")
        assert "s3cret" not in output and "Basic bWU6" not in output
        return result.returncode, output

    with gateway(tmp_path, guard, listen="ssl") as port:
        url = f"https://127.0.0.1:{port}"
        assert shown(url, *trust, "--header", "Authorization: Bearer s3cret-right", "--json")[0] == 0
        status, output = shown(url, *trust, "--header", "Authorization: Bearer s3cret-wrong")
        assert status == 3 and "denied access" in output
        assert shown(f"https://me:s3cret@127.0.0.1:{port}", *trust)[0] == 3
        status, output = shown(url, "--header", "Authorization: Bearer s3cret-right")
        assert status == 3 and "--cacert" in output
        for key, status in (("s3cret-right", 0), ("s3cret-wrong", 3)):
            monkeypatch.setenv("RAG_PIPELINE_API_KEY", key)
            assert shown(url, *trust)[0] == status


def test_the_gate_sends_the_key_over_both_protocols(blue, briefly, monkeypatch):
    with fronted(blue, access=Access("s3cret")) as locked:
        commands = [
            ("check", "--quick", locked.grpc_url),
            ("compare", locked.url, locked.grpc_url, *briefly),
        ]
        for key, status in (("s3cret", 0), ("mistyped", 3)):
            monkeypatch.setenv("RAG_PIPELINE_API_KEY", key)
            for result in (run(*command) for command in commands):
                assert result.returncode == status and key not in result.stdout + result.stderr
