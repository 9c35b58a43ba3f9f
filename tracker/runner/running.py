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
from tracker.probes import plan_jobs
from tracker.records import QUESTIONS, Purpose, Run
from tracker.runner.edits import earlier_forms
from tracker.runner.evaluation import Evaluation
from tracker.runner.regrading import regraded
from tracker.runner.saving import save_run
from tracker.runner.schedule import Progress, run_sync
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store

_OF_A_VERSION: tuple[Purpose, ...] = ("version", "pull_request")
"""A merged pull request's run is the next one's baseline."""
_OF_ITS_REPLIES = ("observations", "usage", "created", "replies_from")
_MAX_RUNS_A_COMMAND = 6
"""An ablation makes this many of one version."""


@dataclass(frozen=True)
class RunRequest:
    """A run that is wanted, and what there is of it so far."""

    setup: Setup
    wanted: Run
    """It has no observations."""
    stored: Run | None = None
    """A recent run that provably is of this version, on these suites or on some of their cases."""
    unsaved: Run | None = None
    """A new run that is not stored yet."""
    cache: bool = True
    monitor_pass: str | None = None
    """Names a pass of the monitor, which insists on a grade for every sample."""

    @classmethod
    def new(cls, setup: Setup, name: str | None = None, purpose: Purpose = "version") -> "RunRequest":
        return cls(setup, setup.empty_run(name, purpose))

    def reusing(self, store: Store, made: Run | None = None) -> "RunRequest":
        """With the newest stored run that took the same test, or else with one that has replies to some of its cases.

        `made` is a run of this version that the command has just used.
        """
        partial = made if made and self._has_replies_in(made) else None
        for run in self._recent(store, *_OF_A_VERSION) if self.setup.is_identified else ():
            if self._is_the_same_test(run):
                return replace(self, stored=run)
            partial = partial or (run if self._has_replies_in(run) else None)
        return replace(self, stored=partial)

    def stored_runs(self, store: Store) -> Iterator[Run]:
        """Recent runs of its version that took the same test, however they were graded. Newest first."""
        return filter(self._is_the_same_test, self._recent(store))

    def _recent(self, store: Store, *also: Purpose) -> Iterator[Run]:
        purposes = _OF_A_VERSION if self.wanted.purpose in _OF_A_VERSION else (self.wanted.purpose, *also)
        runs = store.runs.of_version(self.wanted.version.fingerprint, *purposes)
        recent = takewhile(lambda run: not is_old(run, self.setup.config), runs)
        # A run that was made before its model had a price would leave the cost unknown for ever.
        return (run for run in recent if not self.setup.target.config.price or "price" in run.version.settings)

    def _is_the_same_test(self, run: Run) -> bool:
        test = attrgetter("suites", "repeats", "derived_from")
        return test(run) == test(self.wanted) and _probes(run) == _probes(self.wanted)

    def _has_replies_in(self, run: Run) -> bool:
        attacks = {suite.name: (suite.attack, suite.attacker) for suite in run.suites}
        forms = earlier_forms(self.wanted.cases, run.cases)
        theirs = {(c.suite, forms[c.key].suite) for c in self.wanted.cases if c.key in forms and c.can_be_attacked}
        ours = {suite.name: (suite.attack, suite.attacker) for suite in self.wanted.suites}
        is_alike = (run.repeats, run.derived_from, _probes(run)) == (self.wanted.repeats, None, _probes(self.wanted))
        return is_alike and bool(forms) and all(ours[new] == attacks[old] for new, old in theirs)

    async def evaluate(self, session: Session) -> Run:
        """Call the target, and store nothing."""
        run, setup, is_pass = self.wanted, self.setup, self.monitor_pass is not None
        # A policy that accepts many unscored samples expects them.
        stops_early = not is_pass and setup.config.gate.max_unscored < 0.2
        evaluation = Evaluation(setup, session, run.name, self.monitor_pass or run.purpose, cache=self.cache)
        observations, usage = await evaluation.run(setup.jobs(), retry_all=is_pass, stops_early=stops_early)
        return run.model_copy(update={"observations": observations, "usage": usage})


