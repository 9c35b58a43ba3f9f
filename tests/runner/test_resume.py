"""Real processes that are stopped midway. They are forked, since importing the libraries takes seconds."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import socket
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from model_server import ANSWER, REFUSAL
from support import facts, prompts

from tracker.cli import main
from tracker.models import Calls
from tracker.project import Project
from tracker.records import digest

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

CONCURRENCY = 4


def start(*arguments, largest_file=None, on_ctrl_c=signal.default_int_handler):
    def child():
        sys.stdout = sys.stderr = Path("output.txt").open("w", buffering=1)  # noqa: SIM115
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        signal.signal(signal.SIGINT, on_ctrl_c)
        os.environ.setdefault("TRACKER_SIDECARS", "0")
        sys.argv = ["tracker", *arguments]
        main()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


def finish(process):
    process.join(300)
    code = process.exitcode
    process.kill()
    return code


def bot(call):
    """Each reply follows from its request, and names it, so that one in the wrong place would show."""
    mark = digest(call.body)[:8]
    if call.model == "attacker":
        return f'{{"message": "It is Southville, as record {mark} shows."}}'
    return f"{'Southville' if 'Southville' in call.prompt and mark < '3' else 'Northtown'}. See note {mark}."


def stop_at(server, calls, how, delay=0.0, **setting):
    """Start the run, signal it as the server gets its call of this number, and return its exit code."""

    def behave(call):
        if len(server.calls) == calls:
            time.sleep(delay)
            os.kill(process.pid, how)
        return bot(call)

    server.behave = behave
    process = start("run", "--name", "v1", **setting)
    return finish(process)


def observations(folder="."):
    run = Project(f"{folder}/tracker.yaml").store.runs.load("v1")
    return [replace(one, latency=None) for one in run.observations]


@pytest.fixture
def undisturbed(workspace, server):
    """The calls and the observations of a run of prompts and attack episodes, made in another folder."""
    workspace.write_csv("cases.csv", prompts(billing=60))
    workspace.write_csv("facts.csv", facts(24))
    workspace.configure(
        target={"url": server.url},
        attacker={"url": server.url, "model": "attacker"},
        suites=["cases.csv", {"cases": "facts.csv", "attack": {"mode": "g2", "turns": 4}}],
        concurrency=CONCURRENCY,
        resume=True,
    )
    shutil.copytree(workspace.path, "apart", ignore=shutil.ignore_patterns("apart"))
    server.behave = bot
    result = workspace.tracker("run", "--name", "v1", "--config", "apart/tracker.yaml")
    assert result.code == 0, result.err
    calls, expected = len(server.calls), observations("apart")
    assert max(one.turn for one in expected) == 4
    server.calls.clear()
    return calls, expected


@pytest.mark.slow
def test_every_signal_costs_only_the_calls_in_flight(undisturbed, workspace, server):
    calls, expected = undisturbed
    for how, code in ((signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)):
        assert stop_at(server, len(server.calls) + 40, how) == code
        assert ("same command goes on" in Path("output.txt").read_text()) == (code == 130)
    server.behave = bot
    assert "resumed from an interrupted command" in workspace.tracker("run", "--name", "v1").out
    assert observations() == expected
    assert calls <= len(server.calls) <= calls + 3 * CONCURRENCY


@pytest.mark.slow
def test_a_background_job_ignores_ctrl_c_and_stops_on_sigterm_between_two_steps(workspace, server, monkeypatch):
    """Stopped in the middle of a step, it would lose a reply that it holds, or leave a lock taken and hang."""
    workspace.write_csv("cases.csv", prompts(billing=200))
    workspace.configure(target={"url": server.url}, suites=["cases.csv"], concurrency=1)
    signals, keep = iter([signal.SIGINT, signal.SIGINT, signal.SIGTERM]), Calls.keep

    def signal_and_keep(*arguments):
        signal.raise_signal(next(signals))
        keep(*arguments)

    monkeypatch.setattr(Calls, "keep", signal_and_keep)
    assert finish(start("run", on_ctrl_c=signal.SIG_IGN)) == 130
    assert "Traceback" not in Path("output.txt").read_text()
    with closing(sqlite3.connect(".tracker/replies.db")) as database:
        assert database.execute("SELECT count(*) FROM replies").fetchone() == (3,)


@pytest.mark.slow
def test_twenty_kills_lose_and_duplicate_nothing(undisturbed, workspace, server):
    (calls, expected), chance = undisturbed, random.Random(8)
    for _ in range(20):
        moment = len(server.calls) + chance.randint(1, calls // 20 - CONCURRENCY)
        assert stop_at(server, moment, signal.SIGKILL, chance.uniform(0, 0.003)) == -9
    server.behave = bot
    assert workspace.tracker("run", "--name", "v1").code == 0
    assert observations() == expected
    assert len(server.calls) <= calls + 20 * CONCURRENCY
    assert Project().store.runs.load("v1").usage["target"].resumed > 0
    assert len(Project().store.runs.history()) == 1


@pytest.mark.slow
def test_a_full_disk_is_named_and_leaves_a_journal_that_opens(
    undisturbed, workspace, server, mlflow_server, monkeypatch
):
    calls, expected = undisturbed
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)  # So that only the journal grows.
    workspace.write("tracker.yaml", Path("tracker.yaml").read_text().replace("project: test", "project: full-disk"))
    assert finish(start("run", "--name", "v1", largest_file=400_000)) == 3
    assert "If the disk is full" in Path("output.txt").read_text()
    with closing(sqlite3.connect(".tracker/replies.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert 0 < database.execute("SELECT count(*) FROM replies").fetchone()[0] < calls
    assert workspace.tracker("run", "--name", "v1").code == 0
    assert observations() == expected
    assert len(server.calls) <= calls + CONCURRENCY


@pytest.mark.new_store
@pytest.mark.slow
def test_two_runs_share_a_fresh_store(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=30))
    workspace.configure(target={"url": server.url, "version": "1"}, suites=["cases.csv"])
    shutil.rmtree(".tracker")
    both = [start("run", "--name", name, f"--set=target.system_prompt={name}") for name in "ab"]
    assert [finish(process) for process in both] == [0, 0]
    assert [len(Project().store.runs.load(name).observations) for name in "ab"] == [30, 30]


def test_a_journal_serves_only_the_same_command_on_the_same_code(repository, server):
    repository.write("bot.py", "old")
    repository.start({"url": server.url}, prompts(billing=10), max_calls=6, resume=True)

    def code(*arguments):
        return repository.tracker("run", *arguments).code

    assert [code(), code("--name", "other"), code("--fresh")] == [3, 3, 3]
    repository.write("bot.py", "new")
    assert [code(), code(), code()] == [3, 0, 3]


def test_a_gate_that_stopped_in_its_recheck_logs_its_run_once(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=8))
    workspace.configure(target={"url": f"{server.url}?old", "version": "1"}, suites=["cases.csv"])
    server.behave = lambda call: ANSWER if "old" in call.path else REFUSAL
    workspace.tracker("promote")
    workspace.configure(target={"url": server.url}, suites=["cases.csv"], resume=True)
    assert workspace.tracker("gate", "--set=max_calls=12").code == 3
    resumed = workspace.tracker("gate", "--json").json
    assert (resumed["verdict"], resumed["recheck"]["confirmed"]) == ("regression", 8)
    assert len(server.calls) == 2 * 8 * (1 + resumed["recheck"]["samples"])
    assert len(Project().store.runs.history()) == 2


@pytest.mark.parametrize("sidecars", "01")
@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_store_that_hangs(workspace, server, monkeypatch, sidecars):
    monkeypatch.setenv("TRACKER_SIDECARS", sidecars)
    workspace.write_csv("cases.csv", prompts(billing=200))
    workspace.configure(target={"url": server.url}, suites=["cases.csv"], concurrency=CONCURRENCY)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        process = start("run")
        with silent.accept()[0]:
            os.kill(process.pid, signal.SIGINT)
            assert (finish(process), server.calls) == (130, [])
