"""Makes a run of a version, or completes a stored one, and stores it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice, takewhile
from operator import attrgetter

from tracker.analysis.validity import run_problems
from tracker.config import Config
from tracker.errors import NeverAnswered, Outage, StoreError
from tracker.metrics import samples
from tracker.records import Purpose, Run, Usage
from tracker.runner.evaluation import Evaluation
from tracker.runner.regrading import regraded
from tracker.runner.saving import save_run
from tracker.runner.schedule import Progress, wait_for
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store

_OF_A_VERSION: tuple[Purpose, ...] = ("version", "pull_request")
"""A merged pull request's run is the next one's baseline."""
_MAX_RUNS_A_COMMAND = 6
"""An ablation makes this many of one version."""


@dataclass(frozen=True)
class RunRequest:
    """A run that is wanted, and what there is of it so far."""

    setup: Setup
    wanted: Run
    """It has no observations."""
    stored: Run | None = None
    """A recent run that provably is of this version and these suites."""
    drawn: Run | None = None
    """A new run that is not stored yet."""
    cache: bool = True
    fresh_pass: str | None = None
    """Names a pass of the monitor, which insists on a grade for every sample."""

    @classmethod
    def new(cls, setup: Setup, name: str | None = None, purpose: Purpose = "version") -> "RunRequest":
        return cls(setup, setup.empty_run(name, purpose))

    def reusing(self, store: Store) -> "RunRequest":
        """With the newest stored run that can stand for it."""
        return replace(self, stored=next(self.stored_runs(store), None)) if self.setup.is_identified else self

    def stored_runs(self, store: Store) -> Iterator[Run]:
        """Recent runs of its version that took the same test, however they were graded. Newest first."""
        wanted, test = self.wanted, attrgetter("suites", "repeats", "derived_from")
        purposes = _OF_A_VERSION if wanted.purpose in _OF_A_VERSION else (wanted.purpose,)
        runs = store.runs.of_version(wanted.version.fingerprint, *purposes)
        recent = takewhile(lambda run: not is_old(run, self.setup.config), runs)
        return (run for run in recent if test(run) == test(wanted) and _probes(run) == _probes(wanted))

    async def draw(self, session: Session) -> Run:
        """Call the target, and store nothing."""
        run, setup, is_pass = self.wanted, self.setup, self.fresh_pass is not None
        # A policy that accepts many unscored samples expects them.
        stops_early = not is_pass and setup.config.gate.max_unscored < 0.2
        evaluation = Evaluation(setup, session, run.name, self.fresh_pass or run.purpose, cache=self.cache)
        observations, usage = await evaluation.run(setup.jobs(), insists=is_pass, stops_early=stops_early)
        return run.model_copy(update={"observations": observations, "usage": usage})


def run(config: Config, store: Store, name: str | None, progress: Progress, *, reuse: bool = False) -> Run:
    """A run of the configured version. If it is no basis for a verdict, the command has not finished."""
    with Session(config, "promote" if reuse else "run", progress) as session:
        request = RunRequest.new(Setup.of(config, store), name)
        request = request.reusing(store) if reuse else request
        store.check_writable()
        made = complete(request, store, session)
        if run_problems(made, config.gate):
            session.leave_unfinished()
        return made


def complete(request: RunRequest, store: Store, session: Session) -> Run:
    """The requested run, stored.

    Of a stored run, the unscored samples are tried again. Its scored ones stand, so running again cannot redraw them.
    """
    setup, stored = request.setup, request.stored
    if stored is None:
        made = request.drawn or wait_for(request.draw(session))
        return _saved_before(made, store) or save_run(made, setup.config, store)
    if stored.graders != request.wanted.graders:
        stored = save_run(regraded(stored, setup.grading, session, request.wanted.name), setup.config, store)
    if not (missing := _incomplete(stored)):
        return stored
    try:
        retry = Evaluation(setup, session, f"retry {stored.name}")
        fresh, usage = wait_for(retry.run([job for job in setup.jobs() if job.key in missing]))
    except (NeverAnswered, Outage):  # These calls all failed before, so a usable run stands if they fail again.
        if run_problems(stored, setup.config.gate):
            raise
        return stored
    mended = stored.model_copy(
        update={
            "observations": [one for one in stored.observations if one.key not in missing] + fresh,
            "usage": stored.usage | {role: stored.usage.get(role, Usage()) + used for role, used in usage.items()},
            "created": datetime.now(UTC),
            "replies_from": stored.run_id,
        }
    )
    return stored if _incomplete(mended) == missing else save_run(mended, setup.config, store)


def is_old(run: Run, config: Config) -> bool:
    return (datetime.now(UTC) - run.created).total_seconds() > config.gate.max_baseline_age_days * 86_400


def _probes(run: Run) -> set[str]:
    return {probe for metric in run.declared for probe in metric.probes}


def _incomplete(run: Run) -> set[tuple[str, str, int]]:
    return {sample.key for sample in samples(run) if not sample.is_scored or sample.last.blame}


def _saved_before(run: Run, store: Store) -> Run | None:
    """A command that stopped after it had stored this run plays all of its replies back, latencies included."""
    if (used := run.usage.get("target")) and 0 < used.resumed == used.calls:
        same = attrgetter("name", "suites", "graders", "observations")
        with suppress(StoreError):
            recent = islice(store.runs.of_version(run.version.fingerprint, run.purpose), _MAX_RUNS_A_COMMAND)
            return store.unless_down(lambda: next((one for one in recent if same(one) == same(run)), None), None)
    return None
