"""Has release 0.1.0 write its fixtures: `python -m tests.compatibility.record_0_1_0`.

0.1.0.tar.xz holds the files that it wrote, byte for byte, and their inputs. 0.1.0.json holds what it
answered and offered. Run this only to record more of that release, never to make a failing test pass.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from tests.compatibility import observing
from tests.compatibility.release import Release
from tests.support.commands import wait_until
from tests.support.tiny_models import ANY_LOSS, write_tiny_t5

HERE, VERSION = Path(__file__).parent, "0.1.0"
_ONE_LAYER = {"num_layers": 1, "num_decoder_layers": 1, "dtype": "float16"}
MODELS = {
    "wide": _ONE_LAYER | {"d_model": 64, "num_heads": 2, "d_kv": 32, "seed": 1},  # fits the kernels
    "narrow": _ONE_LAYER | {"feed_forward_proj": "relu", "tie_word_embeddings": True, "seed": 2},  # T5 1.0
}
CONTRACTS = {
    "wide": "[generation]\nmax_tokens = 6\n",
    "narrow": (
        '[prompt]\ntemplate = "{context}\\nQuestion: {question}\\nThink first."\n'
        "[generation]\nmax_tokens = 4\n[fallback]\nbeam_width = 2\n"
        '[extraction]\ndelimiters = ["Answer:", "answer is"]\nrequire_delimiter = true\npick = "last"\n'
    ),
}
REPOSITORIES = ("wide-int8", "narrow-int8", "narrow-fp32")
SAVED_FORMATS = ("jsonl", "json", "csv", "tsv")
SAVED_OPTIONS = ("--max-tokens", "3")
ANY_SHARE = ("--min-extracted", "0")  # of check, since random words are often cut off
TOWNS = ("Alder", "Birch", "Cedar", "Dogwood", "Elm")


def build_arguments(folder, name):
    model, precision = name.split("-")
    arguments = ["build", "--model", folder / model, "--contract", folder / f"{model}.toml"]
    gate = ["--calibration", folder / "calibration.jsonl", "--eval", folder / "questions.jsonl", *ANY_LOSS]
    return [*arguments, "--precision", precision, *(gate if precision == "int8" else [])]


def write_rows(path, question, towns=TOWNS):
    rows = [
        {"id": town, "question": question.format(town), "context": f"{town} dates from {1800 + number}."}
        | {"answers": [str(1800 + number)]}
        for number, town in enumerate(towns)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def _write_inputs(folder):
    for name, sizes in MODELS.items():
        write_tiny_t5(folder / name, **sizes)
        (folder / f"{name}.toml").write_text(CONTRACTS[name], encoding="utf-8")
    # A random model writes punctuation and never ends. This one writes words, and often ends.
    tensors = load_file(folder / "wide" / "model.safetensors")
    vocabulary = Tokenizer.from_file(str(folder / "wide" / "tokenizer.json")).get_vocab()
    words = [id_ for piece, id_ in vocabulary.items() if piece[0] == "▁" and len(piece) > 2]
    gains = np.zeros((len(tensors["lm_head.weight"]), 1), np.float16)
    gains[words], gains[vocabulary["</s>"]] = 2, 4
    tensors["lm_head.weight"] *= gains
    save_file(tensors, folder / "wide" / "model.safetensors")
    write_rows(folder / "calibration.jsonl", "How old is {}?")
    write_rows(folder / "questions.jsonl", "When was {} founded?")


def output_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def _record_server(release, server, folder):
    questions, url = folder / "questions.jsonl", server.url
    wait_until(lambda: "refused" in observing.log_events(server))
    recorded = {"log_events": observing.log_events(server), "metrics": observing.metrics(server)}
    commands = {
        "ask": ["ask", "Who?", "--url", url],
        "check": ["check", url, *ANY_SHARE],
        "compare": ["compare", url, url, "--input", questions, "--sample", "1"],
    }
    printed = {name: json.loads(output_of(release.run(*words, "--json"))) for name, words in commands.items()}
    recorded["json"] = observing.outline(printed | {"description": observing.description(server)})
    save_answers(release, url, folder / "saved")
    return recorded


def save_answers(release, url, folder):
    four = write_rows(release.folder / "four.jsonl", "When was {} founded?", TOWNS[:4])
    folder.mkdir()
    for suffix in SAVED_FORMATS:
        output = folder / f"answers.{suffix}"
        output_of(release.run("ask", "--input", four, "--output", output, "--url", url, *SAVED_OPTIONS))


def _record_default_model(release, scratch):
    """Only what follows from the checkpoint and the built-in questions, and so is the same on any CPU."""
    output_of(release.run("build", "--out", scratch / "int8"))
    cache = json.loads((scratch / "int8/rag_t5/1/bundle/calibration.cache").read_bytes())
    del cache["data"]["questions"]
    manifest = json.loads((scratch / "int8/rag_t5/1/bundle/manifest.json").read_bytes())
    return {
        "cache": {key: cache[key] for key in ("format_version", "weights_sha256", "recipe", "data")},
        "files": {name: manifest["files"][name] for name in ("contract.toml", "tokenizer.json")},
        "fp32_id": output_of(release.run("build", "--precision", "fp32", "--out", scratch / "fp32")),
    }


def _anonymous(member):
    plain = member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)
    return None if "__pycache__" in member.name else plain


def save(version, recorded, folder):
    (HERE / f"{version}.json").write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")
    with tarfile.open(HERE / f"{version}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=_anonymous)


def extract(version, folder):
    with tarfile.open(HERE / f"{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def main(scratch):
    release, folder = Release(scratch / "code", VERSION), scratch / "files"
    _write_inputs(folder)
    shutil.copytree(release.folder / "generator" / "presets", folder / "presets")
    recorded = {"ids": {}, "answers": {}}
    for name in REPOSITORIES:
        recorded["ids"][name] = output_of(release.run(*build_arguments(folder, name), "--out", folder / name))
        output_of(release.run("push", folder / name, folder / "store"))
        with release.serving(folder / name) as server:
            recorded["answers"][name] = observing.answers(server.ready())
            assert observing.description(server)["runtime"]["product_version"] == VERSION
            if name == "wide-int8":
                recorded |= _record_server(release, server, folder)
    recorded["default_model"] = _record_default_model(release, scratch)
    save(VERSION, recorded, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
