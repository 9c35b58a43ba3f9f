"""The tracker beside a bare litellm loop, promptfoo and Inspect: whole processes, on one loopback server.

    python benchmarks/speed.py [--prompts 10000] [--concurrency 64] [--latency 0.2] [--only NAME,...] [--tries 1]

benchmarks/README.md gives the method and the peers' settings.
"""

import argparse
import compileall
import json
import math
import operator
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from http.client import HTTPConnection
from pathlib import Path

from peers import install, machine, small_gate
from peers.contenders import CONTENDERS, HERE, TRACKER, Job, stream, url
from peers.machine import Failed

import tracker

PARTS = [*CONTENDERS, "second", "stream", "gate", "help", "compare", "scale"]
FULL_SIZE = {"prompts": 10_000, "concurrency": 64, "latency": 0.2}
BOUNDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
TARGETS = [  # What is measured, of which part, divided by which other part's.
    ("above_floor_s", "url", "promptfoo", "at most", 0.1),
    ("wall_s", "stream", "floor", "at most", 1.5),
    ("cpu_s", "url", "promptfoo", "at most", 0.25),
    ("wall_s", "inspect", "url", "at least", 3),
    ("peak_mb", "url", None, "under", 600),
    ("cpu_s", "gate", "imports", "at most", 2),
    ("base_starts", "gate", None, "at most", 1),
    ("change_starts", "gate", None, "at most", 1),
    ("wall_s", "litellm", "loop", "at most", 1.15),
    ("wall_s", "help", None, "under", 0.5),
    ("wall_s", "compare", None, "under", 6),
    ("cpu_s", "scale-10x", "scale-1x", "at most", 11),
    ("peak_mb", "scale-10x", None, "under", 1500),
]


class Bench:
    def __init__(self, options, scratch, port):
        self.options, self.scratch, self.port = options, scratch, port

    def run(self, part):
        """One try of the part: its results, by name."""
        prompts = self.options.prompts
        if part == "help":
            yield part, median([self.job(0).measure([*TRACKER, "--help"]) for _ in range(3)])
        elif part == "gate":
            yield part, small_gate.measure(self.job(0))
            yield "imports", self.job(0).measure(small_gate.IMPORTS, MLFLOW_DISABLE_TELEMETRY="true")
        elif part == "second":
            self.contend(url, job := self.job(prompts), latency=0)
            job.model = "other"  # So that no reply is in the cache.
            yield part, self.contend(url, job, self.options.latency)
        elif part == "compare":
            yield part, self.compare(self.job(min(prompts, 450)))
        elif part == "scale":
            for times in (1, 10):
                yield f"scale-{times}x", self.contend(url, self.job(prompts * times), latency=0)
        else:
            contender = stream if part == "stream" else CONTENDERS[part]
            yield part, self.contend(contender, self.job(prompts), self.options.latency)

    def job(self, prompts):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        job = Job(folder, f"http://127.0.0.1:{self.port}/v1", prompts, self.options.concurrency, self.options.peers)
        job.write_cases()
        return job

    def contend(self, contender, job, latency):
        self.reset(latency)
        try:
            cost, scored, refusals = contender(job)
        except (OSError, LookupError, ValueError, subprocess.CalledProcessError) as error:
            raise Failed(f"it left no results that can be read: {error!r}") from error
        tally = self.reset(0)
        if tally["asked"] != job.prompts:
            raise Failed(f"the server answered {tally['asked']} of {job.prompts} prompts")
        if tally["most_in_flight"] > job.concurrency:
            raise Failed(f"it had {tally['most_in_flight']} calls in flight, and {job.concurrency} are allowed")
        if (scored, refusals) != (job.prompts, tally["refusals"]):
            raise Failed(f"it scored {scored} of {job.prompts} replies, and {refusals} of {tally['refusals']} refusals")
        return cost | {
            "above_floor_s": cost["wall_s"] - math.ceil(job.prompts / job.concurrency) * latency,
            "calls": tally["calls"],
            "most_in_flight": tally["most_in_flight"],
            "before_first_call_s": tally["first"] - cost["started"],
            "after_last_call_s": cost["started"] + cost["wall_s"] - tally["last"],
        }

    def compare(self, job):
        for job.model in ("bench", "other"):
            self.contend(url, job, latency=0)
        # A comparison is stored and reused, so each try starts from the store as the two runs left it.
        saved = shutil.copytree(job.folder, f"{job.folder}-saved")
        costs = []
        for _ in range(3):
            costs.append(job.measure([*TRACKER, "compare", "bench", "other"]))
            shutil.rmtree(job.folder)
            shutil.copytree(saved, job.folder)
        return median(costs)

    def reset(self, latency):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", f"/reset?latency={latency}")
        return json.load(connection.getresponse())


