"""No Docker engine is needed: the files are linted, resolved, and held to each other."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from rag_generator.bundle.contract import load_preset, parse_contract
from tests.support.needs import ROOT, program

DOCKER = ROOT / "docker"


def compose_config(*files, **variables):
    command = [program("docker-compose"), *(f"--file={DOCKER / file}" for file in files)]
    output = subprocess.check_output([*command, "config", "--format=json"], env=os.environ | variables)
    return json.loads(output)


def compose(*files, **variables):
    return compose_config(*files, **variables)["services"]


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_an_image_is_lint_free_pinned_unprivileged_and_checked(kind):
    path = DOCKER / f"Dockerfile.{kind}"
    lint = subprocess.run([program("hadolint"), path], capture_output=True, encoding="utf-8")
    assert (lint.returncode, lint.stdout) == (0, "")
    _, base, *_, last = re.split(r"(?m)^FROM ", path.read_text(encoding="utf-8"))
    assert re.match(r"(python:\d+\.\d+\.\d+-slim-\w+|nvcr\.io/nvidia/tritonserver:\d\d\.\d\d-py3) ", base)
    assert re.findall(r"(?m)^USER (\d+)", last) == ["10001"]  # as the Kubernetes manifests expect
    assert re.search(r'HEALTHCHECK [^"]+"python", "-IS", "-c", "[^"]+:8000/v2/health/ready', last)


def test_the_gpu_image_clears_nvidias_python_path_in_the_stage_that_all_others_start_from():
    _, base, *others = re.split(r"(?m)^FROM ", (DOCKER / "Dockerfile.gpu").read_text(encoding="utf-8"))
    assert re.findall(r"(?m)^[A-Z].*", base) == ['ENV PYTHONPATH=""']
    assert {stage.split()[0] for stage in others} == {"base", "product"}


def test_compose_has_two_slots_and_a_prometheus_that_scrapes_both(tmp_path):
    services = compose("compose.yaml", GREEN_REPOSITORY=str(tmp_path))
    assert set(services) == {"blue", "green", "prometheus"}
    repositories = [services[slot]["volumes"][0]["source"] for slot in ("blue", "green")]
    assert repositories == [str(ROOT / "model_repository"), str(tmp_path)]
    ports = [port for service in services.values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)

    subprocess.run([program("promtool"), "check", "config", DOCKER / "prometheus.yml"], check=True)
    config = yaml.safe_load((DOCKER / "prometheus.yml").read_bytes())
    targets = [group["targets"] for group in config["scrape_configs"][0]["static_configs"]]
    assert targets == [["blue:8002"], ["green:8002"]]
    mounts = {volume["target"]: volume["source"] for volume in services["prometheus"]["volumes"]}
    files = ["prometheus.yml", *config["rule_files"]]
    assert mounts == {f"/etc/prometheus/{file}": str(DOCKER / file) for file in files}


def test_compose_takes_the_key_from_a_secret_and_never_drops_one_that_is_set(tmp_path):
    def resolved(**variables):
        config = compose_config("compose.yaml", **variables)
        blue, green = (config["services"][slot] for slot in ("blue", "green"))
        assert blue["environment"] == green["environment"] and blue["secrets"] == green["secrets"]
        given = {name: value for name, value in blue["environment"].items() if value and "KEY" in name}
        return given, blue["secrets"][0]["target"], config["secrets"]["api_key"]["file"]

    given, target, file = resolved(RAG_PIPELINE_API_KEY_FILE=str(tmp_path / "key"))
    assert (given, file) == ({"RAG_PIPELINE_API_KEY_FILE": target}, str(tmp_path / "key"))
    assert resolved(RAG_PIPELINE_API_KEY="secret")[0] == {"RAG_PIPELINE_API_KEY": "secret"}
    assert resolved()[0] == {}


def test_the_manifests_expect_the_default_bundles_contract():
    """Kustomize reads no file outside its folder, so copy each change of presets/grounded.toml there."""
    shipped = (DOCKER / "kubernetes" / "base" / "contract.toml").read_text(encoding="utf-8")
    assert parse_contract(shipped, origin="grounded").all_keys() == load_preset("grounded").all_keys()


def test_the_install_script_imports_what_exists():
    (snippet,) = re.findall(r"-c '(.+)'", (DOCKER / "install.sh").read_text(encoding="utf-8"))
    subprocess.run([sys.executable, "-P", "-c", snippet], check=True)


def test_the_gpu_overlay_gives_each_slot_the_gpu_image_and_a_device():
    services = compose("compose.yaml", "compose.gpu.yaml")
    for slot in (services["blue"], services["green"]):
        assert slot["build"] == {"context": str(ROOT), "dockerfile": "docker/Dockerfile.gpu"}
        assert slot["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
