"""A pull request's own parts as plain lines, in the words of its comment."""

from collections.abc import Iterator

from tracker.records import AddedCases, Comparison, Waiver
from tracker.reporting.broken import accepted_lines
from tracker.words import case_name, counted


def waivers(comparison: Comparison) -> list[Waiver]:
    """Those that excuse a check, against the baseline or the anchor."""
    checks = (check for one in comparison.with_anchor for check in one.checks)
    return list(dict.fromkeys(check.waiver for check in checks if check.waiver))


def review_lines(comparison: Comparison) -> Iterator[str]:
    yield from accepted_lines(comparison)
    for waiver in waivers(comparison):
        yield (
            f"Waived: {waiver.check} may be up to {round(waiver.max_worsening * 100, 2):g} points worse "
            f"until {waiver.expires}, approved by {waiver.approver}: {waiver.reason}"
        )
    if (review := comparison.review) is None:
        if comparison.added:
            yield f"{new_cases(comparison.added)}: {added_tally(comparison.added)}"
        return
    decisions = {
        "Overridden": review.override,
        "Approved": review.decisions_approved,
        "New judge accepted": review.new_judge,
    }
    for what, made in decisions.items():
        if made:
            yield f"{what} by {made.approver} for {made.commit[:7]}: {made.reason}"
    if review.added:
        yield f"{added_count(review.added)}: {added_tally(review.added)}"
    yield from (f"After the merge, {change}" for change in review.deferred)
    yield from review.notes


def added_count(added: AddedCases) -> str:
    return counted(added.total, "added case")


def new_cases(added: AddedCases) -> str:
    return f"{counted(added.total, 'case')} added or edited since the baseline"


def added_tally(added: AddedCases) -> str:
    counts = {
        "fixed": added.fixed,
        "still failing" if added.has_baseline else "failing": added.still_failing,
        "newly failing": added.broken,
        "already passing" if added.has_baseline else "passing": added.passing,
        "unscored": added.unscored,
    }
    tally = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    unasked = "" if added.has_baseline else " The baseline was not asked."
    shown = [case_name(one, added.prompts.get(one)) for one in added.failing[:5]]
    more = added.still_failing + added.broken - len(shown)
    failing = f" Failing: {', '.join(shown)}{f' and {more} more' if more > 0 else ''}." if shown else ""
    return f"{tally}.{unasked}{failing}"
