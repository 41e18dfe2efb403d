"""A build does its work when an input has changed, and only then; and it loses nobody else's files."""

import shutil
import subprocess
from pathlib import Path

import pytest

from build_engines import target
from build_engines.build import build
from build_engines.reporter import Notes
from build_engines.repository.model_files import model_files
from rag_evaluation.question_sets import default_questions
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.errors import BadInputError
from tests.support.building import (
    arguments,
    as_fp32,
    contents,
    edit_json,
    flip_bit,
    quick_options,
    stamps,
    write_contract,
)
from tests.support.commands import run
from tests.support.needs import ROOT
from tests.support.question_files import write_questions
from tests.support.tiny_models import write_tiny_t5


def notes_of(options):
    notes = Notes()
    build(options, reporter=notes)
    return "\n".join(notes.notes)


def test_the_same_inputs_saved_another_way_write_nothing(again, copy, tmp_path):
    moved = quick_options(tmp_path / "moved")
    contract = Path(moved.contract)
    contract.write_text("# A comment\n" + contract.read_text("utf-8"), encoding="utf-16", newline="\r\n")
    write_questions(moved.calibration, default_questions("calibration")[2::-1])
    before = stamps(copy)
    for changes in (
        {},
        {"model": moved.model, "contract": moved.contract, "calibration": moved.calibration},
        {"calibration": None, "calibration_cache": copy / BUNDLE_PATH / "calibration.cache"},
    ):
        assert notes_of(again(**changes)) == f"{copy} is up to date."
    assert stamps(copy) == before


def other_tokenizer(folder):
    model = write_tiny_t5(folder / "model")
    edit_json(model / "tokenizer.json", lambda tokenizer: tokenizer.update(normalizer={"type": "Lowercase"}))
    return {"model": str(model)}


