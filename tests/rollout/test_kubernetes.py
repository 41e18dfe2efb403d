"""The manifests: valid by the real schemas, and each container's command run for real, with no cluster."""

import json
import os
import re
import subprocess
from functools import cache

import httpx
import kubernetes_validate
import pytest
import yaml

from generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.commands import wait_until
from tests.support.needs import ROOT, absent, program
from tests.support.pods import Pod, field
from tests.support.ports import is_listening
from tests.support.rollouts import run

MANIFESTS = ROOT / "docker" / "kubernetes"
SCHEMAS = ROOT / "tests" / "rollout" / "schemas"
STRATEGIES = ("blue-green", "canary")
OLDEST_KUBERNETES = "1.30"


@cache
def rendered(folder):
    result = subprocess.run([program("kustomize"), "build", folder], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def one(resources, kind):
    (found,) = (resource for resource in resources if resource["kind"] == kind)
    return found


def custom_faults(resources):
    if not (SCHEMAS / "node_modules").exists():
        absent("the schemas need `npm ci --ignore-scripts --prefix tests/rollout/schemas`")
    command = [program("node"), SCHEMAS / "validate.mjs"]
    result = subprocess.run(command, input=json.dumps(resources), capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_resource_meets_its_schema(strategy):
    resources = rendered(MANIFESTS / strategy)
    custom = [resource for resource in resources if resource["apiVersion"].endswith(".io/v1alpha1")]
    assert {"Rollout", "AnalysisTemplate"} <= {resource["kind"] for resource in custom}
    assert custom_faults(custom) == []
    for resource in resources:
        if resource not in custom:
            kubernetes_validate.validate(resource, OLDEST_KUBERNETES, strict=True)


def test_the_schemas_catch_a_misspelt_key_and_a_wrong_type():
    text = json.dumps([one(rendered(MANIFESTS / "canary"), "Rollout")])
    text = text.replace("livenessProbe", "lifeProbe").replace('"setWeight": 10', '"setWeight": "ten"')
    faults = " ".join(custom_faults(json.loads(text)))
    assert "lifeProbe is not in the schema" in faults and "setWeight must be integer" in faults


def analysis_of(rollout):
    """The analysis that comes before any traffic."""
    strategy = rollout["spec"]["strategy"]
    if "blueGreen" in strategy:
        return strategy["blueGreen"]["prePromotionAnalysis"]
    assert strategy["canary"]["trafficRouting"]
    first = next(step for step in strategy["canary"]["steps"] if step.keys() & {"analysis", "setWeight"})
    return first["analysis"]


class Release:
    """The overlay that docs/kubernetes.md shows, for a bundle in a folder store."""

    def __init__(
        self, folder, store, repository, strategy="blue-green", agreement="same-bits", contract=None
    ):
        manual = (ROOT / "docs" / "kubernetes.md").read_text(encoding="utf-8")
        overlay = yaml.safe_load(re.search(r"```yaml\n(# .*kustomization\.yaml.*?)```", manual, re.DOTALL)[1])
        overlay["resources"] = [os.path.relpath(MANIFESTS / strategy, folder)]
        overlay["commonAnnotations"] |= {
            "rag-pipeline/store-url": str(store),
            "rag-pipeline/bundle-id": read_manifest(repository / BUNDLE_PATH).bundle_id,
        }
        overlay["patches"][0]["patch"] = overlay["patches"][0]["patch"].replace("same-bits", f'"{agreement}"')
        folder.mkdir(exist_ok=True)
        (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay), encoding="utf-8")
        contract = contract or (repository / BUNDLE_PATH / "contract.toml").read_text(encoding="utf-8")
        (folder / "contract.toml").write_text(contract, encoding="utf-8")
        self.folder, self.resources = folder, rendered(folder)
        self.rollout = one(self.resources, "Rollout")

    def pod(self, template, **servers):
        contract = one(self.resources, "ConfigMap")
        services = {
            (service["metadata"]["name"], port["port"]): servers.get(
                self._colour(service["metadata"]["name"])
            )
            for service in self.resources
            if service["kind"] == "Service"
            for port in service["spec"]["ports"]
            if port["targetPort"] == "http"
        }
        assert all(c["image"].startswith("example.com/") for c in template["spec"]["containers"])
        return Pod(
            template, self.folder / "volumes", {contract["metadata"]["name"]: contract["data"]}, services
        )

    def gate(self, **servers):
        analysis, template = analysis_of(self.rollout), one(self.resources, "AnalysisTemplate")
        assert analysis["templates"] == [{"templateName": template["metadata"]["name"]}]
        (metric,) = template["spec"]["metrics"]
        job = metric["provider"]["job"]["spec"]
        assert metric["failureLimit"] == job["backoffLimit"] == 0
        values = {arg["name"]: field(self.rollout["metadata"], arg["valueFrom"]) for arg in analysis["args"]}
        assert values.keys() == {arg["name"] for arg in template["spec"]["args"]}
        text = re.sub(r"\{\{args\.([\w-]+)\}\}", lambda match: values[match[1]], json.dumps(job["template"]))
        return statuses(self.pod(json.loads(text), **servers).run_to_end())

    def _colour(self, service):
        (roles,) = self.rollout["spec"]["strategy"].values()
        blue = roles.get("activeService") or roles["stableService"]
        return {blue: "blue", roles.get("previewService") or roles["canaryService"]: "green"}[service]


def statuses(results):
    print(*(result.stdout + result.stderr for result in results.values()))
    return {name: result.returncode for name, result in results.items()}


@pytest.fixture(scope="module")
def store(blue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    assert run("push", blue.repository, folder).returncode == 0
    return folder


def test_a_new_pod_pulls_serves_and_passes_its_probes_and_the_gate(blue, store, tmp_path):
    release = Release(tmp_path, store, blue.repository)
    pod = release.pod(release.rollout["spec"]["template"])
    assert statuses(pod.run_to_end(["initContainers"])) == {"pull": 0, "verify": 0}
    (server,) = pod.spec["containers"]
    ports = {port["name"]: int(pod.ports[str(port["containerPort"])]) for port in server["ports"]}
    probes = {tuple(server[probe]["exec"]["command"]) for probe in ("readinessProbe", "livenessProbe")}
    startup = server["startupProbe"]["httpGet"]
    url = f"http://127.0.0.1:{ports[startup['port']]}"

    with pod.running(server) as process:
        wait_until(lambda: process.poll() is not None or all(map(is_listening, ports.values())))
        httpx.get(url + startup["path"], trust_env=False).raise_for_status()
        scraped = f"http://127.0.0.1:{pod.ports[pod.metadata['annotations']['prometheus.io/port']]}/metrics"
        assert "rag_bundle_info" in httpx.get(scraped, trust_env=False).text
        assert {pod.execute(server, probe).returncode for probe in probes} == {0}
        assert release.gate(blue=blue.url, green=url) == {"check": 0, "compare": 0}
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("strategy", "agreement", "status"),
    [("canary", "same-bits", 1), pytest.param("blue-green", "0", 0, marks=pytest.mark.acceptance)],
)
def test_the_gate_stops_a_drift_unless_told_of_an_upgrade(
    blue, drifted, tmp_path, strategy, agreement, status
):
    release = Release(tmp_path, "unused", drifted.repository, strategy, agreement)
    assert release.gate(blue=blue.url, green=drifted.url) == {"check": 0, "compare": status}
    assert release.gate(blue=blue.url, green=blue.url) == {"check": 1}  # green's Service is not switched yet


def test_the_hook_holds_the_bundle_to_the_config_map(blue, store, tmp_path):
    shipped = (MANIFESTS / "base" / "contract.toml").read_text(
        encoding="utf-8"
    )  # blue's has a lower max_tokens
    for name, contract, status in (("own", None, 0), ("shipped", shipped, 1)):
        release = Release(tmp_path / name, store, blue.repository, contract=contract)
        hook = one(release.resources, "Job")
        for early in (hook, one(release.resources, "ConfigMap")):
            assert early["metadata"]["annotations"]["argocd.argoproj.io/hook"] == "PreSync"
        assert statuses(release.pod(hook["spec"]["template"]).run_to_end()) == {"pull": 0, "verify": status}


def test_the_nightly_job(blue, drifted, tmp_path):
    release = Release(tmp_path, "unused", blue.repository)
    template = one(release.resources, "CronJob")["spec"]["jobTemplate"]["spec"]["template"]
    assert statuses(release.pod(template, blue=blue.url).run_to_end()) == {"check": 0}
    assert statuses(release.pod(template, blue=drifted.url).run_to_end()) == {"check": 1}