def median(costs):
    return sorted(costs, key=operator.itemgetter("wall_s"))[len(costs) // 2]


def describe(cost):
    text = "{wall_s:7.2f} s wall {cpu_s:7.2f} s CPU {peak_mb:5.0f} MB"
    if "calls" in cost:
        text += "   {calls} calls, up to {most_in_flight} at once;"
        text += " {before_first_call_s:.1f} s before the first, {after_last_call_s:.1f} s after the last"
    if "base_starts" in cost:
        text += "   starts: {base_starts} of the base, {change_starts} of the change"
    return text.format(**cost)


def against_targets(results, full_size):
    for figure, part, other, bound, target in TARGETS:
        divisor = results.get(other, {}).get(figure) if other else 1
        if part in results and divisor:
            value = results[part][figure] / divisor
            name = f"{figure}: {part} / {other}" if other else f"{figure}: {part}"
            met = BOUNDS[bound](value, target) if full_size or part in ("help", "gate") else None
            yield {"name": name, "value": value, "target": f"{bound} {target}", "met": met}


def read_options():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llm-regression-tracker", "peers")
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in FULL_SIZE.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help="default: %(default)s")
    parser.add_argument("--only", default=",".join(CONTENDERS), metavar="NAME,...", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--tries", type=int, default=1, help="take the median of this many; default: %(default)s")
    parser.add_argument("--peers", type=Path, default=cache, metavar="DIR", help="where the peers are installed")
    parser.add_argument("--node", default="node", metavar="FILE", help="the node program, for promptfoo")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    options.only, options.peers = options.only.split(","), options.peers.absolute()
    if unknown := set(options.only).difference(PARTS):
        parser.error(f"unknown part {min(unknown)!r}. Choose from: {', '.join(PARTS)}")
    if min(options.prompts, options.concurrency, options.tries) < 1 or not 0 <= options.latency < math.inf:
        parser.error("--prompts, --concurrency and --tries should be 1 or more, and --latency 0 or more")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def prepare(options):
    """Do what needs the network, then leave it behind."""
    isolate = machine.can_isolate()
    if "promptfoo" in options.only:
        if not isolate:
            sys.exit(
                "promptfoo posts an event even with telemetry off, so it runs only in a network namespace, and "
                f"`{' '.join(machine.UNSHARE)}` cannot make one here. Allow that, or leave promptfoo out with --only."
            )
        install.use_node(options.node)
    for name in install.VERSIONS:
        if name in options.only:
            install.install(name, options.peers)
    compileall.compile_dir(Path(tracker.__file__).parent, quiet=1)  # As installing it would.
    if isolate:
        machine.restart_isolated()
    print("There is no network namespace, so the contenders can reach the network.", flush=True)


def main():
    options = read_options()
    if machine.is_isolated():
        machine.start_loopback()
    else:
        prepare(options)
    size = {name: getattr(options, name) for name in FULL_SIZE}
    floor = math.ceil(options.prompts / options.concurrency) * options.latency
    setting = size | {"floor_s": floor, "cores": len(os.sched_getaffinity(0)), "load": os.getloadavg()[0]}
    print(", ".join(f"{name} {value:g}" for name, value in setting.items()), flush=True)
    tries, failures = defaultdict(list), {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([sys.executable, HERE / "server.py"], stdout=subprocess.PIPE) as server,
    ):
        try:
            bench = Bench(options, scratch, int(server.stdout.readline()))
            for part in options.only * options.tries:  # In turns, so that a slow spell falls on all alike.
                try:
                    for name, cost in bench.run(part):
                        tries[name].append({figure: value for figure, value in cost.items() if figure != "started"})
                        print(f"{name:10}{describe(cost)}", flush=True)
                except Failed as failure:
                    failures[part] = str(failure)
                    print(f"{part:10}FAILED: {failure}", flush=True)
        finally:
            server.kill()
    results = {name: median(costs) | {"tries_wall_s": [c["wall_s"] for c in costs]} for name, costs in tries.items()}
    targets = list(against_targets(results | {"floor": {"wall_s": floor}}, size == FULL_SIZE))
    print()
    for target in targets:
        outcome = {True: "met", False: "MISSED", None: "(at the default size only)"}[target["met"]]
        print("{name:32}{value:8.2f}   {target:14}".format(**target) + outcome)
    if options.json:
        report = setting | {"peers": install.VERSIONS, "results": results, "failures": failures, "targets": targets}
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
