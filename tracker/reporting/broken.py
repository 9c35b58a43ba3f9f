"""The tests that broke, the cases that were accepted, and the command that accepts more, in every report's words."""

import shlex
from collections import Counter
from collections.abc import Sequence

from tracker.records import Comparison
from tracker.records.comparisons.changes import FailedTest
from tracker.words import counted, listed

MAX_IN_COMMAND = 60


def failed_tests(comparison: Comparison) -> list[FailedTest]:
    """Those that block, against the baseline or else the anchor."""
    found: dict[tuple[str, str], FailedTest] = {}
    for one in comparison.with_anchor:
        if one.verdict != "invalid":
            for test in (*one.broken, *one.unsettled):
                found.setdefault((test.suite, test.id), test)
    return list(found.values())


def accept_command(comparison: Comparison, settings: Sequence[str] | None = None) -> str | None:
    """The line that lets a blocked change through, if a few cases are what blocks it.

    `settings` are the options by which the gate chose its version. By default that is a pull request's configuration.
    """
    if not comparison.exit_code or comparison.verdict == "invalid":
        return None
    ids = [test.id for test in failed_tests(comparison)]
    ids += [case.id for case in comparison.unguarded if case.since == "accepted"]
    ids += [case_id for one in comparison.with_anchor for case_id in _blocking_cases(one)]
    if not 0 < len(ids := list(dict.fromkeys(ids))) <= MAX_IN_COMMAND:
        return None
    options = [*(config_option(comparison) if settings is None else settings), "--reason", "This change is deliberate."]
    is_ambiguous = any(name.startswith("-") for name in ids)
    return shlex.join(["tracker", "accept", *([*options, "--", *ids] if is_ambiguous else [*ids, *options])])


def config_option(comparison: Comparison) -> list[str]:
    review = comparison.review
    return ["--config", review.config] if review and review.config != "tracker.yaml" else []


def project_options(comparison: Comparison, settings: Sequence[str] | None) -> list[str]:
    """Those of the `settings` that a command needs in order to find the same runs."""
    if not settings:
        return config_option(comparison)
    pairs = zip(settings[::2], settings[1::2], strict=True)
    return [word for pair in pairs if pair[0] == "--config" or pair[1].startswith("project=") for word in pair]


def _blocking_cases(comparison: Comparison) -> list[str]:
    doubted = {(check.metric, check.category) for check in comparison.checks if check.looks_worse}
    worse = (change for change in comparison.changes if change.direction == "worse" and change.recheck != "flaky")
    return [c.id for c in worse if c.regressed or doubted & {(c.metric, None), (c.metric, c.category)}]


def accepted_lines(comparison: Comparison) -> list[str]:
    """One for each person and reason."""
    cases: dict[tuple[str, str], list[str]] = {}
    for entry in comparison.decisions:
        cases.setdefault((entry.by, entry.reason), []).append(entry.name)
    return [
        f"{by} accepted {counted(len(names), 'case')} for this change ({listed(names, 10)}): {reason}"
        for (by, reason), names in cases.items()
    ]


def reviewed_lines(comparison: Comparison) -> list[str]:
    """Each correction and note, and how many votes each person gave."""
    marks = [*dict.fromkeys(mark for one in comparison.with_anchor for mark in one.marks)]
    voters = Counter(mark.by for mark in marks if mark.kind == "vote")
    votes = [f"{by} compared {counted(count, 'pair')} of replies blind." for by, count in voters.items()]
    return [*votes, *(mark.sentence for mark in marks if mark.kind != "vote")]


def correct_command(comparison: Comparison, options: Sequence[str]) -> str | None:
    """For the first case behind a block whose grade could be mistaken."""
    right = {"over_refusal": "answered", "non_answer": "answered", "missed_refusal": "refused", "accuracy": "correct"}
    for change in (*comparison.broken, *comparison.changes):
        if change.regressed and change.metric in right and change.graded_by and change.graded_by[1] != "person":
            command = ["tracker", "correct", change.id, right[change.metric], *options]
            return shlex.join([*command, "--reason", "The grade is wrong."])
    return None
