"""Published checkpoints beside the default one, and weights past protobuf's 2 GB."""

import os
import subprocess

import pytest

from build_engines.build import build
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server
from tests.support.building import quick_options
from tests.support.commands import COMMAND
from tests.support.needs import ROOT
from tests.support.reference import assert_matches, reference_model
from tests.support.traffic import BRIDGE

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]


def peak_gigabytes_of_build(*options):
    process = subprocess.Popen([COMMAND, "build", *options])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024 / 1e9


@pytest.mark.parametrize(
    "options",
    [
        ["--model", "google-t5/t5-small", "--contract", ROOT / "examples" / "t5-small.toml"],
        ["--model", "google/flan-t5-base"],
    ],
    ids=["t5-small", "flan-t5-base"],
)
def test_it_builds_in_under_4_gb_and_answers(options, tmp_path):
    peak = peak_gigabytes_of_build(*options, "--out", tmp_path)
    print(f"\n{options[1]}: the build peaks at {peak:.2f} GB")
    assert peak < 4
    manifest = read_manifest(tmp_path / BUNDLE_PATH)
    assert len(manifest.source.revision) == 40
    assert manifest.accuracy.int8_f1 > 80
    with Server(tmp_path) as server, Client(server.url) as client:
        assert client.ask("When did the bridge open?", BRIDGE).text_output == "July 2000"


def test_graphs_past_2_gb(tmp_path):
    sizes = {"d_model": 1024, "d_ff": 16384, "num_layers": 11, "num_decoder_layers": 1}
    options = quick_options(tmp_path, dtype="bfloat16", shards=4, **sizes)
    assert_matches(reference_model(options.model), options)
    assert (options.out / BUNDLE_PATH / "weights.bin").stat().st_size > 2**31
    build(options)  # INT8 too, whose calibration and gate run those FP32 graphs
    assert read_manifest(options.out / BUNDLE_PATH).precision == "int8"