CHANGES = {
    "weights": lambda folder: {"model": str(write_tiny_t5(folder / "model", seed=7))},
    "config": lambda folder: {"model": str(write_tiny_t5(folder / "model", layer_norm_epsilon=1e-3))},
    "tokenizer": other_tokenizer,
    "contract": lambda folder: {"contract": write_contract(folder / "c.toml", '[extraction]\npick = "last"')},
    "calibration": lambda folder: {
        "calibration": write_questions(folder / "q.jsonl", default_questions("calibration")[:4])
    },
    "evaluation": lambda folder: {
        "evaluation": write_questions(folder / "q.jsonl", default_questions("evaluation")[:4])
    },
    "allowed loss": lambda folder: {"max_loss": 50},
    "precision": lambda folder: {"precision": "fp32", "calibration": None, "evaluation": None},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_input_rebuilds_once(change, first, again, copy, tmp_path):
    options = again(**CHANGES[change](tmp_path))
    assert "Wrote" in notes_of(options) and "up to date" in notes_of(options)
    before, after = (open_bundle(root / BUNDLE_PATH).manifest for root in (first.out, copy))
    assert (after.bundle_id == before.bundle_id) == (change in ("evaluation", "allowed loss"))
    assert set(contents(copy / BUNDLE_PATH)) == {"manifest.json", *after.files}


def test_a_build_that_changes_the_model_or_the_preset_says_so_and_how_to_keep_it(second, again, tmp_path):
    assert "Replacing" not in notes_of(again(force=True))
    told = notes_of(again(model=second.model))
    assert f"(a model from a folder, direct) with {second.model}" in told and "press Ctrl-C" in told
    other = write_contract(tmp_path / "other.toml", '[prompt]\ntemplate = "{question} {context}"')
    assert "--contract direct (with make" in notes_of(again(model=second.model, contract=other))


def test_force_and_a_changed_recipe_rebuild(again, monkeypatch):
    assert "Wrote" in notes_of(again(force=True))
    monkeypatch.setitem(target.RECIPE, "smoothing", 0.6)
    assert "Wrote" in notes_of(again())


@pytest.mark.parametrize("name", ["rag_t5/1/bundle/weights.bin", "rag_t5/1/bundle/manifest.json"])
def test_a_damaged_bundle_is_built_again(name, first, again, copy):
    flip_bit(copy / name)
    assert "Replacing a damaged bundle" in notes_of(again())
    assert contents(copy) == contents(first.out)


def test_missing_model_files_come_back_without_a_build(first, again, copy):
    shutil.rmtree(copy / "rag_pipeline")
    (copy / "rag_t5/1/model.py").unlink()
    assert "up to date" in notes_of(again())
    assert contents(copy) == contents(first.out)


def test_other_peoples_files_survive_wherever_they_are(second, again, copy):
    names = ["notes.txt", "theirs/1/model.onnx", "rag_t5/1/.env", "rag_t5/1/bundle/review/signed.txt"]
    for name in names:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_text(name, encoding="utf-8")
    build(as_fp32(again(model=second.model)))
    assert [(copy / name).read_text("utf-8") for name in names] == names
    assert not (copy / BUNDLE_PATH / "calibration.cache").exists()
    open_bundle(copy / BUNDLE_PATH)


def test_an_operators_settings_are_kept(second, again, copy):
    config = copy / "rag_t5/config.pbtxt"
    tuned = config.read_text("utf-8").replace('string_value: "false"', 'string_value: "true"')
    config.write_text(tuned, encoding="utf-8")
    assert "Keeping the settings" in notes_of(again(model=second.model))
    assert config.read_text("utf-8") == tuned


@pytest.mark.parametrize("name", ["rag_t5/config.pbtxt", "rag_t5/1/model.py"])
def test_any_other_edit_is_replaced_and_kept_aside(name, first, again, copy):
    (copy / name).write_text('name: "mine"', encoding="utf-8")
    assert "keeping it as" in notes_of(again())
    assert (copy / name).read_bytes() == (first.out / name).read_bytes()
    assert [path.read_text("utf-8") for path in copy.glob(f"{name}.replaced-*")] == ['name: "mine"']


def test_the_package_writes_the_committed_repository_and_leaves_git_clean(again, tmp_path):
    def git(*words):
        return subprocess.run(
            ["git", *words], cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    unbuilt = shutil.ignore_patterns("bundle", "__pycache__", ".*", "rag_t5_encoder", "rag_t5_decoder")
    checkout = shutil.copytree(ROOT / "model_repository", tmp_path / "model_repository", ignore=unbuilt)
    committed = {
        name: (checkout / name).read_bytes() for name, is_file in contents(checkout).items() if is_file
    }
    assert model_files(tmp_path) == committed, "link each file of model_repository in build_engines/templates"

    shutil.copy(ROOT / ".gitignore", tmp_path)
    git("init")
    git("add", "model_repository")
    before = git("status", "--porcelain", "--untracked-files=all")
    build(again(out=checkout))
    assert git("status", "--porcelain", "--untracked-files=all") == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"timing_cache": Path("timing.cache")}, "cpu target has no timing cache"),
        ({"precision": "fp32"}, "neither calibrated nor gated"),
        ({"max_loss": float("nan")}, "0 to 100"),
        ({"contract": "reasond"}, "neither a file nor a preset .direct, reasoned"),
        ({"calibration": Path("absent.jsonl")}, "Cannot read absent.jsonl"),
        ({"revision": "main"}, "has no revisions"),
        ({"model": "./absent"}, "neither a folder nor a hub name"),
        ({"out": Path(__file__)}, "is not a folder"),
    ],
)
def test_a_bad_option_is_refused_with_the_remedy(changes, message, again):
    with pytest.raises(BadInputError, match=message):
        build(again(**changes))


def test_delimiters_and_stops_that_the_tokenizer_cannot_write_are_reported(again, tmp_path):
    contract = write_contract(
        tmp_path / "c.toml", '[extraction]\ndelimiters = ["Answer:", "答案"]\nstop = ["\\n"]'
    )
    (warning,) = [line for line in notes_of(again(contract=contract)).splitlines() if "cannot write" in line]
    assert "'答案', '\\n'" in warning and "Answer:" not in warning


def test_building_needs_no_torch_and_the_help_shows_a_whole_command(again):
    imports = run(*arguments(again(force=True)), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " onnx\n" in imports and " torch\n" not in imports
    assert "rag-pipeline build --out models" in run("build", "--help", env={"COLUMNS": "120"}).stdout
