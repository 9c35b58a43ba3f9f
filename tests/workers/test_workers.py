"""The processes that hold the slow libraries."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from model_server import ANSWER, REFUSAL, failure
from support import prompts

from tracker import Project
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import CallFailed, WorkerEnded
from tracker.models import Calls, Model
from tracker.models.transports import choosing as transports
from tracker.workers import client, libraries
from tracker.workers.libraries import Library

LIBRARY = """
import asyncio, os, sys, time
from tracker.errors import CallFailed

waiting = 0

def echo(value):
    print("a secret")
    return value, os.getpid()

def ask():
    return sys.stdin.read()

async def limited():
    raise CallFailed("slow down", transient=True, retry_after=3, status=429)

def not_json():
    return lambda: None

def broken():
    return 1 / 0

def die():
    os._exit(1)

def count():
    return waiting

async def wait(seconds):
    global waiting
    waiting += 1
    try:
        await asyncio.sleep(seconds)
    finally:
        waiting -= 1
    return os.getpid()

async def work():
    until = time.process_time() + 0.01
    while time.process_time() < until:
        pass
    return os.getpid()
"""

on_linux = pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="it finds processes in /proc")


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Library, "cores", 2)
    yield (library := Library("slow_library", "echo"))
    library.stop()
    sys.modules.pop("slow_library", None)


def test_values_and_errors_come_back_whole_and_nothing_printed_does(library, capfd):
    large = "é\n" * 300_000
    value, process = library.call("echo", large)
    assert (value == large, process != os.getpid(), "slow_library" in sys.modules) == (True, True, False)
    with pytest.raises(CallFailed, match="slow down") as raised:
        library.call("limited")
    assert (raised.value.transient, raised.value.retry_after, raised.value.is_rate_limit) == (True, 3, True)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        library.call("broken")
    with pytest.raises(RuntimeError, match="neither text, JSON nor"):
        library.call("not_json")
    assert library.call("ask") == ""
    assert capfd.readouterr() == ("", "")


def test_with_one_core_all_stays_in_this_process(library):
    library.cores = 1
    assert library.call("echo", 1) == [1, os.getpid()]


def test_a_file_in_the_current_folder_does_not_stand_in_for_a_library(library, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.chdir(tmp_path_factory.mktemp("work-tree"))
    Path("slow_library.py").write_text("def echo(value): return 'the work tree', 0")
    assert library.call("echo", "ours")[0] == "ours"


def test_a_lost_worker_fails_its_calls_and_is_replaced(library):
    first = library.call("echo", 0)[1]
    with pytest.raises(WorkerEnded, match="ended early"):
        library.call("die")
    assert library.call("echo", 0)[1] != first


def test_a_workers_start_counts_against_no_calls_time(library, tmp_path, monkeypatch):
    with (tmp_path / "slow_library.py").open("a") as source:
        source.write("time.sleep(1.5)\ndef complete(*_): return {'text': 'Hello'}")
    monkeypatch.setattr(transports, "LITELLM", library)
    spec = ModelSpec.resolve(ModelConfig(model="openai/gpt-4o-mini", timeout=1, retries=0), tmp_path)
    model = Model("target", spec, spec.config, transports.LiteLLMTransport({}), Calls())
    assert asyncio.run(model.ask([{"role": "user", "content": "Hi"}])).text == "Hello"


def test_a_call_that_times_out_is_stopped_there_too(library):
    async def main():
        calls = [asyncio.create_task(library.call_async("wait", 60)) for _ in range(3)]
        await asyncio.sleep(0)
        await library.call_async("wait", 0.05)
        before = library.call("count")
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        await library.call_async("wait", 0.05)
        return before, library.call("count")

    assert asyncio.run(main()) == (3, 0)


@pytest.mark.parametrize(("call", "rounds", "processes"), [(("wait", 0.1), 10, 1), (("work",), 1000, 2)])
@pytest.mark.slow
def test_more_start_only_while_all_are_busy_and_never_more_than_cores(library, monkeypatch, call, rounds, processes):
    monkeypatch.setattr(client, "LOAD_WINDOW", 0.2)
    monkeypatch.setattr(libraries, "BUSY", 0.1)  # Other tests share the cores.

    async def main():
        seen = []
        while len(seen) < 4 * rounds and len(set(seen[:-200])) < 2:
            seen += await asyncio.gather(*(library.call_async(*call) for _ in range(4)))
        return set(seen)

    assert len(asyncio.run(main())) == processes


def children(process, library=""):
    """Those that have loaded a file with `library` in its path."""
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    found = [int(pid) for listed in lists for pid in listed.read_text().split()]
    return [pid for pid in found if library in Path(f"/proc/{pid}/maps").read_text()]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@on_linux
@pytest.mark.slow
def test_a_killed_command_leaves_no_worker(library, tmp_path):
    script = "import tracker.workers.libraries as w; w.Library.cores = 2; "
    script += "print(w.Library('slow_library', 'echo').call('echo', 0)[1]); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script], cwd=tmp_path, **pipes) as command:
        worker = int(command.stdout.readline())
        assert not has_ended(worker)
        command.kill()
    assert any(has_ended(worker) or time.sleep(0.05) for _ in range(400))


@on_linux
@pytest.mark.slow
def test_the_command_gives_the_same_run_through_workers_though_one_is_killed(workspace, server):
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("workers need a second core")
    seen = {}

    def behave(call):
        if call.prompt == "billing 3" and "limit" not in seen:
            return seen.setdefault("limit", failure(429))
        if len(server.calls) == 20 and command:
            seen["workers"] = children(command)
            seen["killed"] = children(command, "tiktoken")[0]
            os.kill(seen["killed"], signal.SIGKILL)
        return REFUSAL if call.prompt.endswith("7") else ANSWER

    workspace.write_csv("cases.csv", prompts(billing=40, travel=2))
    workspace.configure(target={"model": "openai/gpt-4o-mini", "api_base": server.base}, suites=["cases.csv"])
    (workspace.path / ".tracker" / "checked").unlink()
    server.behave = behave
    with subprocess.Popen([sys.executable, "-m", "tracker", "run", "--name=apart", "--no-cache"]) as command:
        assert command.wait(300) == 0
    assert [*map(has_ended, seen["workers"])] == [True, True], "one for litellm and one for MLflow"

    command = None
    (workspace.path / ".tracker" / "checked").rename("checked-apart")
    assert workspace.tracker("run", "--name=here", "--no-cache").code == 0
    apart, here = map(Project().store.runs.load, ("apart", "here"))
    assert [replace(one, latency=0) for one in apart.observations] == [
        replace(one, latency=0) for one in here.observations
    ]
    assert (apart.expectations, apart.usage) == (here.expectations, here.usage)
    assert apart.usage["target"].cost > 0
    assert any(result.problems for result in apart.expectations)
