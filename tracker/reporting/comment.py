"""A comparison as a pull request's comment: the verdict and why, then only what a reviewer needs."""

import shlex
from collections import Counter
from typing import NamedTuple

from tracker.records import Change, Check, Comparison, Reason, RunHeader
from tracker.reporting import broken, markdown, phrases, reviews
from tracker.words import counted, listed

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters. Bytes are the strictest way to count them, and the rest is for a marker."""

NOT_EVALUATED = "Not evaluated"
_UNEVALUATED = {"pass": "Nothing to evaluate", "inconclusive": "Nothing to compare yet", "invalid": NOT_EVALUATED}
_ORDER = ("regression", "waived", "improvement", "unchanged")
_FIRST_REASONS = 3
_FIRST_TESTS = 5


class _Room(NamedTuple):
    items: int
    examples: int
    characters: int


_ROOMS = (_Room(15, 6, 4_000), _Room(8, 2, 600), _Room(1, 0, 100))


def comment(comparison: Comparison, report_url: str | None = None) -> str:
    """Shrinks by showing less of each part, never by cutting the page, which could leave a fold or a fence open."""
    reasons = phrases.ordered_reasons(comparison)[:_FIRST_REASONS]
    for room in _ROOMS:
        page = markdown.render(
            "comment.md.j2",
            longest=room.characters,
            c=comparison,
            most=room.items,
            headline=headline(comparison),
            reasons=[reason.text for reason in reasons],
            also_worse=_also_worse(comparison, reasons),
            examples=_examples(comparison)[: room.examples],
            tests=broken.failed_tests(comparison)[: min(_FIRST_TESTS, room.items)],
            commands=_commands(comparison),
            links=_links(comparison, report_url),
            leading=_leading,
            spent=_spent,
        )
        if fits(page):
            break
    return page


def failure(message: str, project: str | None = None, log_url: str | None = None) -> str:
    return markdown.render("failure.md.j2", longest=4_000, message=message, project=project, log_url=log_url)


def fits(page: str) -> bool:
    return len(page.encode(errors="replace")) <= MAX_BYTES


def headline(comparison: Comparison) -> str:
    said = phrases.HEADLINES[comparison.verdict]
    if not comparison.evaluated:
        said = _UNEVALUATED.get(comparison.verdict, said)
    if comparison.review and comparison.review.override:
        return f"{said}, overridden"
    if comparison.exit_code == 0 and comparison.decisions:
        return f"{said}, with {counted(len(comparison.decisions), 'accepted case')}"
    if comparison.looks_worse:
        return f"{said}, and looks worse"
    return f"{said}, with a waiver" if comparison.exit_code == 0 and reviews.waivers(comparison) else said


def _also_worse(comparison: Comparison, said: list[Reason]) -> list[str]:
    """A line with the metrics and categories that regressed, where the reasons that are `said` leave some out."""
    checks: list[Check] = []
    told: list[Check] = []
    for one in comparison.with_anchor:
        keys = {reason.check for reason in said if bool(reason.against_anchor) == (one is not comparison)}
        regressed = [check for check in _leading(one) if check.status == "regression"]
        checks += regressed
        told += [check for check in regressed if check.key in keys]
    parts = []
    if metrics := [*dict.fromkeys(c.metric for c in checks if all(c.metric != one.metric for one in told))]:
        parts.append(f"Also worse: {listed(metrics, 10)}.")
    if any(check.category and check not in told for check in checks):
        categories = list(dict.fromkeys(check.category for check in checks if check.category))
        parts.append(f"Categories that got worse: {listed(categories, 5)}.")
    return [" ".join(parts)] if parts and len(said) < len(comparison.grounds) else []


def _leading(comparison: Comparison) -> list[Check]:
    """The checks that moved or that leave the verdict open, worst first. Those of an invalid run show nothing."""
    if comparison.verdict == "invalid":
        return []
    is_open = comparison.verdict == "inconclusive"
    checks = [
        c
        for c in comparison.checks
        if c.status != "unchanged"
        or c.looks_worse
        or (c.broken and not (c.category or c.tolerance is not None))
        or (is_open and not (c.category or c.cleared or c.of_tests) and c.tolerance is None)
    ]
    metrics = phrases.metrics_of(comparison)

    def rank(c: Check) -> tuple[float, ...]:
        is_part = bool(metrics[c.metric].part_of)
        return _ORDER.index(c.status), c.category is not None, is_part, -abs(c.as_share(c.difference))

    return sorted(checks, key=rank)


def _examples(comparison: Comparison) -> list[Change]:
    """One for each case, those behind a regression first. Categories take turns, so that a few show them all."""
    moved = {(check.metric, check.category) for check in _leading(comparison)}
    seen: Counter[tuple[str, str]] = Counter()

    def rank(change: Change) -> tuple[int, ...]:
        seen[kind := (change.direction, change.category)] += 1
        is_flaky, is_aside = change.recheck == "flaky", (change.metric, change.category) not in moved
        return not change.regressed, is_flaky, is_aside, change.direction == "better", seen[kind]

    of_case: dict[tuple[str, str], Change] = {}
    for change in sorted(comparison.changes, key=rank):
        of_case.setdefault((change.suite, change.id), change)
    shown = {(test.suite, test.id) for test in broken.failed_tests(comparison)[:_FIRST_TESTS]}
    return [change for case, change in of_case.items() if case not in shown]


def _spent(run: RunHeader) -> str:
    costs = [usage.cost for usage in run.usage.values()]
    cost = "cost unknown" if None in costs or not costs else phrases.money(sum(filter(None, costs)))
    return f"{sum(usage.calls for usage in run.usage.values()):,} calls, {cost}"


def _commands(comparison: Comparison) -> list[str]:
    config = broken.config_option(comparison)
    bisect = ["tracker", "bisect", *(config if comparison.review else [comparison.candidate.run_id])]
    commands = _to_reproduce(comparison, config)
    return [*commands, shlex.join(bisect)] if phrases.can_bisect(comparison) else commands


def _to_reproduce(comparison: Comparison, config: list[str]) -> list[str]:
    if (review := comparison.review) is None:
        return [shlex.join(["tracker", "compare", comparison.baseline.run_id, comparison.candidate.run_id])]
    gate = ["tracker", "gate", "--base", review.base[:12], *config]
    if review.pull_request is None:
        return [shlex.join(gate)]
    test_merge = [
        ["git", "fetch", "origin", f"pull/{review.pull_request.number}/head", review.base],
        ["git", "switch", "--detach", review.pull_request.head_sha[:12]],
        ["git", "merge", review.base[:12]],
    ]
    return [shlex.join(command) for command in (*test_merge, gate)]


def _links(comparison: Comparison, report_url: str | None) -> list[str]:
    urls = {
        "Full report": report_url,
        "Baseline in MLflow": comparison.links.get("baseline"),
        "Candidate in MLflow": comparison.links.get("candidate"),
    }
    return [markdown.link(label, url) for label, url in urls.items() if url]
