"""A repository of the release gains today's model files when built or pulled again, and loses nothing."""

import shutil
from pathlib import Path

import pytest

from build_engines.repository.model_configs import declared_model, parse_config, with_settings_of
from build_engines.repository.model_files import model_files
from rag_generator.bundle.loading import BUNDLE_PATH
from tests.compatibility.record_0_1_0 import build_arguments
from tests.support.building import contents, stamps
from tests.support.rollouts import run

NAME = "narrow-fp32"
TUNINGS = {
    "rag_t5": ('string_value: "32" } }', 'string_value: "7" } }  # measured on our nodes'),
    "answer_extractor": ("count: 1", "count: 3"),
    "rag_pipeline": ("max_batch_size: 1024", "max_batch_size: 1024\nresponse_cache {\n  enable: true\n}"),
    "rag_t5_stream": ("max_batch_size: 1024", 'max_batch_size: 1024 parameters [{key: "team" value {}}]'),
}


@pytest.fixture
def old(written, tmp_path):
    return shutil.copytree(written / NAME, tmp_path / "old")


@pytest.fixture(params=["build", "pull"])
def upgrade(request, written, recorded):
    build, pull = build_arguments(written, NAME), ["pull", written / "store", recorded["ids"][NAME]]

    def upgrade(root):
        result = run(*(build if request.param == "build" else pull), "--out", root)
        assert (result.returncode, result.stdout.strip()) == (0, recorded["ids"][NAME]), result.stderr
        return result.stderr

    return upgrade


def edit(path, before, after):
    assert before in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(before, after), "utf-8")
    return path.read_bytes()


def tune(root):
    return {model: edit(root / model / "config.pbtxt", *change) for model, change in TUNINGS.items()}


def verified(root):
    result = run("verify", root)
    assert result.returncode == 0, result.stderr
    return [line for line in result.stderr.splitlines() if str(root) in line]


def test_untouched_files_become_todays_and_are_kept_beside_them(old, upgrade, pulled):
    (note,) = verified(old)
    assert "An earlier release wrote" in note and "Warning" not in note
    before, bundle = contents(old), contents(old / BUNDLE_PATH)
    upgrade(old)
    for path in pulled.glob("*/config.pbtxt"):
        assert declared_model((old / path.relative_to(pulled)).read_bytes()) == declared_model(
            path.read_bytes()
        )
    assert contents(old / BUNDLE_PATH) == bundle and set(before.values()) <= set(contents(old).values())
    assert verified(old) == []


def test_tuned_settings_are_carried_into_todays_files(old, upgrade):
    tuned = tune(old)
    assert not any("Warning" in note for note in verified(old))
    upgrade(old)
    today = model_files(old / BUNDLE_PATH)
    for model, theirs in tuned.items():
        path = old / model / "config.pbtxt"
        assert declared_model(path.read_bytes()) == declared_model(today[f"{model}/config.pbtxt"])
        before, after = parse_config(theirs), parse_config(path.read_bytes())
        assert dict(after.parameters).items() >= dict(before.parameters).items()
        assert (after.instance_group, after.response_cache) == (before.instance_group, before.response_cache)
        assert theirs in [kept.read_bytes() for kept in path.parent.glob("config.pbtxt*")]
    assert verified(old) == []

    files = {path: stamp for path, stamp in stamps(old).items() if path.name.startswith("config.pbtxt")}
    assert "Replacing" not in upgrade(old) and files.items() <= stamps(old).items()


def test_so_are_the_settings_of_a_file_with_other_edits(old, upgrade):
    tune(old)
    config = old / "rag_t5/config.pbtxt"
    theirs = edit(config, "max_batch_size: 1024", "max_batch_size: 512")
    assert "with its settings carried over" in upgrade(old)
    after = parse_config(config.read_bytes())
    assert (after.max_batch_size, after.parameters["max_batch_rows"].string_value) == (1024, "7")
    assert [path.read_bytes() for path in old.glob("rag_t5/config.pbtxt.replaced-*")] == [theirs]


def test_every_setting_of_every_template_can_be_carried(tmp_path):
    for name, template in model_files(tmp_path).items():
        if name.endswith("config.pbtxt"):
            theirs = template.replace(b'string_value: "', b'string_value: "} #\\"')
            theirs = theirs.replace(b"count: 1", b"count: 2")
            carried = with_settings_of(theirs, template)
            assert parse_config(carried) == parse_config(theirs), name
            assert with_settings_of(template.replace(b"# ", b"#"), template) == template


def test_an_upgrade_that_stops_after_any_rename_loses_nothing_and_still_loads(old, upgrade, monkeypatch):
    tuned, replace, seen = tune(old), Path.replace, []

    def watched(path, target):
        replace(path, target)
        copy = shutil.copytree(
            old, old.with_name(f"stopped-{len(seen)}"), ignore=shutil.ignore_patterns(".*")
        )
        seen.append(copy)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        upgrade(old)
    assert seen
    for root in seen:
        verified(root)
        for model, theirs in tuned.items():
            assert theirs in [path.read_bytes() for path in root.glob(f"{model}/config.pbtxt*")]


def test_verify_refuses_an_ensemble_whose_member_lacks_a_tensor(old):
    edit(old / "rag_t5/config.pbtxt", 'name: "top_k"', 'name: "top_n"')
    result = run("verify", old)
    assert result.returncode == 1 and "rag_t5/config.pbtxt lacks top_k" in result.stderr
