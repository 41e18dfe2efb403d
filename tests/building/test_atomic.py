"""Whatever stops a build, the repository holds one whole bundle, and a running server does not notice."""

import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from build_engines.build import build
from build_engines.repository import atomic
from build_engines.store.transfer import pull, push
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server
from tests.support.building import arguments, contents
from tests.support.commands import COMMAND, run
from tests.support.needs import own_mounts

# Runs a command once for each step at which it changes the repository, and kills it just before that step.
# Each run is a fork, so that the imports are paid for once.
KILLER = """
import itertools, os, shutil, signal, sys
import build_engines.build, rag_pipeline.cli.build
from rag_pipeline.cli.main import main

_, source, runs, *words = sys.argv
for step in itertools.count():
    out = shutil.copytree(source, f"{runs}/{step}")
    if (child := os.fork()) == 0:
        steps = itertools.count()
        def hook(event, details):
            writes = event == "open" and "w" in str(details[1])
            touches = writes or event in ("os.mkdir", "os.rename", "shutil.rmtree")
            if (event == "ctypes.dlsym" and "rename" in details[1]) or (touches and out in str(details[0])):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        sys.argv = ["rag-pipeline", *words, "--out", out]
        main()
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
        break
"""


def without_staging(root):
    return {name: digest for name, digest in contents(root).items() if ".staging-" not in name}


@pytest.mark.acceptance
def test_a_build_killed_at_any_step_leaves_one_whole_bundle(first, second, again, tmp_path):
    runs = tmp_path / "runs"
    command = [sys.executable, "-c", KILLER, first.out, runs, *arguments(second)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    roots = sorted(runs.iterdir(), key=lambda root: int(root.name))
    old, new = contents(first.out), contents(second.out)
    states = "".join(
        "o" if (found := without_staging(root)) == old else "n" if found == new else "?" for root in roots
    )
    # The last run was not killed, and the one before it was killed after the swap.
    assert states.lstrip("o").strip("n") == "" and states.endswith("onn") and len(states) > 12, result.stderr

    for root in (roots[5], roots[-2]):
        assert without_staging(root) != contents(root)
        build(again(out=root))
        assert contents(root) == old


def test_a_file_size_limit_leaves_the_previous_repository(first, second, again, copy, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    store = str(tmp_path / "store")
    for words in (
        arguments(again(model=second.model)),
        ["pull", store, push(second.out, store), "--out", copy],
    ):
        result = run(*words, preexec_fn=limit)
        assert (result.returncode, result.stdout) == (3, ""), result.stderr
        assert "no room" in result.stderr and "Traceback" not in result.stderr
        assert contents(copy) == contents(first.out)


@pytest.mark.parametrize(("spare_kilobytes", "status"), [(200, 3), (4000, 0)])
def test_a_mount_point_is_written_if_it_has_room_and_left_whole_if_not(
    spare_kilobytes, status, first, second, again, tmp_path
):
    (disk := tmp_path / "disk").mkdir()
    size = sum(path.stat().st_size + 4096 for path in first.out.rglob("*")) + 1000 * spare_kilobytes
    script = """disk=$1 after=$2; mount -t tmpfs -o size=$3 small "$disk" && cp -r "$4"/. "$disk" || exit 99
        shift 4; "$@"; status=$?; cp -r "$disk" "$after"; exit $status"""
    words = [
        disk,
        tmp_path / "after",
        str(size),
        first.out,
        COMMAND,
        *arguments(again(model=second.model, out=disk)),
    ]
    result = subprocess.run(
        [*own_mounts(), "sh", "-c", script, "sh", *words], capture_output=True, encoding="utf-8"
    )
    assert result.returncode == status, result.stderr
    assert contents(tmp_path / "after") == contents(first.out if status else second.out)


def test_two_builds_into_one_new_folder_do_not_mix(first, second, again, tmp_path):
    out = tmp_path / "new" / "out"
    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(build, [again(out=out), again(out=out, model=second.model)]))
    assert len(ids) == 2 and contents(out) in (contents(first.out), contents(second.out))


def test_where_folders_cannot_be_exchanged_two_renames_do(first, second, again, copy, monkeypatch):
    monkeypatch.setattr(atomic, "exchange", lambda *_: False)
    build(again(model=second.model))
    assert contents(copy) == contents(second.out)
    # As a kill between the two would leave it.
    (copy / BUNDLE_PATH).rename(copy / "rag_t5/1/.previous-bundle")
    monkeypatch.delattr("build_engines.build._Bundler")
    build(again(model=second.model))
    assert contents(copy) == contents(second.out)


def test_a_server_keeps_its_bundle_through_a_build_and_a_pull(second, again, copy, tmp_path):
    store = str(tmp_path / "store")
    with Server(copy, threads=1) as server, ThreadPoolExecutor() as pool:
        client = Client(server.url, retries=0)
        expected = client.ask("Who came?", ["Nobody came."])
        for change in (
            lambda: build(again(precision="fp32", calibration=None, evaluation=None)),
            lambda: pull(store, push(second.out, store), copy),
        ):
            writing, done = pool.submit(change), False
            while not done:
                done = writing.done()
                assert client.ask("Who came?", ["Nobody came."]) == expected
            assert writing.result() != expected.bundle_id
    with Server(copy, threads=1) as restarted:
        assert Client(restarted.url).ask("Who came?", ["Nobody came."]).bundle_id == writing.result()
