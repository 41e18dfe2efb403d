"""`serve` as a locked-down container runs it."""

import pytest

from rag_pipeline.client import Client, EngineError
from tests.support.commands import COMMAND, serving
from tests.support.needs import own_mounts
from tests.support.traffic import BRIDGE

QUESTION = "When did the bridge open?"
CONFINE = """set -e; repository=$1 shared_memory=$2; shift 2
    mount --bind -o ro "$repository" "$repository"
    mount -t tmpfs -o size="$shared_memory" small /dev/shm
    exec env -u USER -u LOGNAME HOME=/nowhere unshare --map-user=54321 --map-group=54321 "$@"
"""


def confined(repository, shared_memory):
    command = [*own_mounts(), "sh", "-c", CONFINE, "sh", repository, shared_memory, COMMAND]
    return serving(repository, command=command)


def test_a_read_only_repository_an_unknown_user_no_home_and_dockers_64_mb(repository):
    with confined(repository, "64m") as running, Client(running.ready().url) as client:
        assert client.ask(QUESTION, BRIDGE).text_output == "July 2000"
        with pytest.raises(EngineError, match=r"too little shared memory.*--shm-size"):
            client.ask_many([QUESTION] * 20, ["x" * 4_000_000] * 20)
        assert client.ask(QUESTION, [BRIDGE, "Barley grew there. " * 200_000]).text_output == "July 2000"
        running.process.terminate()
        assert running.exit_status() == 0


def test_too_little_shared_memory_to_start_is_explained(repository):
    with confined(repository, "4m") as running:
        assert running.exit_status() == 1
    assert "has 4 MiB of shared memory free" in running.output
