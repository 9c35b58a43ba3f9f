"""Splits a run over several machines, and joins the parts into the run that one would have made."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path

from tracker.config import ModelSpec
from tracker.errors import TrackerError, UsageError
from tracker.git import local_changes
from tracker.golden import golden_sets
from tracker.models import Budget
from tracker.records import Observation, Role, Run, Usage, digest
from tracker.records.shards import SHARD_FORMAT, Shard
from tracker.runner.evaluation import plan_jobs
from tracker.runner.schedule import Progress, silent, wait_for
from tracker.workflows.project import Project
from tracker.workflows.running import Setup, checked_name, flaws, log

Folder = str | PathLike[str]

_MARK = "shard.json"
_ALIKE = {"project": "projects", "suites": "suites", "graders": "graders", "repeats": "repeats"}


def run_shard(
    project: Project, shard: str, *, out: Folder = "shards", name: str | None = None, progress: Progress = silent
) -> Path:
    """Evaluate part `I/N` of the run into a folder under `out`. It takes its share of each rate and budget."""
    from tracker.store import layout

    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", shard.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError("--shard takes I/N, with I from 1 to N: for one, 2/4.")
    part, config = (
        Shard(number=int(found[1]), count=int(found[2]), changes=digest(local_changes(project.root))),
        project.config,
    )
    project.calls = replace(project.calls, budget=_budget(config.max_calls, config.max_cost, part))
    folder = Path(out, f"shard-{part.number}-of-{part.count}")
    (folder / _MARK).unlink(missing_ok=True)  # Written last, so that only a whole shard is ever merged.
    setup = _slowed(Setup.of(project), part.count)
    run = setup.blank(name)
    with project.resumable("run"):
        done = wait_for(setup.draw(setup.jobs()[part.number - 1 :: part.count], f"{run.name} {part}", progress))
        layout.write_run(run := done.into(run), folder)
        (folder / _MARK).write_text(part.model_dump_json(), encoding="utf-8")
    for flaw in flaws(run, config.gate):  # The limits hold for the whole run, so only `merge` can fail on them.
        logging.getLogger("tracker").warning("Warning: in shard %s alone: %s", part, flaw)
    return folder


def merge(project: Project, folders: Sequence[Folder] = ("shards",), *, name: str | None = None) -> Run:
    """Log the shards found under `folders` as one run. All of them must be there."""
    marks = sorted({mark.resolve() for folder in folders for mark in Path(folder).rglob(_MARK)})
    if not marks:
        raise UsageError(
            f"There is no shard under {', '.join(map(str, folders))}. `tracker run --shard I/N` makes one."
        )
    shards = [_read_mark(mark) for mark in marks]
    _require_all(shards)
    first = _read_run(marks[0].parent)
    sampled: dict[tuple[str, str, int], list[Observation]] = defaultdict(list)
    usage: dict[Role, Usage] = {}
    for mark, shard in zip(marks, shards, strict=True):
        run = first if mark == marks[0] else _read_run(mark.parent)
        _require_alike(first, run, f"Shards {shards[0]} and {shard}")
        for observation in run.observations:
            sampled[observation.case, observation.probe, observation.repeat].append(observation)
        usage |= {role: usage.get(role, Usage()) + used for role, used in run.usage.items()}
    planned = [(job.case.key, job.probe, job.repeat) for job in plan_jobs(golden_sets(first), range(first.repeats))]
    if sampled.keys() != set(planned):
        raise TrackerError(f"The shards hold {len(sampled):,} samples of {len(planned):,}. Run them again.")
    if first.project != project.config.project:
        raise UsageError(f"These shards belong to the project {first.project}. Name its configuration with --config.")
    observations = [observation for sample in planned for observation in sampled[sample]]
    whole = {"name": checked_name(name or first.name), "observations": observations, "usage": usage}
    return log(project, first.model_copy(update=whole))


def _budget(max_calls: int | None, max_cost: float | None, part: Shard) -> Budget:
    calls = None if max_calls is None else len(range(part.number - 1, max_calls, part.count))
    return Budget(calls, None if max_cost is None else max_cost / part.count)


def _slowed(setup: Setup, count: int) -> Setup:
    def slowed(spec: ModelSpec) -> ModelSpec:
        rates = spec.config.model_dump(include={"requests_per_minute", "tokens_per_minute"}, exclude_none=True)
        return replace(spec, config=spec.config.model_copy(update={key: rate / count for key, rate in rates.items()}))

    harness, judge = setup.harness, setup.harness.graders.judge
    graders = replace(harness.graders, judge=slowed(judge) if judge else None)
    harness = replace(harness, graders=graders, attacker=slowed(harness.attacker) if harness.attacker else None)
    return replace(setup, target=slowed(setup.target), harness=harness)


def _read_mark(mark: Path) -> Shard:
    try:
        shard = Shard(**json.loads(mark.read_bytes()))
    except (ValueError, TypeError):
        raise UsageError(f"{mark} is damaged. Run that shard again.") from None
    if shard.format > SHARD_FORMAT:
        raise UsageError(f"{mark} was written by a newer tracker. Upgrade to merge it.")
    return shard


def _read_run(folder: Path) -> Run:
    from tracker.store import layout

    with suppress(OSError, ValueError, KeyError):
        run = layout.read_run(folder)
        if {observation.case for observation in run.observations} <= {case.key for case in run.cases}:
            return run
    raise UsageError(f"{folder} is damaged. Run that shard again.")


def _require_all(shards: Sequence[Shard]) -> None:
    if len(counts := {shard.count for shard in shards}) > 1:
        raise TrackerError(
            f"These shards come from splits into {' and '.join(map(str, sorted(counts)))}. Keep one split."
        )
    if len({shard.changes for shard in shards}) > 1:
        raise TrackerError("These shards were made with different uncommitted changes. Run them again.")
    numbers = [shard.number for shard in shards]
    for number in range(1, shards[0].count + 1):
        if numbers.count(number) != 1:
            problem = "is there twice. Keep one" if number in numbers else "is missing. Run it, and merge again"
            raise TrackerError(f"Shard {number}/{shards[0].count} {problem}.")


def _require_alike(first: Run, other: Run, which: str) -> None:
    differences = [what for field, what in _ALIKE.items() if getattr(first, field) != getattr(other, field)]
    differences += ["versions"] * (first.version.fingerprint != other.version.fingerprint)
    differences += ["commits"] * (len({run.commit and run.commit.sha for run in (first, other)}) > 1)
    differences += ["days"] * (abs(first.created - other.created) > timedelta(days=1))
    if differences:
        raise TrackerError(f"{which} are of different {' and '.join(differences)}, so they are no parts of one run.")
