"""`check`, against servers that keep to their bundle and servers that do not."""

import pytest

from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.rollouts import gateway, report_of, run


def outcomes(report):
    return {finding["subject"]: finding["outcome"] for finding in report["findings"]}


def test_the_default_model_passes_every_part(server):
    bundle_id = read_manifest(server.repository / BUNDLE_PATH).bundle_id
    report = report_of("check", server.url, "--bundle", bundle_id)
    assert set(outcomes(report).values()) == {"ok"}, report
    parts = {
        "golden logits",
        "golden answers",
        "tokenizer",
        "temperature 1.0",
        "4 beams",
        "defaults, streamed",
    }
    assert (report["exit_status"], report["bundle_id"]) == (0, bundle_id) and parts <= outcomes(report).keys()


@pytest.mark.parametrize("wanted", ["0" * 64, ""])
def test_another_bundle_fails_even_the_probe(blue, wanted):
    result = run("check", "--quick", blue.url, "--bundle", wanted)
    assert result.returncode == 1 and read_manifest(blue.repository / BUNDLE_PATH).bundle_id in result.stdout


@pytest.mark.parametrize(("digits", "status"), [(12, 0), (4, 0), (3, 1)])
def test_the_start_of_an_id_will_do(blue, digits, status):
    start = read_manifest(blue.repository / BUNDLE_PATH).bundle_id[:digits]
    assert run("check", "--quick", blue.url, "--bundle", start.upper()).returncode == status


@pytest.mark.parametrize(
    ("model", "subject"),
    [("rag_pipeline", "golden answers"), ("rag_pipeline_stream", "defaults, streamed")],
)
def test_answers_from_elsewhere_fail(blue, drifted, tmp_path, model, subject):
    routes = f"location / {{ proxy_pass {blue.url}; }} "
    routes += f"location /v2/models/{model}/ {{ proxy_pass {drifted.url}; }}"
    with gateway(tmp_path, routes) as port:
        report = report_of("check", f"http://127.0.0.1:{port}")
    assert (report["exit_status"], outcomes(report)[subject]) == (1, "failed")


def test_too_few_answers_extracted(blue):
    report = report_of("check", blue.url, "--min-extracted", "0.99")  # a random model seldom ends its text
    assert report["exit_status"] == 1
    assert (outcomes(report)["golden answers"], outcomes(report)["defaults"]) == ("ok", "failed")
