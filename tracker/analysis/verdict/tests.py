"""What became of a comparison's tests: which broke, which could not be settled, and which guard nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tracker.analysis.pairs import Pairs
from tracker.analysis.recheck.proofs import Proofs, prove
from tracker.analysis.stats.intervals import ROUNDING
from tracker.analysis.verdict.changes import MAX_LISTED, as_change, telling_samples
from tracker.analysis.verdict.rules import Finding
from tracker.records import QUESTIONS, Policy, Sample
from tracker.records.comparisons.changes import FailedTest
from tracker.words import counted, listed

FAILURES_ALONE = 8
"""Where the baseline passed and cannot be called, a test looks broken once this many samples have all failed."""


@dataclass(frozen=True)
class Tests:
    table: pd.DataFrame
    """The table for the checks."""
    count: int
    broken: list[FailedTest]
    broken_rows: pd.DataFrame
    unsettled: list[FailedTest]
    """These look broken, but the recheck stopped, or the baseline cannot be called."""
    unproved: list[FailedTest]
    """These got worse in runs that cannot be asked again, which may be noise."""
    flaky: list[FailedTest]
    """These still fail more often than they did when their samples run out."""


def judge_tests(pairs: Pairs, policy: Policy, *, could_recheck: bool) -> Tests:
    """If the recheck could be made and left a test open, then its budget ran out."""
    proofs = prove(pairs.checked, pairs.fresh, policy.alpha)
    worse, table = proofs.worse, proofs.table
    found: dict[str, list[FailedTest]] = defaultdict(list)
    for proof, test in zip(worse.itertuples(), _described(pairs, proofs), strict=True):
        always_fails = not test.baseline_failures and test.candidate_failures == test.candidate_samples
        if proof.is_proved:
            found["broken"].append(test.model_copy(update={"regressed": True, "recheck": "confirmed"}))
        elif not proof.is_open:
            found["flaky" if proof.evidence > 1 else "cleared"].append(test)
        elif proof.evidence > 1 or (could_recheck and not proof.pairs):
            found["unsettled"].append(test)
        else:
            found["unsettled" if always_fails and test.candidate_samples >= FAILURES_ALONE else "unproved"].append(test)
    broken, unsettled, unproved, flaky = (
        sorted(found[kind], key=lambda test: (test.suite, test.category, test.id))
        for kind in ("broken", "unsettled", "unproved", "flaky")
    )
    count = table.loc[table["is_test"] & table["worsening"].notna(), "case"].nunique()
    return Tests(table, count, broken, table.loc[proofs.broken.index], unsettled, unproved, flaky)


def findings_of(tests: Tests, pairs: Pairs, *, could_go_on: bool) -> Iterator[Finding]:
    """If the recheck `could_go_on`, only its budget left some tests unsettled."""

    def names(some: Sequence[FailedTest], most: int = 5) -> str:
        return listed([test.name for test in some], most)

    if broken := tests.broken:
        yield Finding("regression", "tests", f"{counted(len(broken), 'test')} broke: {names(broken, 20)}.")
    if unsettled := tests.unsettled:
        cause = "that cannot be proved, as the two versions cannot both be asked again"
        if could_go_on:
            cause = (
                "the recheck's budget ran out before that was proved. Raise gate.recheck_budget, and run the gate again"
            )
        text = f"{counted(len(unsettled), 'test')} may have broken: {names(unsettled)}. But {cause}."
        yield Finding("inconclusive", "tests", text)
    if unproved := tests.unproved:
        text = f"{counted(len(unproved), 'test')} got worse, which may be noise: {names(unproved)}."
        yield Finding("inconclusive", "tests", f"{text} Only asking both versions again could tell.")
    if tests.flaky:
        text = f"Failing more often than before, though not beyond noise: {names(tests.flaky)}."
        yield Finding("warning", "tests", text)
    if failing := [pairs.name(key) for key in _failing_in_both(pairs, tests.table)]:
        text = (
            f"Both versions fail {counted(len(failing), 'test')}, so a worse reply there would go unseen: "
            f"{listed(failing, 5)}. Mend the application, or update what is expected."
        )
        yield Finding("warning", "tests", text)


def to_ask_alone(pairs: Pairs, policy: Policy) -> dict[str, int]:
    """The tests that would block and that the candidate has always failed, by key, with their count of samples."""
    proofs = prove(pairs.checked, pairs.fresh, policy.alpha)
    must_pass = {key for key, case in pairs.candidate_cases.items() if case.must_pass} - pairs.accepted
    required, table = must_pass | pairs.must_hold.keys(), proofs.table
    is_failing = table["case"].isin(required) & table["can_break"] & (table["candidate"] == 1)
    rows = table[table.index.isin(proofs.open.index) | is_failing]
    after = _by_case([*pairs.candidate_samples, *pairs.candidate_fresh, *pairs.candidate_alone])
    before = _by_case([*pairs.baseline_samples, *pairs.baseline_fresh])
    wanted = {}
    for row in rows.head(MAX_LISTED).itertuples():
        asked = [sample for sample in after[row.case] if sample.probe in QUESTIONS]
        if row.case in required:
            would_block = all(sample.failures().get(row.metric) is not False for sample in asked)
        else:
            would_block = all(_failures(after[row.case], row)) and not any(_failures(before[row.case], row))
        if would_block and len(asked) < FAILURES_ALONE:
            wanted[row.case] = len(asked)
    return wanted


def _failing_in_both(pairs: Pairs, table: pd.DataFrame) -> list[str]:
    """The keys of the tests that both versions fail. They cannot get worse, so they guard nothing."""
    rows = table[table["can_break"] & (table["baseline"] == 1) & (table["candidate"] == 1)]
    return sorted({*rows["case"]} - pairs.accepted - pairs.must_hold.keys(), key=lambda key: pairs.cases[key].id)


def _described(pairs: Pairs, proofs: Proofs) -> Iterator[FailedTest]:
    rows = list(proofs.table.loc[proofs.worse.index].assign(is_late=False).itertuples())
    before = _by_case([*pairs.baseline_samples, *pairs.baseline_fresh] if rows else [])
    after = _by_case([*pairs.candidate_samples, *pairs.candidate_fresh, *pairs.candidate_alone] if rows else [])
    for row, (old_sample, new_sample) in zip(rows, telling_samples(pairs, rows), strict=True):
        old, new = _failures(before[row.case], row), _failures(after[row.case], row)
        yield FailedTest(
            **dict(as_change(pairs, row, old_sample, new_sample, regressed=False)),
            baseline_failures=sum(old),
            baseline_samples=len(old),
            candidate_failures=sum(new),
            candidate_samples=len(new),
        )


def _by_case(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    found = defaultdict(list)
    for sample in samples:
        found[sample.case.key].append(sample)
    return found


def _failures(samples: Sequence[Sample], row: Any) -> list[bool]:
    """For each scored sample, whether it is worse than the baseline's first pass under the row's metric."""
    values = (metric.badness(value) for one in samples for metric, value in one.values() if metric.name == row.metric)
    return [bool(value > row.baseline + ROUNDING) for value in values if not pd.isna(value)]
