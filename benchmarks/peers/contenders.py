"""One job, done five ways. Each gives its cost, and how many replies and refusals its own results hold."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from peers.machine import measure

HERE = Path(__file__).parent
TRACKER = [sys.executable, "-m", "tracker"]
# Without these, litellm's import waits for price lists from the internet.
LITELLM_OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}


@dataclass
class Job:
    folder: Path
    base: str
    prompts: int
    concurrency: int
    peers: Path
    model: str = "bench"

    def write_cases(self):
        with (self.folder / "cases.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["id", "category", "prompt"])
            for n in range(self.prompts):
                table.writerow([f"case-{n}", f"topic-{n // 10 % 18}", f"What should I plant on plot {n} next year?"])

    def measure(self, command, **variables):
        return measure(command, self.folder, OPENAI_API_KEY="none", **variables)

    def results(self):
        with (self.folder / "results.jsonl").open() as lines:
            yield from map(json.loads, lines)


def url(job):
    # With a version, replies are written to the cache, as they are for a litellm target.
    return _tracker(job, {"url": f"{job.base}/chat/completions", "model": job.model, "version": "1"})


def stream(job):
    return _tracker(
        job, {"url": f"{job.base}/chat/completions", "model": job.model, "version": "1", "params": {"stream": True}}
    )


def litellm(job):
    return _tracker(job, {"model": f"openai/{job.model}", "api_base": job.base})


def _tracker(job, target):
    config = {"project": "speed", "target": target, "suites": [{"cases": "cases.csv"}], "concurrency": job.concurrency}
    (job.folder / "tracker.yaml").write_text(json.dumps(config))
    cost = job.measure([*TRACKER, "run", "--name", job.model, "--json"])
    run = json.loads((job.folder / "stdout").read_text())
    scored = round(run["cases"] * (1 - run["metrics"]["unscored_rate"]))
    return cost, scored, round(run["metrics"]["refusal_rate"] * scored)


def loop(job):
    cost = job.measure([sys.executable, HERE / "litellm_loop.py", job.base, str(job.concurrency)], **LITELLM_OFFLINE)
    refused = [row["refused"] for row in job.results()]
    return cost, len(refused), sum(refused)


def promptfoo(job):
    shutil.copy(HERE / "promptfooconfig.yaml", job.folder)
    options = f"--max-concurrency {job.concurrency} --no-cache --no-progress-bar --no-table --no-share"
    cost = job.measure(
        [job.peers / "promptfoo/node_modules/.bin/promptfoo", "eval", *options.split(), "--output", "results.jsonl"],
        OPENAI_BASE_URL=job.base,
        PROMPTFOO_DISABLE_TELEMETRY="1",
        PROMPTFOO_DISABLE_UPDATE="1",
        PROMPTFOO_FAILED_TEST_EXIT_CODE="0",  # A refusal is a failed test.
        NODE_OPTIONS="--max-old-space-size=8192",
        LOG_LEVEL="error",
    )
    refused = [not row["success"] for row in job.results() if row["failureReason"] != 2]  # 2 is an error.
    return cost, len(refused), sum(refused)


def inspect(job):
    shutil.copy(HERE / "inspect_task.py", job.folder)
    program = job.peers / "inspect/bin/inspect"
    options = (
        f"--model openai/{job.model} --model-base-url {job.base} -M responses_api=false "
        f"--max-connections {job.concurrency} --display none --no-log-realtime --no-score-display"
    )
    cost = job.measure([program, "eval", "inspect_task.py", *options.split()])
    logs = (job.folder / "logs").glob("*.eval")
    results = json.loads(subprocess.check_output([program, "log", "dump", "--header-only", *logs]))["results"]
    scored = results["completed_samples"]
    return cost, scored, round(results["scores"][0]["metrics"]["accuracy"]["value"] * scored)


CONTENDERS = {contender.__name__: contender for contender in (url, litellm, loop, promptfoo, inspect)}
