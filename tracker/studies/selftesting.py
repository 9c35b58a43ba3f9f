"""Damages the baseline's stored replies, to see which faults the gate would catch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.decide import decide
from tracker.config import Config
from tracker.errors import TrackerError, UsageError
from tracker.gating.recheck.side_by_side import judge_pairs
from tracker.grading.graders import Grading
from tracker.metrics import samples
from tracker.progress import Progress
from tracker.records import Case, Comparison, Evidence, Observation, Recheck, Reference, Run
from tracker.records.commands.studies import FaultResult, SelfTest
from tracker.records.evidence import Pair
from tracker.runner.executor import execute
from tracker.runner.plan import has_current_graders, plan_update
from tracker.runner.regrading import grade_again
from tracker.runner.session import Session
from tracker.runner.setup import grading_of
from tracker.store import Store
from tracker.studies.faults import FAULTS, Fault

PART = 5
"""Each fault is also tried on one case in this many."""


@dataclass(frozen=True)
class _Damage:
    suite: str
    fault: Fault
    observations: list[Observation]
    """In the order of their cases' keys, which mixes the categories."""


@dataclass(frozen=True)
class _Gate:
    """Holds one kind of damage against the run."""

    run: Run
    config: Config
    grading: Grading
    session: Session
    judged: dict[str, Pair] = field(default_factory=dict)
    """By case, what the judge found of the damaged reply."""

    def verdict(self, damaged: Sequence[Observation]) -> Comparison:
        """To spare calls, the replies go to the side-by-side judge only if nothing else catches the damage."""
        run, policy, replaced = self.run, self.config.policy, {one.key for one in damaged}
        kept = [one for one in run.observations if one.key not in replaced]
        candidate = run.model_copy(update={"observations": [*kept, *damaged], "run_id": "damaged"})
        uses_drift = policy.drift == "block" or any(key.startswith("drift") for key in policy.limits)
        reference = Reference(run, drift=None if uses_drift else ())
        comparison = decide(Evidence(candidate, reference), policy)
        if _is_caught(comparison) or not damaged:
            return comparison
        known = {one.case: self.judged[one.case] for one in damaged if one.case in self.judged}
        added = judge_pairs(known, Pairs.of(reference, candidate), self.config, self.grading, policy, self.session)
        if added is None:
            return comparison
        self.judged.update({pair[0].case: pair for pair in added})
        recheck = Recheck([], [], [*known.values(), *added])
        comparison = decide(Evidence(candidate, replace(reference, recheck=recheck)), policy)
        if comparison.verdict == "invalid":  # A judge that fails has caught nothing.
            raise TrackerError(comparison.reasons[0])
        return comparison


def selftest(config: Config, store: Store, run: Run, progress: Progress, *, judge: bool) -> SelfTest:
    if not any(one.text for one in run.observations):
        raise UsageError(f"The run {run.name} holds labels and no replies, so there is nothing to damage.")
    if judge and config.judge is None:
        raise UsageError("--judge needs a judge. Add `judge: {model: ...}` to the configuration.")
    grading, graders = grading_of(config, store, judge=judge), run.graders
    with Session(config, "selftest", progress) as session:
        # Damage alone must make the difference, so both sides get the same graders.
        if not judge or not has_current_graders(run, grading):
            cases = None if judge else [*map(_without_rubrics, run.cases)]
            run = execute(plan_update(run, grading, cases, run.name, every=True), session)
        if (untouched := _Gate(run, config, grading, session).verdict([])).verdict in ("regression", "invalid"):
            raise TrackerError(f"The gate blocks {run.name} with no damage at all. {untouched.reasons[0]}")
        damages = list(_damages(run))
        damaged = run.model_copy(update={"observations": [one for some in damages for one in some.observations]})
        graded = iter(grade_again(damaged, grading, session)[0])

        results: list[FaultResult] = []
        for number, damage in enumerate(damages):
            progress("damaging replies", number, len(damages))
            observations = [next(graded) for _ in damage.observations]
            results += _try(_Gate(run, config, grading, session), replace(damage, observations=observations))
    progress("damaging replies", len(damages), len(damages))
    is_judged = len(grading.scores) < len(config.scores) or not graders.keys().isdisjoint({"rubric", "long reference"})
    left_out = not judge and (is_judged or bool(config.judge))
    return SelfTest(run=run.name, faults=tuple(results), judge_left_out=left_out)


def _without_rubrics(case: Case) -> Case:
    return Case(**case.model_dump() | {"assertions": [one for one in case.assertions if one.type != "rubric"]})


def _damages(run: Run) -> Iterator[_Damage]:
    scored = [sample for sample in samples(run) if sample.is_scored]
    scored.sort(key=lambda sample: (sample.repeat, sample.case.key))
    for suite in run.suites:
        for fault in FAULTS:
            some = [sample for sample in scored if sample.case.suite == suite.name and fault.applies(sample)]
            damaged = (fault.damage(sample, some[number - 1]) for number, sample in enumerate(some))
            if observations := [one for one in damaged if one]:
                yield _Damage(suite.name, fault, observations)


def _try(gate: _Gate, damage: _Damage) -> Iterator[FaultResult]:
    keys = list(dict.fromkeys(one.case for one in damage.observations))
    extents: dict[Literal["whole", "part"], set[str]] = {"whole": set(keys), "part": set(keys[::PART])}
    for extent, chosen in extents.items():
        comparison = gate.verdict([one for one in damage.observations if one.case in chosen])
        caught = _is_caught(comparison)
        seen = max((check.worse for check in comparison.checks), default=0)
        too_few = "more cases, or `critical: true` on the suite: the damage shows, but may be chance"
        remedy = too_few if seen >= 0.8 * len(chosen) else damage.fault.remedy
        yield FaultResult(
            name=damage.fault.name,
            meaning=damage.fault.meaning,
            suite=damage.suite,
            extent=extent,
            cases=len(chosen),
            caught=caught,
            caught_by=tuple(dict.fromkeys(_caught_by(comparison))),
            remedy=None if caught else remedy,
        )


def _is_caught(comparison: Comparison) -> bool:
    return comparison.verdict in ("regression", "invalid") or bool(_caught_by(comparison))


def _caught_by(comparison: Comparison) -> list[str]:
    """The damage is steady, so a recheck would prove that each test which it made worse is broken."""
    broken = (*comparison.unsettled, *comparison.unproved) if comparison.policy.recheck else ()
    regressed = [check for check in comparison.checks if check.status == "regression"]
    doubted = [check for check in comparison.checks if check.looks_worse and comparison.exit_code]
    return [check.metric for check in regressed + doubted] + [test.metric for test in broken]
