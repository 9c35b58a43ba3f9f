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

from tracker import sidecars
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import CallFailed, SidecarLost
from tracker.models import Calls, Model
from tracker.models.transports import LiteLLMTransport
from tracker.sidecars import client
from tracker.workflows.project import Project

LIBRARY = """
import asyncio, logging, os, sys, time
from tracker.errors import CallFailed

waiting = 0

def echo(value):
    print("a secret")
    return value, os.getpid()

def warn():
    logging.getLogger("tracker").warning("The trend was not updated. %s", "100%s")

def ask():
    return sys.stdin.read()

async def limited():
    raise CallFailed("slow down", transient=True, retry_after=3, status=429)

def unpicklable():
    return lambda: None

def broken():
    return 1 / 0

def die():
    raise SystemExit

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
    monkeypatch.setattr(sidecars, "cores", 2)
    yield "slow_library"
    sidecars.stop("slow_library")
    sys.modules.pop("slow_library", None)


def test_values_and_errors_come_back_whole_and_nothing_printed_does(library, capfd):
    large = "\ud800 é\n" * 300_000
    value, process = sidecars.call(library, "echo", large)
    assert (value == large, process != os.getpid(), library in sys.modules) == (True, True, False)
    with pytest.raises(CallFailed, match="slow down") as raised:
        sidecars.call(library, "limited")
    assert (raised.value.transient, raised.value.retry_after, raised.value.limited) == (True, 3, True)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        sidecars.call(library, "broken")
    with pytest.raises(RuntimeError, match=r"pickle|local object"):
        sidecars.call(library, "unpicklable")
    assert sidecars.call(library, "ask") == ""
    assert capfd.readouterr() == ("", "")


def test_the_trackers_own_warnings_reach_the_command_once(library, caplog):
    sidecars.call(library, "warn")
    sidecars.call(library, "echo", 0)
    assert caplog.messages == ["The trend was not updated. 100%s"]


def test_with_one_core_or_the_library_loaded_all_stays_in_this_process(library, monkeypatch):
    for cores in (1, 2):
        monkeypatch.setattr(sidecars, "cores", cores)
        assert sidecars.call(library, "echo", 1) == (1, os.getpid())


def test_a_file_in_the_current_folder_does_not_stand_in_for_a_library(library, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.chdir(tmp_path_factory.mktemp("work-tree"))
    Path("slow_library.py").write_text("def echo(value): return 'the work tree', 0")
    assert sidecars.call(library, "echo", "ours")[0] == "ours"


def test_a_lost_sidecar_fails_its_calls_and_is_replaced(library):
    first = sidecars.call(library, "echo", 0)[1]
    with pytest.raises(SidecarLost, match="ended early"):
        sidecars.call(library, "die")
    assert sidecars.call(library, "echo", 0)[1] != first


def test_a_sidecars_start_counts_against_no_calls_time(library, tmp_path, monkeypatch):
    with (tmp_path / "slow_library.py").open("a") as source:
        source.write("from tracker.models import Reply\ntime.sleep(2)\ndef complete(*_): return Reply(text='Hello')")
    monkeypatch.setattr(sidecars, "PROVIDERS", library)
    spec = ModelSpec.resolve(ModelConfig(model="openai/gpt-4o-mini", timeout=2, retries=0), tmp_path)
    model = Model("target", spec, spec.config, LiteLLMTransport({}), Calls())
    assert asyncio.run(model.ask([{"role": "user", "content": "Hi"}])).text == "Hello"


def test_a_call_that_times_out_is_stopped_there_too(library):
    async def main():
        calls = [asyncio.create_task(sidecars.spread(library, "wait", 60)) for _ in range(3)]
        await sidecars.spread(library, "wait", 0.05)
        before = sidecars.call(library, "count")
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        await sidecars.spread(library, "wait", 0.05)
        return before, sidecars.call(library, "count")

    assert asyncio.run(main()) == (3, 0)


@pytest.mark.parametrize(("call", "rounds", "processes"), [(("wait", 0.1), 10, 1), (("work",), 1000, 2)])
def test_more_start_only_while_all_are_busy_and_never_more_than_cores(library, monkeypatch, call, rounds, processes):
    monkeypatch.setattr(client, "WINDOW", 0.2)
    monkeypatch.setattr(sidecars, "BUSY", 0.1)  # Other tests share the cores.

    async def main():
        seen = []
        while len(seen) < 4 * rounds and len(set(seen[:-200])) < 2:
            seen += await asyncio.gather(*(sidecars.spread(library, *call) for _ in range(4)))
        return set(seen)

    assert len(asyncio.run(main())) == len(sidecars.start(library)) == processes


def children(process, module=""):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    found = [int(pid) for listed in lists for pid in listed.read_text().split()]
    return [pid for pid in found if module in Path(f"/proc/{pid}/cmdline").read_text()]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@on_linux
def test_a_killed_command_leaves_no_sidecar(library, tmp_path):
    script = f"from tracker import sidecars as s; s.cores = 2; print(s.call({library!r}, 'echo', 0)[1]); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script], cwd=tmp_path, **pipes) as command:
        sidecar = int(command.stdout.readline())
        assert not has_ended(sidecar)
        command.kill()
    assert any(has_ended(sidecar) or time.sleep(0.05) for _ in range(400))


@on_linux
def test_the_command_gives_the_same_run_through_sidecars_though_one_is_killed(workspace, server):
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("sidecars need a second core")
    seen = {}

    def behave(call):
        if call.prompt == "billing 3" and "limit" not in seen:
            return seen.setdefault("limit", failure(429))
        if len(server.calls) == 20 and command:
            seen["validation"] = children(command, sidecars.VALIDATION)
            seen["store"] = children(command, sidecars.STORE)
            seen["killed"] = children(command, sidecars.PROVIDERS)[0]
            os.kill(seen["killed"], signal.SIGKILL)
        return REFUSAL if call.prompt.endswith("7") else ANSWER

    workspace.write_csv("cases.csv", prompts(billing=40, travel=2))
    workspace.configure(target={"model": "openai/gpt-4o-mini", "api_base": server.base}, suites=["cases.csv"])
    (workspace.path / ".tracker" / "checked").unlink()
    server.behave = behave
    with subprocess.Popen([sys.executable, "-m", "tracker", "run", "--name=apart", "--no-cache"]) as command:
        assert command.wait(300) == 0
    assert (seen["validation"], len(seen["store"]), has_ended(seen["store"][0])) == ([], 1, True)
    assert has_ended(seen["killed"])

    command = None
    (workspace.path / ".tracker" / "checked").rename("checked-apart")
    assert workspace.tracker("run", "--name=here", "--no-cache").code == 0
    apart, here = map(Project().store.load, ("apart", "here"))
    assert [replace(one, latency=0) for one in apart.observations] == [
        replace(one, latency=0) for one in here.observations
    ]
    assert (apart.expectations, apart.usage) == (here.expectations, here.usage)
    assert apart.usage["target"].cost > 0
    assert any(result.problems for result in apart.expectations)