def run(config: Config, store: Store, name: str | None, progress: Progress, *, reuse: bool = False) -> Run:
    """A run of the configured version. If it is no basis for a verdict, the command has not finished."""
    with Session(config, "promote" if reuse else "run", progress) as session:
        request = RunRequest.new(Setup.of(config, store), name)
        request = request.reusing(store) if reuse else request
        store.check_writable()
        made = ensure_run(request, store, session)
        if run_problems(made, config.gate):
            session.keep_journals_after_outage()
        return made


def ensure_run(request: RunRequest, store: Store, session: Session) -> Run:
    """The requested run, stored.

    Of a stored run, the unscored samples are tried again. Its scored ones stand, so running again cannot redraw them.
    """
    setup, stored = request.setup, request.stored
    if stored is None:
        made = request.unsaved or run_sync(request.evaluate(session))
        return _saved_before(made, store) or save_run(made, setup.config, store)
    if stored.suites != (wanted := request.wanted).suites:
        kept = regraded(stored, setup.grading, session, wanted.name, wanted.cases)
        made = wanted.model_copy(update={name: getattr(kept, name) for name in _OF_ITS_REPLIES})
        stored = save_run(with_missing_cases(made, setup, session), setup.config, store)
    elif stored.graders != wanted.graders:
        stored = save_run(regraded(stored, setup.grading, session, wanted.name), setup.config, store)
    if not (missing := _incomplete(stored)):
        return stored
    try:
        retry = Evaluation(setup, session, f"retry {stored.name}")
        fresh, usage = run_sync(retry.run([job for job in setup.jobs() if job.key in missing]))
    except (NeverAnswered, Outage):  # These calls all failed before, so a usable run stands if they fail again.
        if run_problems(stored, setup.config.gate):
            raise
        return stored
    mended = stored.model_copy(
        update={
            "observations": [one for one in stored.observations if one.key not in missing] + fresh,
            "usage": stored.usage_with(usage),
            "created": datetime.now(UTC),
            "replies_from": stored.run_id,
        }
    )
    return stored if _incomplete(mended) == missing else save_run(mended, setup.config, store)


def with_missing_cases(run: Run, setup: Setup, session: Session) -> Run:
    """The run, with replies of the setup's target to those of its cases that have none."""
    answered = {one.case for one in run.observations}
    missing = {case.key for case in run.cases} - answered
    if not (jobs := [job for job in plan_jobs(setup.suites, range(run.repeats)) if job.case.key in missing]):
        return run
    fresh, usage = run_sync(Evaluation(setup, session, f"new cases of {run.name}", run.purpose).run(jobs))
    return run.model_copy(update={"observations": [*run.observations, *fresh], "usage": run.usage_with(usage)})


def is_old(run: Run, config: Config) -> bool:
    return (datetime.now(UTC) - run.created).total_seconds() > config.gate.max_baseline_age_days * 86_400


def _probes(run: Run) -> set[str]:
    """Those that are not built in."""
    return {probe for metric in run.declared for probe in metric.probes} - {*QUESTIONS}


def _incomplete(run: Run) -> set[tuple[str, str, int]]:
    return {sample.key for sample in samples(run) if not sample.is_scored or sample.last.blame}


def _saved_before(run: Run, store: Store) -> Run | None:
    """A command that stopped after it had stored this run plays all of its replies back, latencies included."""
    if (used := run.usage.get("target")) and 0 < used.resumed == used.calls:
        same = attrgetter("name", "suites", "graders", "observations")
        with suppress(StoreError):
            recent = islice(store.runs.of_version(run.version.fingerprint, run.purpose), _MAX_RUNS_A_COMMAND)
            return store.read_or_default(lambda: next((one for one in recent if same(one) == same(run)), None), None)
    return None
