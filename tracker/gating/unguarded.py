"""Finds the tests through which a wrong reply would pass, as the baseline fails them too.

That comes of a deliberate change. Either the test was edited to expect the new reply, or the new reply was accepted and
the test was left as it was. A further change to such a test's reply has to make it hold.
"""

from collections.abc import Sequence
from dataclasses import replace

from tracker.analysis.pairs import is_test
from tracker.analysis.reviewing import reply_digests, steady_reply
from tracker.errors import UsageError
from tracker.grading.graders import Grading
from tracker.metrics import samples
from tracker.records import Acceptance, Case, Reference, Run, Unguarded
from tracker.runner.edits import earlier_forms
from tracker.runner.executor import execute
from tracker.runner.plan import plan_update
from tracker.runner.session import Session


def edited_tests(
    promoted: Run, reference: Reference, candidate: Run, grading: Grading, session: Session
) -> list[Unguarded]:
    """Those that `promoted` passed in their old form, and that the candidate fails in both forms."""
    edited = {case.key for case in reference.run.cases if case.since_baseline in ("edited", "tightened")}
    if not edited or not (tests := [case for case in _changed_and_failing(reference, candidate) if case.key in edited]):
        return []
    failed_before = _failing(promoted)
    old_forms = {key: old for key, old in earlier_forms(tests, promoted.cases).items() if old.key not in failed_before}
    try:
        failing = _failing(execute(plan_update(candidate, grading, [*old_forms.values()]), session))
    except UsageError:  # An old form needs a scorer or a judge that has gone.
        return []
    broken = {key for key, old in old_forms.items() if old.key in failing}
    return [Unguarded(suite=case.suite, id=case.id, since="edited") for case in tests if case.key in broken]


def accepted_tests(earlier: Sequence[Acceptance], reference: Reference, candidate: Run) -> list[Unguarded]:
    """Those that an earlier change accepted, and whose reply is another now. `without_noise` has the last word."""
    tests = _changed_and_failing(reference, candidate) if earlier else []
    named = (case for case in tests if any(entry.is_of(case) for entry in earlier))
    return [Unguarded(suite=case.suite, id=case.id, since="accepted") for case in named]


def without_noise(earlier: Sequence[Acceptance], reference: Reference, candidate: Run) -> Reference:
    """After the recheck: another reply shows a change only where the baseline gives one reply every time."""
    recheck = reference.recheck
    old = [*reference.run.observations, *(recheck.baseline if recheck else ())]
    new = [*candidate.observations, *(recheck.candidate if recheck else ())]

    def has_changed(case: Case) -> bool:
        before, after = ({*reply_digests([case.key], side)} for side in (old, new))
        accepted = {entry.reply for entry in earlier if entry.is_of(case)}
        is_steady = steady_reply(case, old) is not None or before <= accepted
        return is_steady and before.isdisjoint(after)

    kept = [
        one
        for one in reference.unguarded
        if one.since == "edited" or any(map(has_changed, filter(one.is_of, candidate.cases)))
    ]
    return replace(reference, unguarded=kept)


def _changed_and_failing(reference: Reference, candidate: Run) -> list[Case]:
    """The tests that both versions fail with different replies, and that this change does not accept."""
    baseline, suites = reference.run, {suite.name: suite for suite in candidate.suites}
    failing = _failing(baseline) & _failing(candidate)
    tests = [case for case in candidate.cases if case.key in failing and is_test(case, suites[case.suite])]
    replies = {(one.case, one.text) for one in baseline.observations if one.case in failing}
    unchanged = {one.case for one in candidate.observations if (one.case, one.text) in replies}
    return [c for c in tests if c.key not in unchanged and not any(one.is_of(c) for one in reference.decisions)]


def _failing(run: Run) -> set[str]:
    """The keys of the cases that have no good sample."""
    scored = [sample for sample in samples(run) if sample.is_scored]
    passed = {sample.case.key for sample in scored if not any(sample.failures().values())}
    return {sample.case.key for sample in scored} - passed
