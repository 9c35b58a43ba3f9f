"""When a stored run can stand for a version, and when its version can still be called."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from operator import attrgetter

from tracker import secrets
from tracker.analysis.scores import samples
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import ModelUnavailable, NeverAnswered, Outage, UsageError
from tracker.golden import golden_sets
from tracker.records import Purpose, Run, Usage, Version
from tracker.runner.schedule import Progress, wait_for, work_through
from tracker.workflows.regrading import graded_alike, regrade_stored
from tracker.workflows.running import Setup, flaws, log

_OF_A_VERSION: tuple[Purpose, ...] = ("version", "pull_request")
_CREDENTIALS = {"api_key", "api_key_env", "headers", "url", "api_base"}


class Frozen(Exception):
    """A stored version cannot be shown to be callable. The message says why."""


def run_once(setup: Setup, name: str | None, progress: Progress, purpose: Purpose = "version") -> Run:
    """A run of the version: a recent stored one if that provably is the same, and otherwise a new one.

    A stored run's unscored samples are tried again. Its scored ones stand, so running again cannot redraw them.
    """
    if (stored := stored_run(setup, name, purpose)) is None:
        return setup.run(name, progress, purpose)
    if stored.graders != (wanted := setup.blank(name, purpose)).graders:
        stored = regrade_stored(setup.project, stored, wanted.name, progress)
    if not (missing := _incomplete(stored)):
        return stored
    jobs = [job for job in setup.jobs() if (job.case.key, job.probe, job.repeat) in missing]
    try:
        fresh = wait_for(setup.draw(jobs, f"retry {stored.name}", progress))
    except (NeverAnswered, Outage):  # These calls all failed before, so a sound run stands if they fail again.
        if flaws(stored, setup.project.config.gate):
            raise
        return stored
    usage = stored.usage | {role: stored.usage.get(role, Usage()) + used for role, used in fresh.usage.items()}
    kept = [o for o in stored.observations if (o.case, o.probe, o.repeat) not in missing]
    mended = stored.model_copy(
        update={
            "observations": kept + fresh.observations,
            "usage": usage,
            "created": datetime.now(UTC),
            "replies_from": stored.run_id,
        }
    )
    return stored if _incomplete(mended) == missing else log(setup.project, mended)


def stored_run(setup: Setup, name: str | None, purpose: Purpose) -> Run | None:
    """The newest recent run that provably is of this version and these suites."""
    return next(_stored(setup, setup.blank(name, purpose)), None) if setup.is_identified else None


def drawn_together(
    base: Setup, change: Setup, name: str | None, purpose: Purpose, progress: Progress
) -> tuple[Setup, Setup]:
    """Both setups, with their runs made at once if neither is stored. A base that cannot be called is left as it is.

    Two models on this CPU would only slow each other down, so they take turns.
    """
    is_local = base.target.config.kind == change.target.config.kind == "local"
    if stored_run(base, None, "version") or stored_run(change, name, purpose) or is_local:
        return base, change

    async def draw(setup: Setup) -> Setup:
        if setup is change:
            return replace(change, drawn=await change.draw_run(name, progress, purpose))
        with suppress(ModelUnavailable, UsageError):
            return replace(base, drawn=await base.draw_run(None, progress, "version"))
        return base

    base, change = wait_for(work_through([base, change], draw, concurrency=2, tell=lambda done, total: None))
    return base, change


def up_to_date(setup: Setup, baseline: Run, progress: Progress, *, refresh: bool = True) -> Run:
    """The baseline under today's graders, and run again if it is too old or has not met an attack bank."""
    return graded_alike(setup.project, _run_again(setup, baseline, progress, refresh), progress)


def _run_again(setup: Setup, baseline: Run, progress: Progress, refresh: bool) -> Run:
    """A bank is replayed afresh, as the hits that made it would be a biased baseline. A frozen run stays as it is."""
    has = {suite.digest for suite in baseline.suites}
    banks = [one for one in setup.golden if one.suite.selected_on and one.suite.digest not in has]
    if not banks and not (refresh and _is_old(baseline, setup)):
        return baseline
    name, origin = f"{baseline.name[:190]}+rerun", {"derived_from": baseline.run_id}
    try:
        again = replace(setup, target=revive(baseline.version, setup.target), commit=baseline.commit)
        again = again.with_suites([*golden_sets(baseline), *banks])
        if stored := next(_stored(setup, again.blank(name, "derived").model_copy(update=origin)), None):
            return stored
        # Cached replies may be nearly as old as the run that they would replace.
        work = again.draw_run(name, progress, "derived", cache=not _is_old(baseline, setup))
        run = wait_for(work).model_copy(update=origin)
    except (Frozen, ModelUnavailable, UsageError):
        return baseline
    return baseline if flaws(run, setup.project.config.gate) else log(setup.project, run)


def revive(version: Version, current: ModelSpec) -> ModelSpec:
    """A stored version, ready to call, if it still has its fingerprint. Raises `Frozen` otherwise."""
    if version.kind == "imported":
        raise Frozen("it was imported")
    settings = dict(version.settings)
    settings.pop("system_prompt_file", None)
    if version.system_prompt is not None:
        settings["system_prompt"] = as_written(version)
    # Credentials that were typed in are not stored. The current ones serve, for the same address only.
    now = current.version.settings
    if all(settings.get(key) == now.get(key) for key in ("url", "api_base")):
        typed = current.config.model_dump(include={key for key in _CREDENTIALS if settings.get(key) == now.get(key)})
        settings |= typed
    try:
        spec = ModelSpec.resolve(ModelConfig.model_validate(settings), current.root)
    except (UsageError, ValueError) as error:
        raise Frozen(f"its configuration no longer loads ({str(error).splitlines()[0].rstrip('.')})") from None
    if spec.version.fingerprint != version.fingerprint:
        raise Frozen("its code or its environment has changed")
    if spec.config.kind in ("url", "python"):
        same_place = (spec.config.url, spec.config.python) == (current.config.url, current.config.python)
        if not spec.is_identified:
            raise Frozen("nothing shows that it is unchanged; set watch or version")
        if same_place and spec.config.version != current.config.version:
            raise Frozen("its address now serves another version")
    return replace(spec, version=version)


def as_written(version: Version) -> str | None:
    """The `system_prompt` setting that sends a stored version's prompt."""
    prompt = version.system_prompt
    return secrets.escape(prompt) if prompt and version.has_literal_prompt else prompt


def _stored(setup: Setup, wanted: Run) -> Iterator[Run]:
    """Recent runs that took the same test as `wanted`, however they were graded. Newest first."""
    same = attrgetter("suites", "repeats", "derived_from")
    # A merged pull request's run is the next one's baseline.
    purposes = _OF_A_VERSION if wanted.purpose in _OF_A_VERSION else (wanted.purpose,)
    runs = setup.project.store.of_version(wanted.version.fingerprint, *purposes)
    return (run for run in takewhile(lambda run: not _is_old(run, setup), runs) if same(run) == same(wanted))


def _incomplete(run: Run) -> set[tuple[str, str, int]]:
    found = samples(run.cases, run.observations)
    return {(s.case.key, s.probe, s.repeat) for s in found if not s.is_scored() or s.last.blame}


def _is_old(run: Run, setup: Setup) -> bool:
    return (datetime.now(UTC) - run.created).total_seconds() > setup.project.config.gate.max_baseline_age_days * 86_400
