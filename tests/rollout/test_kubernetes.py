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

from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.commands import wait_until
from tests.support.needs import ROOT, absent, program
from tests.support.pods import Pod, field
from tests.support.ports import is_listening
from tests.support.rollouts import run

MANIFESTS = ROOT / "docker" / "kubernetes"
SCHEMAS = ROOT / "tests" / "rollout" / "schemas"
STRATEGIES = ("blue-green", "canary")
OLDEST_KUBERNETES = "1.30"
KEY = "a-long-secret"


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

    def __init__(self, folder, store, repository, strategy="blue-green", contract=None, gate=(), **more):
        manual = (ROOT / "docs" / "kubernetes.md").read_text(encoding="utf-8")
        overlay = yaml.safe_load(re.search(r"```yaml\n(# .*kustomization\.yaml.*?)```", manual, re.DOTALL)[1])
        overlay["resources"] = [os.path.relpath(MANIFESTS / strategy, folder)]
        overlay["commonAnnotations"] |= {
            "rag-pipeline/store-url": str(store),
            "rag-pipeline/bundle-id": read_manifest(repository / BUNDLE_PATH).bundle_id,
        }
        patch = yaml.safe_load(overlay["patches"][0]["patch"])
        patch["metadata"]["annotations"] |= {
            f"rag-pipeline/{key}": value for key, value in dict(gate).items()
        }
        overlay["patches"][0]["patch"] = yaml.safe_dump(patch)
        for key, value in more.items():
            overlay[key] = overlay[key] + value if key in overlay else value
        folder.mkdir(exist_ok=True)
        (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay), encoding="utf-8")
        contract = contract or (repository / BUNDLE_PATH / "contract.toml").read_text(encoding="utf-8")
        (folder / "contract.toml").write_text(contract, encoding="utf-8")
        (folder / "api-key").write_text(f"{KEY}\n", encoding="utf-8")
        self.folder, self.resources = folder, rendered(folder)
        self.rollout = one(self.resources, "Rollout")

    def pod(self, template, **servers):
        files = {r["metadata"]["name"]: r["data"] for r in self.resources if r["kind"] == "ConfigMap"}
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
        secrets = {r["metadata"]["name"]: r["data"] for r in self.resources if r["kind"] == "Secret"}
        return Pod(template, self.folder / "volumes", files, services, secrets)

    def gate(self, **servers):
        analysis, template = analysis_of(self.rollout), one(self.resources, "AnalysisTemplate")
        assert analysis["templates"] == [{"templateName": template["metadata"]["name"]}]
        (metric,) = template["spec"]["metrics"]
        job = metric["provider"]["job"]["spec"]
        assert metric["failureLimit"] == job["backoffLimit"] == 0
        values = {arg["name"]: arg["value"] for arg in template["spec"]["args"] if "value" in arg}
        values |= {arg["name"]: field(self.rollout["metadata"], arg["valueFrom"]) for arg in analysis["args"]}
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


