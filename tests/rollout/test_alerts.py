"""The alert rules and the dashboard's queries, evaluated by Prometheus's own promtool."""

import json
import subprocess

import pytest
import yaml

from rag_pipeline.triton.metrics import LATENCY_BUCKETS
from tests.support.needs import ROOT, program

MONITORING = ROOT / "docker" / "monitoring"
MINUTES = 180  # series have one sample a minute


def counter(name, per_minute, replica="a", labels=""):
    return {
        "series": f'{name}{{job="rag",instance="{replica}"{labels}}}',
        "values": f"0+{per_minute}x{MINUTES}",
    }


def extraction(successes, failures, replica="a"):
    return [
        counter("answer_extraction_success_total", successes, replica),
        counter("answer_extraction_failure_total", failures, replica),
    ]


def latency(fast, slow, limit=0.2):
    """Each minute, `fast` answers end just under `limit` seconds, and `slow` ones just over."""
    name = "rag_request_duration_seconds"
    counts = {edge: fast * (edge >= limit) + slow * (edge > limit) for edge in LATENCY_BUCKETS}
    counts["+Inf"] = fast + slow
    buckets = [counter(f"{name}_bucket", count, labels=f',le="{edge}"') for edge, count in counts.items()]
    return [*buckets, counter(f"{name}_count", fast + slow)]


def replica(name, bundle="b1", digest="d1", version="1.0", revision="", minutes=MINUTES, reranker=""):
    labels = f'bundle_id="{bundle}",golden_digest="{digest}",version="{version}",reranker="{reranker}"'
    labels += f',rollouts_pod_template_hash="{revision}"' if revision else ""
    return [
        {"series": f'rag_bundle_info{{job="rag",instance="{name}",{labels}}}', "values": f"1x{minutes} stale"}
    ]


HEALTHY = [*extraction(995, 5), *latency(960, 40), *replica("a"), counter("rag_non_finite_logits_total", 0)]

CASES = {
    "healthy traffic": ([*HEALTHY, *replica("b")], None),
    "no traffic": ([*extraction(0, 0), *latency(0, 0), *replica("a")], None),
    "one failure on a quiet night": (extraction(2, 0.2), None),
    "one slow answer on a quiet night": (latency(1, 1), None),
    "a new bundle": ([*HEALTHY, *replica("b", bundle="b2", digest="d2")], None),
    "a new release": ([*HEALTHY, *replica("b", digest="d2", version="1.1", minutes=60)], None),
    "a new runtime": (
        [*replica("a", revision="x", minutes=60), *replica("b", digest="d2", revision="y")],
        None,
    ),
    "failures just above 1%": (extraction(988, 12), "AnswerExtractionFailing"),
    "nothing but failures": (extraction(0, 10), "AnswerExtractionFailing"),
    "one failing replica": ([*extraction(500, 0), *extraction(450, 50, "b")], "AnswerExtractionFailing"),
    "p95 just above 200 ms": ([*latency(940, 60), *replica("a")], "AnswerLatencyHigh"),
    "just under 2 s with a reranker": ([*latency(960, 40, 2), *replica("a", reranker="r")], None),
    "just above 2 s with one": ([*latency(940, 60, 2), *replica("a", reranker="r")], "AnswerLatencyHigh"),
    "two digests": ([*HEALTHY, *replica("b", digest="d2", minutes=60)], "ReplicasDisagree"),
    "a stuck upgrade": ([*HEALTHY, *replica("b", digest="d2", version="1.1")], "UpgradeLeftUnfinished"),
    "a NaN": ([counter("rag_non_finite_logits_total", 1)], "NonFiniteLogits"),
}


def promtool_test(folder, series, expressions):
    test = {"interval": "1m", "input_series": series, "promql_expr_test": expressions}
    document = {"rule_files": [str(MONITORING / "alerts.yml")], "tests": [test]}
    (folder / "test.yml").write_text(yaml.safe_dump(document), encoding="utf-8")
    command = [program("promtool"), "test", "rules", folder / "test.yml"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("case", CASES)
def test_exactly_the_right_alert_ever_fires(case, tmp_path):
    series, alert = CASES[case]
    fired = {
        "expr": f'group by (alertname) (max_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    promtool_test(tmp_path, series, [fired])


def test_every_dashboard_query_gives_data(tmp_path):
    others = ["rag_beam_fallbacks_total", "rag_truncated_inputs_total", "rag_request_errors_total"]
    others += ["rag_input_tokens_total", "rag_output_tokens_total", "answer_extraction_results_total"]
    others += ["rag_withheld_answers_total", "rag_answer_confidence_count", "rag_answer_confidence_bucket"]
    panels = json.loads((MONITORING / "dashboard.json").read_bytes())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    expressions = [
        {
            "expr": f"group({query.replace('$job', 'rag').replace('$__rate_interval', '5m')})",
            "eval_time": "10m",
            "exp_samples": [{"labels": "{}", "value": 1}],
        }
        for query in queries
    ]
    assert len(expressions) >= len(panels) > 0
    promtool_test(tmp_path, [*HEALTHY, *(counter(name, 1) for name in others)], expressions)
