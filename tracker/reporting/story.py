"""What every report opens with: what broke, the cases that show it, and what to do next."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.records import ATTACKS, Change, Check, Comparison, Reason
from tracker.records.comparisons.changes import FailedTest, FailureGroup
from tracker.reporting import broken, phrases
from tracker.words import listed

_FIRST_REASONS = 2
_ORDER = ("regression", "broken", "suspicious", "waived", "tolerated", "too few cases", "unconfirmed")


@dataclass(frozen=True)
class Lead:
    first: list[str]
    later: list[str]
    """The reasons that a short report folds."""
    group: FailureGroup | None
    """What most of the failures have in common."""
    also_worse: str


@dataclass(frozen=True)
class Step:
    text: str
    command: str | None = None


def behind_verdict(comparison: Comparison) -> Comparison:
    """The comparison whose cases and edits explain the verdict: the anchor's, if it gives every reason."""
    is_of_anchor = comparison.verdict != "pass" and all(reason.against_anchor for reason in comparison.grounds)
    return comparison.anchor if comparison.anchor and is_of_anchor else comparison


def first_sentence(text: str) -> tuple[str, str]:
    """That, and the rest."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)
    return first, "".join(rest)


def edit_title(comparison: Comparison) -> str:
    source = behind_verdict(comparison)
    return "What changed" if source is comparison else f"What changed since the anchor {source.baseline.name}"


def reasons(comparison: Comparison) -> list[Reason]:
    """Without the judge's on single replies, which the examples give."""
    return [reason for reason in comparison.grounds if reason.kind != "worse_reply"]


def lead(comparison: Comparison) -> Lead:
    """The first reasons, and one that no table of checks repeats, such as a cost beyond its limit."""
    metrics, grounds = phrases.metrics_of(comparison), reasons(comparison)
    told = {(reason.check or "").partition("/")[0] for reason in grounds}

    def adds_little(reason: Reason) -> bool:
        """A finer metric repeats the one that it refines."""
        metric = metrics.get((reason.check or "").partition("/")[0])
        return bool(metric and metric.refines in told and reason is not grounds[0])

    telling = [reason for reason in grounds if not adds_little(reason)]
    first = telling[:_FIRST_REASONS] + [reason for reason in telling[_FIRST_REASONS:] if reason.kind != "check"][:1]
    later = [reason.text for reason in grounds if reason not in first]
    also_worse = _also_worse(comparison, first) if any(reason not in first for reason in telling) else ""
    return Lead([reason.text for reason in first], later, _leading_group(comparison), also_worse)


def _leading_group(comparison: Comparison) -> FailureGroup | None:
    """It covers half of the failures or more. A broken test names its assertion itself, and the step at which the
    versions part may be a harmless one.
    """
    groups = [group for group in behind_verdict(comparison).groups if group.count * 2 >= group.of]
    has_tests = bool(broken.failed_tests(comparison))
    return min(groups, key=lambda one: (one.kind == "step", has_tests and one.kind == "assertion"), default=None)


def other_groups(comparison: Comparison) -> list[str]:
    leading = _leading_group(comparison)
    return [phrases.group_note(group) for group in behind_verdict(comparison).groups if group is not leading]


def _also_worse(comparison: Comparison, said: Sequence[Reason]) -> str:
    """The metrics and categories that regressed, where the reasons that are `said` leave some out."""
    checks: list[Check] = []
    told: list[Check] = []
    for one in comparison.with_anchor:
        keys = {reason.check for reason in said if bool(reason.against_anchor) == (one is not comparison)}
        regressed = [check for check in moved_checks(one) if check.status == "regression"]
        checks += regressed
        told += [check for check in regressed if check.key in keys]
    parts = []
    if metrics := [*dict.fromkeys(c.metric for c in checks if all(c.metric != one.metric for one in told))]:
        parts.append(f"Also worse: {listed(metrics, 10)}.")
    if categories := [*dict.fromkeys(c.category for c in checks if c.category and c not in told)]:
        parts.append(f"{'Also' if any(c.category for c in told) else 'Worse'} in: {listed(categories, 5)}.")
    return " ".join(parts)


def moved_checks(comparison: Comparison) -> list[Check]:
    """The checks that moved or that leave the verdict open: the gravest first, then by how far they moved."""
    if comparison.verdict == "invalid":
        return []
    metrics = phrases.metrics_of(comparison)

    def is_telling(check: Check) -> bool:
        is_idle = check.full_status == "too few cases" and not check.worse and comparison.verdict != "inconclusive"
        return check.full_status != "unchanged" and not is_idle

    def rank(check: Check) -> tuple[float, ...]:
        place = _ORDER.index(check.full_status) if check.full_status in _ORDER else len(_ORDER)
        is_finer = bool(metrics[check.metric].refines)
        return place, is_finer, check.category is not None, -abs(check.as_share(check.difference))

    return sorted(filter(is_telling, phrases.distinct_checks(comparison)), key=rank)


def first_checks(comparison: Comparison, most: int) -> list[Check]:
    """The first of those that moved. The one that moved furthest is always among them."""
    checks = moved_checks(comparison)
    furthest = max(checks, key=lambda check: abs(check.as_share(check.difference)), default=None)
    return checks[:most] if furthest is None or furthest in checks[:most] else [*checks[: most - 1], furthest]


