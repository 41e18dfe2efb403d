"""Quick builds of tiny models, and ways to look at or damage what they wrote."""

import dataclasses
import json
import os
import subprocess

from build_engines.build import BuildOptions
from rag_evaluation.question_sets import default_questions
from rag_evaluation.questions import ReadOptions
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.bundle.manifest import seal
from rag_generator.hashing import hash_file
from tests.support.commands import COMMAND
from tests.support.question_files import write_questions
from tests.support.tiny_models import write_tiny_t5

# A random model never stops by itself, and its tokenizer spells most words out.
QUICK_CONTRACT = (
    "[generation]\nmax_tokens = 3\n[fallback]\nbeam_width = 1\n[limits]\nmax_input_tokens = 128\n"
)


def write_contract(path, more=""):
    path.write_text(QUICK_CONTRACT + more, encoding="utf-8")
    return str(path)


def quick_options(folder, **model):
    """Options for an INT8 build of under a second, into `folder / "out"`, with all its inputs in `folder`."""
    return BuildOptions(
        out=folder / "out",
        model=str(write_tiny_t5(folder / "model", **model)),
        contract=write_contract(folder / "contract.toml"),
        calibration=write_questions(folder / "calibration.jsonl", default_questions("calibration")[:3]),
        evaluation=write_questions(folder / "evaluation.jsonl", default_questions("evaluation")[:3]),
    )


def as_fp32(options, **changes):
    return dataclasses.replace(options, precision="fp32", calibration=None, evaluation=None, **changes)


def arguments(options):
    """`options` as a command line for `run`."""
    words = ["build"]
    for name, value in dataclasses.asdict(options).items():
        flag = "--eval" if name == "evaluation" else "--" + name.replace("_", "-")
        if name == "read_options":
            assert options.read_options == ReadOptions(), "add --column and --encoding to the words"
        elif value is not None and value is not False:
            words += [flag] if value is True else [flag, str(value)]
    return words


def start(*words, env=None):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [COMMAND, *map(str, words)], encoding="utf-8", env=os.environ | (env or {}), **pipes
    )


def contents(root):
    """Every path under `root`, with each file's hash. Python's own caches, which a server leaves, aside."""
    paths = (path for path in root.rglob("*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(root)): path.is_file() and hash_file(path) for path in paths}


def stamps(root):
    """Changes if anything under `root` is written, even with the same bytes."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (root, *root.rglob("*"))}


def flip_bit(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)


def edit_json(path, edit):
    fields = json.loads(path.read_bytes())
    edit(fields)
    path.write_text(json.dumps(fields), encoding="utf-8")


def reseal(repository):
    """Make the manifest agree with damaged files, so that only the checks behind the hashes can object."""
    folder = repository / BUNDLE_PATH
    fields = json.loads((folder / "manifest.json").read_bytes())
    fields["files"] = {name: hash_file(folder / name) for name in fields["files"]}
    (folder / "manifest.json").write_bytes(seal(fields))
