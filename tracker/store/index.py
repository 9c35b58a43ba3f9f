"""What MLflow shows of a run: parameters, tags and metrics, in the forms that it accepts."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from tracker.records import RunHeader, digest
from tracker.words import flattened

FORMAT_TAG = "tracker.format"
PROVISIONAL_TAG = "tracker.provisional_id"
FINGERPRINT_TAG = "tracker.fingerprint"
"""The part of it that is known before any call."""
COMPARED_WITH_TAG = "tracker.compared_with"
PURPOSE_TAG = "tracker.purpose"
COMMIT_TAG = "mlflow.source.git.commit"
DIRTY_TAG = "mlflow.source.git.dirty"
VERDICT_TAG = "tracker.verdict"
SIDE_TAG = "tracker.side_comparison"
"""Names the run that the verdict is against, if that was not the baseline."""
PROMOTED_TAG = "tracker.promoted"
MAIN_LINE_TAG = "tracker.main_line"
DRAWN_TAG = "tracker.drawn"
"""Set while the run's description and traces are up to date."""
SAMPLE_TAG = "tracker.sample"
"""On the traces that the tracker writes."""
PROVISIONAL_ID = "pending-[0-9a-f]{32}"
IS_OURS = f"tags.`{FORMAT_TAG}` != ''"
IS_COMPARED = f"tags.`{VERDICT_TAG}` != ''"
CURVE = "psr_by_turn"
REPORT = "report.html"

_LONGEST_KEY = 230
_LONGEST_VALUE = 6_000


def safe_key(key: str) -> str:
    """MLflow rejects a whole batch over one key such as `refusal_rate/Q&A`. The digest keeps altered keys apart."""
    parts = [re.sub(r"[^\w .-]|^\.+|\s+$", "_", part) or "_" for part in key.split("/")]
    safe = "/".join(parts)[:_LONGEST_KEY]
    return key if safe == key else f"{safe}_{digest(key)[:6]}"


def metrics(points: Iterable[tuple[str, float, int]], at: int | None = None, model: str | None = None) -> list[Any]:
    """Each point is a safe key, a value and a step. `at` is in milliseconds, and by default now."""
    from mlflow.entities import Metric

    at = at or int(time.time() * 1000)
    return [Metric(key, value, at, step, model) for key, value, step in points]


def model_id(run: Any) -> str | None:
    """The logged model of one of MLflow's runs."""
    return next((one.model_id for one in run.inputs.model_inputs or ()), None)


def is_complete(run: Any) -> bool:
    """Whether all of one of MLflow's runs is stored. Once it has a verdict, its status shows that instead."""
    return bool(run.info.status == "FINISHED" or (run.info.status != "RUNNING" and VERDICT_TAG in run.data.tags))


def is_main_line(tags: Mapping[str, str]) -> bool:
    return tags[PURPOSE_TAG] == "version" or PROMOTED_TAG in tags


def params(run: RunHeader) -> dict[str, str]:
    read = run.version.registered_prompt
    tree = {
        **run.version.settings,
        "model": run.version.model,
        "system_prompt": run.version.system_prompt,
        "registered_prompt": read and read.uri,
        "fingerprint": run.version.fingerprint,
        "git_commit": run.commit and run.commit.sha,
        "repeats": run.repeats,
        "grader": run.graders,
        "suite": {s.name: s.model_dump(include={"digest", "size", "attack"}) for s in run.suites},
    }
    return {safe_key(key): value[:_LONGEST_VALUE] for key, value in flattened(tree)}


def tags(run: RunHeader) -> dict[str, str]:
    found = {FORMAT_TAG: str(run.format), FINGERPRINT_TAG: run.version.declared, PURPOSE_TAG: run.purpose}
    found |= {MAIN_LINE_TAG: "true"} if is_main_line(found) else {}
    if run.commit:
        found |= {COMMIT_TAG: run.commit.sha, DIRTY_TAG: str(run.commit.dirty).lower()}
        found |= {"mlflow.source.git.branch": run.commit.branch} if run.commit.branch else {}
    return found