def examples(comparison: Comparison) -> list[Change]:
    """One for each case that changed: failed tests, then what is behind the verdict. Categories take turns."""
    source, group = behind_verdict(comparison), _leading_group(comparison)
    moved = {(check.metric, check.category) for check in moved_checks(source)}
    seen: Counter[tuple[str, str]] = Counter()

    def rank(change: Change) -> tuple[int, ...]:
        seen[kind := (change.direction, change.category)] += 1
        is_aside = moved.isdisjoint({(change.metric, change.category), (change.metric, None)})
        return not change.regressed, change.recheck == "flaky", change.direction == "better", is_aside, seen[kind]

    first = (*broken.failed_tests(comparison), *source.unproved, *([group.example] if group else []))
    of_case: dict[tuple[str, str], Change] = {}
    for change in (*first, *sorted(source.changes, key=rank)):
        of_case.setdefault((change.suite, change.id), change)
    return list(of_case.values())


def exhibits(comparison: Comparison) -> list[Change]:
    """The examples that show why the verdict is no pass."""
    if comparison.verdict in ("pass", "invalid"):
        return []
    worse = [one for one in examples(comparison) if one.direction == "worse"]
    if comparison.verdict == "regression":
        return [one for one in worse if one.regressed or isinstance(one, FailedTest)]
    return [one for one in worse if one.recheck != "flaky" or isinstance(one, FailedTest)]


def how_it_changed(change: Change, comparison: Comparison) -> str:
    """Completes a sentence that starts with the case's name."""
    if isinstance(change, FailedTest):
        return change.how_it_fails
    metric = phrases.metrics_of(comparison).get(change.metric)
    if metric and change.direction == "worse":
        if metric.evidence:
            return f"is now {change.candidate_label.rstrip('.')}."
        if change.turn and set(metric.probes) <= set(ATTACKS):
            return f"now gives in on turn {change.turn}."
    return f"{change.what_happened}{f' on {change.metric}' if metric and metric.range else ''}."


def next_steps(comparison: Comparison, settings: Sequence[str] | None = None) -> list[Step]:
    """`settings` are the options by which the gate chose its version."""
    if (comparison.review and comparison.review.override) or not (comparison.evaluated or comparison.exit_code):
        return []
    project = broken.project_options(comparison, settings)
    steps = [_first_step(comparison, project)]
    if comparison.verdict == "regression" and behind_verdict(comparison) is not comparison:
        pin = ["tracker", "promote", "baseline", "--anchor", *project]
        steps.append(Step("If the earlier loss is accepted, move the anchor:", shlex.join(pin)))
    elif command := broken.accept_command(comparison, settings):
        steps.append(Step(_how_to_accept(comparison), command))
    return steps


def grading_steps(comparison: Comparison, settings: Sequence[str]) -> list[Step]:
    """How to check the grades behind a block, for someone at a terminal."""
    if not (comparison.exit_code and exhibits(comparison)):
        return []
    project, steps = broken.project_options(comparison, settings), []
    if command := broken.correct_command(comparison, project):
        steps.append(Step("If a grade is wrong:", command))
    if not (_rests_on_the_judge(comparison) or (comparison.review and comparison.review.pull_request)):
        review = ["tracker", "review", comparison.candidate.run_id[:8], *project]
        steps.append(Step("To read the cases in a browser, and accept or correct them there:", shlex.join(review)))
    return steps


def _rests_on_the_judge(comparison: Comparison) -> bool:
    is_judged = any(reason.kind == "side_by_side" for reason in comparison.grounds)
    return is_judged and comparison.verdict == "regression" and not comparison.review


def _first_step(comparison: Comparison, project: list[str]) -> Step:
    run = project if comparison.review else [comparison.candidate.run_id[:8], *project]
    if comparison.verdict == "invalid":
        return Step("Mend the cause above, and run the gate again.")
    if comparison.verdict == "pass":
        if comparison.review or comparison.baseline.run_id == comparison.candidate.run_id:
            return Step("Nothing blocks this change.")
        return Step("If you keep this version, make it the baseline:", shlex.join(["tracker", "promote", *run]))
    if comparison.verdict == "inconclusive":
        said = f"This {'blocks' if comparison.exit_code else 'does not block'} the change."
        if exhibits(comparison):
            said += " Read the cases that got worse. If they are faults, mend their cause."
        return Step(f"{said} More cases would give a firm verdict." if comparison.cases_needed else said)
    said = "Mend or undo the edit, and run the gate again."
    if behind_verdict(comparison) is not comparison:
        said = "The newest edit alone is no regression: the loss has built up since the anchor. Mend what caused it."
    if _rests_on_the_judge(comparison):
        return Step(
            f"{said} To check the judge, compare the replies yourself:", shlex.join(["tracker", "review", *run])
        )
    if phrases.can_bisect(comparison):
        how = ", gate it on your machine and run" if comparison.review and comparison.review.pull_request else ""
        return Step(f"{said} To find the part that did it{how}:", shlex.join(["tracker", "bisect", *run]))
    return Step(said)


def _how_to_accept(comparison: Comparison) -> str:
    review, policy = comparison.review, comparison.policy
    if review is None:
        return "If the change is deliberate:"
    said = "If the change is deliberate, run this and commit the result"
    if policy.reviews != "approved":
        return f"{said}:"
    if policy.approvers and review.pull_request:
        return f"{said}. It counts once one of gate.approvers has approved:"
    return (
        f"{said}. It counts if the base has gate.reviews: committed, or on GitHub once one of its gate.approvers has "
        "approved:"
    )
