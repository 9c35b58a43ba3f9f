"""Makes a run of a version, or completes a stored one, and stores it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice, takewhile
from operator import attrgetter

from tracker.analysis.verdict.validity import run_problems
from tracker.config import Config
from tracker.errors import NeverAnswered, Outage, StoreError
from tracker.metrics import samples
from tracker.probes import plan_jobs
from tracker.records import QUESTIONS, Purpose, Run, RunHeader, Version
from tracker.runner.edits import are_same_suites, earlier_forms
from tracker.runner.evaluation import Evaluation
from tracker.runner.footprints.checking import is_current
from tracker.runner.regrading import regraded
from tracker.runner.saving import save_run
from tracker.runner.schedule import Progress, run_sync
from tracker.runner.session import Session
from tracker.runner.setup import Setup, default_name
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
        partial = self.continuing(made).stored if made else None
        if partial and self._is_the_same_test(partial):
            return replace(self, stored=partial)
        for run in self._recent(store, *_OF_A_VERSION) if self._may_reuse else ():
            if self._is_the_same_test(run):
                return replace(self, stored=run)
            partial = partial or (run if self._has_replies_in(run) else None)
        return replace(self, stored=partial)

    def continuing(self, run: Run) -> "RunRequest":
        """With this run of its version, if that has replies to any of its cases."""
        return replace(self, stored=run) if self._is_the_same_test(run) or self._has_replies_in(run) else self

    def stored_runs(self, store: Store) -> Iterator[Run]:
        """Recent runs of its version that took the same test, however they were graded. Newest first."""
        return filter(self._is_the_same_test, self._recent(store, only_proven=False))

    @property
    def _may_reuse(self) -> bool:
        config, target = self.setup.config, self.setup.target
        return self.setup.is_trusted and not config.fresh and (target.is_observed or target.version.is_proven)

    def _recent(self, store: Store, *also: Purpose, only_proven: bool = True) -> Iterator[Run]:
        purposes = _OF_A_VERSION if self.wanted.purpose in _OF_A_VERSION else (self.wanted.purpose, *also)
        target, headers = self.setup.target, store.runs.headers_of(self.wanted.version.declared, *purposes)
        for header in takewhile(lambda run: not is_old(run, self.setup.config), headers):
            version = header.version
            # A run that was made before its model had a price would leave the cost unknown for ever.
            lacks_price = target.config.price and "price" not in version.settings
            if (version.is_proven or not only_proven) and not lacks_price and is_current(version, target):
                yield store.runs.load(header.run_id)

    def _is_the_same_test(self, run: Run) -> bool:
        test = attrgetter("repeats", "derived_from")
        is_alike = test(run) == test(self.wanted) and _probes(run) == _probes(self.wanted)
        return is_alike and are_same_suites(run.suites, self.wanted.suites)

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
        return as_observed(run.model_copy(update={"observations": observations, "usage": usage}), setup, session)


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
        if setup.target.is_observed:
            made = _of_version(made, stored.version)
        stored = save_run(with_missing_cases(made, setup, session), setup.config, store)
    elif stored.graders != wanted.graders:
        stored = save_run(regraded(stored, setup.grading, session, _name(wanted, stored.version)), setup.config, store)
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
            "version": session.as_observed(stored.version, setup.target),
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
    larger = run.model_copy(update={"observations": [*run.observations, *fresh], "usage": run.usage_with(usage)})
    # If its earlier replies have no footprint, the new ones' would not speak for the whole run.
    return as_observed(larger, setup, session) if run.version.footprint else larger


def as_observed(run: Run, setup: Setup, session: Session) -> Run:
    """With what a Python target has read for it."""
    return _of_version(run, session.as_observed(run.version, setup.target))


def _of_version(run: Run, version: Version) -> Run:
    return run.model_copy(update={"version": version, "name": _name(run, version)})


def _name(run: Run, version: Version) -> str:
    """A default name holds the fingerprint, which for a Python target is known only once it has run."""
    return default_name(version) if run.name == default_name(run.version) else run.name


def is_old(run: RunHeader, config: Config) -> bool:
    return (datetime.now(UTC) - run.created).total_seconds() > config.gate.max_baseline_age_days * 86_400


def _probes(run: Run) -> set[str]:
    """Those that are not built in."""
    return {probe for metric in run.declared for probe in metric.probes} - {*QUESTIONS}


def _incomplete(run: Run) -> set[tuple[str, str, int]]:
    return {sample.key for sample in samples(run) if not sample.is_scored or sample.last.blame}


def _saved_before(run: Run, store: Store) -> Run | None:
    """A command that stopped after it had stored this run plays all of its replies back, latencies included."""
    if (used := run.usage.get("target")) and 0 < used.resumed == used.calls:
        same = attrgetter("name", "version.fingerprint", "suites", "graders", "observations")
        with suppress(StoreError):
            recent = islice(store.runs.of_version(run.version.declared, run.purpose), _MAX_RUNS_A_COMMAND)
            return store.read_or_default(lambda: next((one for one in recent if same(one) == same(run)), None), None)
    return None
