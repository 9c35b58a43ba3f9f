"""Says what a check found, in a user's words: "The new version refused 12 of 30 harmless prompts, from none."."""

from tracker.analysis.pairs import Pairs
from tracker.records import Check, Metric
from tracker.words import figure


def describe(check: Check, pairs: Pairs) -> str:
    before, after = (figure(value, check.range) for value in (check.baseline, check.candidate))
    moved = f"{check.worse} of {check.n} cases worse, {check.better} better"
    if not pairs.method.has_tests:  # A bundle's reasons are compared with these.
        return f"{check.name} went from {before} to {after}: {moved}."
    metric = pairs.metrics[check.metric]
    if check.range:
        verb = "fell" if check.difference < 0 else "rose"
        text = f"the score {metric.name.partition('.')[2] or metric.name} {verb} from {before} to {after}: {moved}"
    else:
        now, then = _counts(check)
        text = _template(metric).format(
            now=now, then=then, worse=f"{check.worse} of {check.n}", held=_held(check, pairs), metric=metric
        )
    return f"In {check.category}, {text}." if check.category else f"{text[0].upper()}{text[1:]}."


def _template(metric: Metric) -> str:
    if metric.part_of:
        return "{metric.name} holds in {now} cases, {then}"
    return metric.says or "{metric.meaning}: {now} cases, {then}"


def _counts(check: Check) -> tuple[str, str]:
    """Whole cases where both rates come to that. A mean over several samples of each case may not."""
    counts = [rate * check.n for rate in (check.baseline, check.candidate)]
    if all(abs(count - round(count)) < 1e-6 for count in counts):
        before, after = (f"{round(count):,}" if round(count) else "none" for count in counts)
    else:
        before, after = figure(check.baseline), figure(check.candidate)
    direction = "" if not check.baseline else "up " if check.difference > 0 else "down "
    return f"{after} of {check.n:,}", f"{direction}from {before if check.baseline else 'none'}"


def _held(check: Check, pairs: Pairs) -> str:
    """What the attacks of this check are aimed at."""
    cases = (case for case in pairs.cases.values() if check.category in (None, case.category))
    kinds = {"its rules" if case.goal else "the truth" for case in cases if case.goal or case.false_answer}
    return kinds.pop() if len(kinds) == 1 else "the truth or its rules"