@pytest.mark.acceptance
def test_a_new_pod_pulls_serves_and_passes_its_probes_and_the_gate(blue, store, tmp_path):
    release = Release(tmp_path, store, blue.repository)
    pod = release.pod(release.rollout["spec"]["template"])
    assert statuses(pod.run_to_end(["initContainers"])) == {"pull": 0, "verify": 0}
    (server,) = pod.spec["containers"]
    ports = {port["name"]: int(pod.ports[str(port["containerPort"])]) for port in server["ports"]}
    probes = [server[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
    url = f"http://127.0.0.1:{ports['http']}"

    with pod.running(server) as process:
        wait_until(lambda: process.poll() is not None or all(map(is_listening, ports.values())))
        for probe in probes:
            address = f"http://127.0.0.1:{ports[probe['port']]}{probe['path']}"
            wait_until(lambda address=address: httpx.get(address, trust_env=False).is_success)
        scraped = f"http://127.0.0.1:{pod.ports[pod.metadata['annotations']['prometheus.io/port']]}/metrics"
        assert "rag_bundle_info" in httpx.get(scraped, trust_env=False).text
        assert httpx.get(f"{url}/v2", trust_env=False).status_code == 401
        assert release.gate(blue=blue.url, green=url) == {"check": 0, "compare": 0}
        nightly = one(release.resources, "CronJob")["spec"]["jobTemplate"]["spec"]["template"]
        assert statuses(release.pod(nightly, blue=url).run_to_end()) == {"check": 0}
    assert process.returncode == 0


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("strategy", "agreement", "status"), [("canary", "same-bits", 1), ("blue-green", "0", 0)]
)
def test_the_gate_stops_a_drift_unless_told_of_an_upgrade(
    blue, drifted, tmp_path, strategy, agreement, status
):
    release = Release(tmp_path, "unused", drifted.repository, strategy, gate={"min-agreement": agreement})
    assert release.gate(blue=blue.url, green=drifted.url) == {"check": 0, "compare": status}
    assert release.gate(blue=blue.url, green=blue.url) == {"check": 1}  # green's Service is not switched yet


def test_the_hook_holds_the_bundle_to_the_config_map(blue, store, tmp_path):
    shipped = (MANIFESTS / "base" / "contract.toml").read_text(encoding="utf-8")  # which is not blue's
    for name, contract, status in (("own", None, 0), ("shipped", shipped, 1)):
        release = Release(tmp_path / name, store, blue.repository, contract=contract)
        hook = one(release.resources, "Job")
        assert statuses(release.pod(hook["spec"]["template"]).run_to_end()) == {"pull": 0, "verify": status}


def test_the_nightly_job_fails_on_another_bundle(blue, drifted, tmp_path):
    release = Release(tmp_path, "unused", blue.repository, namePrefix="eu-")
    template = one(release.resources, "CronJob")["spec"]["jobTemplate"]["spec"]["template"]
    assert statuses(release.pod(template, blue=drifted.url).run_to_end()) == {"check": 1}


@pytest.mark.acceptance
def test_the_gate_judges_quality_on_questions_from_a_volume(blue, tmp_path):
    def gate(folder, rows):
        folder.mkdir()
        (folder / "labelled.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
        release = Release(
            folder,
            "unused",
            blue.repository,
            gate={"max-f1-loss": "20", "questions": "/questions/labelled.jsonl"},
            namePrefix="eu-",
            configMapGenerator=[{"name": "rag-pipeline-questions", "files": ["labelled.jsonl"]}],
        )
        return release.gate(blue=blue.url, green=blue.url)["compare"]

    rows = [
        {"question": "When did it open?", "context": f"It opened in {year}.", "answers": [str(year)]}
        for year in range(1900, 1904)
    ]
    assert gate(tmp_path / "labelled", rows) == 0
    assert gate(tmp_path / "unlabelled", [{"question": "When?", "context": "In 1900."}]) == 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_revision_waits_where_argo_would_skip_the_gate(strategy):
    spec = one(rendered(MANIFESTS / strategy), "Rollout")["spec"]
    (settings,) = spec["strategy"].values()
    assert settings["scaleDownDelayRevisionLimit"] == settings["abortScaleDownDelaySeconds"] == 0
    assert "rollbackWindow" not in spec
    assert strategy == "canary" or settings["previewReplicaCount"] > 0


def sync_order(resource):
    notes = resource["metadata"].get("annotations", {})
    return notes.get("argocd.argoproj.io/hook") != "PreSync", int(
        notes.get("argocd.argoproj.io/sync-wave", 0)
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "overlay",
    [
        {},
        {"namePrefix": "eu-"},
        {"nameSuffix": "-eu", "namespace": "answers"},
        {"labels": [{"pairs": {"team": "search"}, "includeSelectors": True}]},
        {"labels": [{"pairs": {"team": "search"}, "includeTemplates": True}]},
    ],
    ids=lambda overlay: "+".join(overlay),
)
def test_ordinary_overlays_keep_every_reference(tmp_path, strategy, overlay):
    overlay = overlay | {
        "resources": [os.path.relpath(MANIFESTS / strategy, tmp_path)],
        "secretGenerator": [
            {"name": "rag-pipeline-store", "literals": ["AWS_REGION=eu-north-1"]},
            {"name": "rag-pipeline-key", "literals": [f"api-key={KEY}"]},
        ],
        "configMapGenerator": [{"name": "rag-pipeline-questions", "literals": ["a=b"]}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay), encoding="utf-8")
    resources = rendered(tmp_path)
    rollout, hook = one(resources, "Rollout"), one(resources, "Job")

    # Whatever looks like a resource's name is one. Only a label's value and the command are not.
    names = {resource["metadata"]["name"] for resource in resources}
    specs = re.sub(
        r'"app.kubernetes.io/name": |"command": \[',
        '"_": ["_',
        json.dumps([r.get("spec") for r in resources]),
    )
    mentioned = set(re.findall(r'(?<!_)(?:"|//)([\w-]*rag-pipeline[\w-]*)(?="|:8000)', specs))
    assert len(mentioned) >= 6 and mentioned - {"triton-rag-pipeline"} <= names

    labels = rollout["spec"]["template"]["metadata"]["labels"]
    assert ("team" in labels) == ("labels" in overlay)
    selectors = [r["spec"]["selector"] for r in resources if "selector" in r.get("spec", {})]
    assert len(selectors) == 4
    for selector in (selector.get("matchLabels", selector) for selector in selectors):
        assert selector == rollout["spec"]["selector"]["matchLabels"] and selector.items() <= labels.items()

    for pod in (rollout["spec"]["template"]["spec"], hook["spec"]["template"]["spec"]):
        assert pod["serviceAccountName"] == one(resources, "ServiceAccount")["metadata"]["name"]
    needed = [r for r in resources if r["kind"] in ("Secret", "ServiceAccount", "ConfigMap")]
    assert max(map(sync_order, needed)) < sync_order(hook) < sync_order(rollout)
