"""Runs the same jobs here and on a local Ray cluster. test_shards.py starts it, and reads what it prints."""

import os
import signal
import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from model_server import ANSWER, REFUSAL, ModelServer

from tracker import BudgetSpent, Project, run

server = ModelServer()
cases = [{"id": n, "prompt": f"question {n}"} for n in range(60)]
killed = []


def processes(text):
    """Those in this network namespace, which are all ours, whose command line holds `text`."""
    ours = Path("/proc/self/ns/net").readlink()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (folder / "ns/net").readlink() == ours and text in (folder / "cmdline").read_bytes():
                yield int(folder.name)


def behave(call):
    if call.prompt == "question 30" and not killed and (worker := next(processes(b"ray::_Worker"), None)):
        killed.append(worker)
        os.kill(worker, signal.SIGKILL)
    return REFUSAL if call.prompt.endswith("7") else ANSWER


def observations(**settings):
    config = {"target": {"url": server.url}, "suites": [{"name": "s", "cases": cases}], "concurrency": 8}
    return [replace(one, latency=0) for one in run(Project(None, config | settings)).observations]


server.behave = behave
same = observations() == observations(executor="ray", workers=2)
server.calls.clear()
with suppress(BudgetSpent):
    observations(max_calls=7, executor="ray", workers=2)
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, "Ray has taken SIGTERM over"
with socket.socket() as probe:  # Ray always starts the dashboard's process, which must then serve nothing.
    dashboard = probe.connect_ex(("127.0.0.1", 8265)) == 0
print(f"same={same} killed={len(killed)} calls_under_budget={len(server.calls)} dashboard={dashboard}")
