"""docker/cutover as shipped, on other ports, under load."""

import contextlib
import itertools
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from rag_pipeline.launcher import Server
from tests.support.commands import Running, run, wait_until
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.rollouts import ENVIRONMENT, SMALL, metrics_of, nginx

CLIENTS = 4
REQUESTS = [
    (path, {"text_input": question, "context": "It opened in July 2000.", **options})
    for question in ("When did it open?", "In which month?", "Did it open?")
    for path, options in (
        ("rag_pipeline/generate", {}),
        ("rag_pipeline/generate", {"temperature": 0.9, "seed": 7}),
        ("rag_pipeline_stream/generate_stream", {"beam_width": 2}),
    )
]


def send(http, number):
    """The slot, and the last event: the whole answer, or a stream's status and digest."""
    path, body = REQUESTS[number]
    response = http.post(f"/v2/models/{path}", json=body).raise_for_status()
    return response.headers.get("X-Slot"), response.text.strip().rpartition("\n")[2].replace(" ", "")


class Rehearsal:
    def __init__(self, folder, blue, green):
        self.folder, self.urls, self.port = folder / "cutover", [blue.url, green.url], free_port()
        # Each request's slot, or None until it is answered. In the order of sending, not of answering: a
        # request that was routed before a switch can be overtaken by any number that were routed after it.
        self.slots = []
        shutil.copytree(ROOT / "docker" / "cutover", self.folder, ignore=shutil.ignore_patterns("state"))
        config = (self.folder / "nginx.conf").read_text(encoding="utf-8")
        for shipped, port in ((8000, self.port), (8100, blue.ports["http"]), (8200, green.ports["http"])):
            config = config.replace(f":{shipped};", f":{port};")
        (self.folder / "nginx.conf").write_text(config, encoding="utf-8")

    @contextlib.contextmanager
    def under_load(self):
        """Clients that keep their connections and never retry. A lost request or a changed answer raises."""
        with httpx.Client(base_url=self.urls[0], trust_env=False, timeout=120) as http:
            expected = [send(http, number)[1] for number in range(len(REQUESTS))]
        stop, turn = threading.Event(), threading.Lock()

        def client():
            with httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=120) as http:
                for number in itertools.cycle(range(len(REQUESTS))):
                    with turn:
                        place = len(self.slots)
                        self.slots.append(None)
                    slot, answer = send(http, number)
                    assert answer == expected[number] and slot
                    self.slots[place] = slot
                    if stop.is_set():
                        return

        with nginx(self.folder, self.port), ThreadPoolExecutor(CLIENTS) as pool:
            self.clients = [pool.submit(client) for _ in range(CLIENTS)]
            try:
                yield
            finally:
                stop.set()
        for finished in self.clients:
            finished.result()

    def next_slots(self, count):
        """The slots of the next `count` requests to be sent."""
        start = len(self.slots)
        chosen = slice(start, start + count)
        wait_until(lambda: sum(map(bool, self.slots[chosen])) == count or any(c.done() for c in self.clients))
        for client in self.clients:
            assert not client.done(), client.result()
        return self.slots[chosen]

    def cut_over(self, trial_requests):
        """Runs the script. Its `sleep` is one that lasts until the trial has had that many requests."""
        (sleep := self.folder / "sleep").write_text("#!/bin/sh\nread -r _ <&3\n", encoding="utf-8")
        sleep.chmod(0o755)
        command = ["sh", "-c", 'exec "$@" 3<&0', "sh", self.folder / "cutover.sh", *self.urls, *SMALL]
        environment = ENVIRONMENT | {"PATH": f"{self.folder}:{ENVIRONMENT['PATH']}"}
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, encoding="utf-8") as script:
            wait_until(lambda: script.poll() is not None or (self.folder / "state/trial").exists())
            trial = self.next_slots(trial_requests) if script.poll() is None else []
            script.communicate("\n")
        return script.returncode, trial


def rehearse(folder, blue, green):
    rehearsal = Rehearsal(folder, blue, green)
    with rehearsal.under_load():
        assert set(rehearsal.next_slots(20)) == {"blue"}
        status, trial = rehearsal.cut_over(trial_requests=200)
        assert status == 0
        assert 2 <= trial.count("green") <= 50  # 20 expected; chance leaves this range once in 10^7 runs
        assert set(rehearsal.next_slots(20)) == {"green"}
    print(f"{len(rehearsal.slots)} requests, none lost or changed; trial: {trial.count('green')} of 200.")
    return rehearsal


@pytest.mark.acceptance
def test_no_request_is_lost_and_no_answer_changes(blue, twin, tmp_path):
    rehearse(tmp_path, blue, twin)


@pytest.mark.acceptance
def test_the_default_model_there_and_back(server, repository, tmp_path):
    with Server(repository) as green:
        rehearsal = rehearse(tmp_path, server, green)
        with rehearsal.under_load():
            assert rehearsal.cut_over(trial_requests=20)[0] == 0
            assert set(rehearsal.next_slots(20)) == {"blue"}


def test_a_drifted_green_never_gets_traffic(blue, drifted, tmp_path):
    rehearsal = Rehearsal(tmp_path, blue, drifted)
    served = metrics_of(drifted)["rag_request_duration_seconds_count"]
    with rehearsal.under_load():
        assert rehearsal.cut_over(trial_requests=1) == (1, [])
        rehearsal.next_slots(50)
    assert set(rehearsal.slots) == {"blue"}
    assert metrics_of(drifted)["rag_request_duration_seconds_count"] == served


def test_a_killed_runs_trial_does_not_outlive_a_failed_gate(blue, tmp_path):
    rehearsal = Rehearsal(tmp_path, blue, blue)
    (state := rehearsal.folder / "state").mkdir()
    (state / "trial").touch()
    absent = f"http://127.0.0.1:{free_port()}"
    assert run(blue.url, absent, command=(rehearsal.folder / "cutover.sh",), env=ENVIRONMENT).returncode == 3
    assert list(state.iterdir()) == []


def test_a_signal_during_the_trial_leaves_the_traffic_where_it_was_and_no_process(blue, twin, tmp_path):
    folder = Rehearsal(tmp_path, blue, twin).folder
    with Running(blue.url, twin.url, *SMALL, command=(folder / "cutover.sh",), env=ENVIRONMENT) as script:
        script.wait_for("10% of the traffic")
        assert script.family and (folder / "state/trial").exists()
        script.process.terminate()
        assert script.exit_status() == 130
    assert list((folder / "state").iterdir()) == []
