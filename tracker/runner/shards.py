"""Splits a run over several machines, and joins the parts into the run that one would have made."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from tracker.analysis.verdict.validity import run_problems
from tracker.config import Config, ModelSpec
from tracker.datasets import golden_sets
from tracker.errors import TrackerError, UsageError
from tracker.git import local_changes
from tracker.models import Budget
from tracker.probes import plan_jobs
from tracker.progress import Progress
from tracker.records import Observation, Role, Run, Usage, Version, digest
from tracker.records.commands.shards import SHARD_FORMAT, Shard
from tracker.records.runs import UNSTEADY
from tracker.runner.executor import execute
from tracker.runner.footprints.checking import with_footprint
from tracker.runner.footprints.recording import merged
from tracker.runner.plan import Asking, plan_new
from tracker.runner.saving import save_run
from tracker.runner.session import Session
from tracker.runner.setup import Setup, checked_name
from tracker.store import Store, layout

_MARK = "shard.json"
_ALIKE = {"project": "projects", "suites": "suites", "graders": "graders", "repeats": "repeats"}


def run_shard(config: Config, store: Store, shard: str, out: Path, name: str | None, progress: Progress) -> Path:
    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", shard.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError("--shard takes I/N, with I from 1 to N: for one, 2/4.")
    part = Shard(number=int(found[1]), count=int(found[2]), changes=digest(local_changes(config.root)))
    folder = out / f"shard-{part.number}-of-{part.count}"
    (folder / _MARK).unlink(missing_ok=True)  # Written last, so that only a whole shard is ever merged.
    setup = _share_rates(Setup.of(config, store), part.count)
    run, jobs = setup.empty_run(name), setup.jobs()[part.number - 1 :: part.count]
    with Session(config, "run", progress, _budget(config, part)) as session:
        run = execute(plan_new(run, Asking(setup, jobs, f"{run.name} {part}")), session)
        layout.write_run(run, folder)
        (folder / _MARK).write_text(part.model_dump_json(), encoding="utf-8")
    for problem in run_problems(run, config.gate):  # The limits hold for the whole run, so only `merge` can fail.
        logging.getLogger("tracker").warning("Warning: in shard %s alone: %s", part, problem)
    return folder


def merge(config: Config, store: Store, folders: Sequence[Path], name: str | None) -> Run:
    marks = sorted({mark.resolve() for folder in folders for mark in folder.rglob(_MARK)})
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
        first = _with_reads_of(first, run)
        for observation in run.observations:
            sampled[observation.key].append(observation)
        usage |= {role: usage.get(role, Usage()) + used for role, used in run.usage.items()}
    planned = [job.key for job in plan_jobs(golden_sets(first), range(first.repeats))]
    if sampled.keys() != set(planned):
        raise TrackerError(f"The shards hold {len(sampled):,} samples of {len(planned):,}. Run them again.")
    if first.project != config.project:
        raise UsageError(f"These shards belong to the project {first.project}. Name its configuration with --config.")
    observations = [observation for sample in planned for observation in sampled[sample]]
    whole = {"name": checked_name(name or first.name), "observations": observations, "usage": usage}
    return save_run(first.model_copy(update=whole), config, store)


def _budget(config: Config, part: Shard) -> Budget:
    calls = config.max_calls and len(range(part.number - 1, config.max_calls, part.count))
    return Budget(calls, config.max_cost and config.max_cost / part.count)


def _share_rates(setup: Setup, count: int) -> Setup:
    def slowed(spec: ModelSpec) -> ModelSpec:
        rates = spec.config.model_dump(include={"requests_per_minute", "tokens_per_minute"}, exclude_none=True)
        return replace(spec, config=spec.config.model_copy(update={key: rate / count for key, rate in rates.items()}))

    judge, attacker = (spec and slowed(spec) for spec in (setup.grading.judge_spec, setup.attacker))
    return replace(
        setup, target=slowed(setup.target), grading=replace(setup.grading, judge_spec=judge), attacker=attacker
    )


def _read_mark(mark: Path) -> Shard:
    try:
        shard = Shard(**json.loads(mark.read_bytes()))
    except (ValueError, TypeError):
        raise UsageError(f"{mark} is damaged. Run that shard again.") from None
    if shard.format > SHARD_FORMAT:
        raise UsageError(f"{mark} was written by a newer tracker. Upgrade to merge it.")
    return shard


def _read_run(folder: Path) -> Run:
    with suppress(OSError, ValueError, KeyError):
        return layout.read_run(folder)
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


def _is_one_version(first: Version, other: Version) -> bool:
    """Each shard of a Python target reads what its own cases need. They must agree wherever they meet."""
    if first.kind != "python" or not (first.footprint and other.footprint):
        return first.fingerprint == other.fingerprint
    both = merged(first.footprint, other.footprint)
    states = (*both.files.values(), *both.libraries.values(), *both.variables.values())
    return first.declared == other.declared and UNSTEADY not in states


def _with_reads_of(run: Run, other: Run) -> Run:
    if not (run.version.footprint and other.version.footprint):
        return run
    footprint = merged(run.version.footprint, other.version.footprint)
    return run.model_copy(update={"version": with_footprint(run.version, footprint)})


def _require_alike(first: Run, other: Run, which: str) -> None:
    differences = [what for field, what in _ALIKE.items() if getattr(first, field) != getattr(other, field)]
    if not _is_one_version(first.version, other.version):
        differences.append("versions")
    if len({run.commit and run.commit.sha for run in (first, other)}) > 1:
        differences.append("commits")
    if abs(first.created - other.created) > timedelta(days=1):
        differences.append("days")
    if differences:
        raise TrackerError(f"{which} are of different {' and '.join(differences)}, so they are no parts of one run.")
