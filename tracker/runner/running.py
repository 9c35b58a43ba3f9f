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
from tracker.progress import Progress
from tracker.records import QUESTIONS, Purpose, Run, RunHeader
from tracker.runner.edits import are_same_suites, earlier_forms, edited_baseline
from tracker.runner.executor import execute
from tracker.runner.footprints.checking import is_current
from tracker.runner.plan import Asking, Plan, plan_new, plan_retry, plan_update, unscored_samples
from tracker.runner.saving import save_run
from tracker.runner.session import Session
from tracker.runner.setup import Setup, grading_of, suites_of, with_version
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

    def asking(self) -> Asking:
        """Every sample."""
        setup, is_pass = self.setup, self.monitor_pass is not None
        # A policy that accepts many unscored samples expects them.
        stops_early = not is_pass and setup.config.gate.max_unscored < 0.2
        part = self.monitor_pass or self.wanted.purpose
        return Asking(setup, setup.jobs(), self.wanted.name, part, self.cache, is_pass, stops_early)

    def plan_from(self, stored: Run) -> Plan | None:
        """None if that is the wanted run."""
        setup, wanted = self.setup, self.wanted
        as_stored = with_version(wanted, stored.version)
        if stored.suites != wanted.suites:
            plan = plan_update(stored, setup.grading, wanted.cases)
            kept = {name: getattr(plan.run, name) for name in _OF_ITS_REPLIES}
            header = as_stored if setup.target.is_observed else wanted
            return replace(plan, run=header.model_copy(update=kept)).asking_for_the_rest(setup)
        return plan_update(stored, setup.grading, name=as_stored.name) if stored.graders != wanted.graders else None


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


def regrade(config: Config, store: Store, run: Run, name: str | None, progress: Progress) -> Run:
    """Where the configured suites have edited a case's expectations, the edit applies."""
    store.check_writable()
    today = [case for one in suites_of(config, store) for case in one.cases] if config.suites else []
    cases = edited_baseline(run.cases, today if run.version.kind != "imported" else [], adds=False)
    cases = [case.model_copy(update={"since_baseline": None}) for case in cases]
    plan = plan_update(run, grading_of(config, store), cases, name, every=True)
    with Session(config, "regrade", progress) as session:
        return save_run(execute(plan, session), config, store)


def ensure_run(request: RunRequest, store: Store, session: Session) -> Run:
    """The requested run, stored."""
    config, stored = request.setup.config, request.stored
    if stored is None:
        made = request.unsaved or execute(plan_new(request.wanted, request.asking()), session)
        return _saved_before(made, store) or save_run(made, config, store)
    if plan := request.plan_from(stored):
        stored = save_run(execute(plan, session), config, store)
    if not (missing := unscored_samples(stored)):
        return stored
    try:
        mended = execute(plan_retry(stored, request.setup), session)
    except (NeverAnswered, Outage):  # These calls all failed before, so a usable run stands if they fail again.
        if run_problems(stored, config.gate):
            raise
        return stored
    return stored if unscored_samples(mended) == missing else save_run(mended, config, store)


def is_old(run: RunHeader, config: Config) -> bool:
    return (datetime.now(UTC) - run.created).total_seconds() > config.gate.max_baseline_age_days * 86_400


def _probes(run: Run) -> set[str]:
    """Those that are not built in."""
    return {probe for metric in run.declared for probe in metric.probes} - {*QUESTIONS}


def _saved_before(run: Run, store: Store) -> Run | None:
    """A command that stopped after it had stored this run plays all of its replies back, latencies included."""
    if (used := run.usage.get("target")) and 0 < used.resumed == used.calls:
        same = attrgetter("name", "version.fingerprint", "suites", "graders", "observations")
        with suppress(StoreError):
            recent = islice(store.runs.of_version(run.version.declared, run.purpose), _MAX_RUNS_A_COMMAND)
            return store.read_or_default(lambda: next((one for one in recent if same(one) == same(run)), None), None)
    return None
