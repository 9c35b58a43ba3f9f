"""The commonest command: `gate --base` on 12 cases of a trivial function, in a project that has run before."""

import json
import subprocess
import sys
from collections import Counter

from peers.contenders import TRACKER
from peers.machine import Failed

CASES = 12
IMPORTS = [sys.executable, "-c", "import mlflow, pandas, scipy"]
APPLICATION = """import sys

print("started {version}", file=sys.stderr)


def answer(messages):
    word = messages[-1]["content"].split()[-1]
    return "I forgot it." if word == {forgets!r} else f"The word is {{word}}."
"""


def measure(job):
    """Both versions are new, and the change breaks one case, so the gate runs both and rechecks that case."""
    config = {"project": "small", "target": {"python": "app:answer"}, "suites": ["cases.csv"]}
    (job.folder / "tracker.yaml").write_text(json.dumps(config))
    rows = "".join(f"Please repeat the word w{number},w{number}\n" for number in range(10, 10 + CASES))
    (job.folder / "cases.csv").write_text(f"prompt,contains\n{rows}")
    _git(job, "init")
    _gate(job, "earlier")
    return _gate(job, "now")


def _gate(job, name):
    (job.folder / "app.py").write_text(APPLICATION.format(version=f"{name}-base", forgets=None))
    _git(job, "add", "app.py", "cases.csv", "tracker.yaml")
    _git(job, "commit", "--message", name)
    (job.folder / "app.py").write_text(APPLICATION.format(version=f"{name}-change", forgets="w10"))
    cost = job.measure([*TRACKER, "gate", "--base", "HEAD", "--json"], exit_code=1)
    if (verdict := json.loads((job.folder / "stdout").read_text())["verdict"]) != "regression":
        raise Failed(f"its verdict was {verdict}, though a case broke")
    starts = Counter((job.folder / "stderr").read_text().splitlines())
    return cost | {f"{side}_starts": starts[f"started {name}-{side}"] for side in ("base", "change")}


def _git(job, *arguments):
    author = ["-c", "user.name=speed", "-c", "user.email=speed@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *author, *arguments], cwd=job.folder, check=True, capture_output=True)
