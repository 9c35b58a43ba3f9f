"""A comparison as a pull request's comment: the verdict and why, then only what a reviewer needs."""

import shlex
from collections import Counter
from typing import NamedTuple

from tracker.records import Change, Check, Comparison, RunHeader
from tracker.reporting import markdown, phrases, reviews

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters. Bytes are the strictest way to count them, and the rest is for a marker."""

NOT_EVALUATED = "Not evaluated"
_UNEVALUATED = {"pass": "Nothing to evaluate", "inconclusive": "Nothing to compare yet", "invalid": NOT_EVALUATED}
_ORDER = ("regression", "waived", "improvement", "unchanged")


class _Room(NamedTuple):
    items: int
    examples: int
    characters: int


_ROOMS = (_Room(15, 6, 4_000), _Room(8, 2, 600), _Room(1, 0, 100))


def comment(comparison: Comparison, report_url: str | None = None) -> str:
    """Shrinks by showing less of each part, never by cutting the page, which could leave a fold or a fence open."""
    for room in _ROOMS:
        page = markdown.render(
            "comment.md.j2",
            longest=room.characters,
            c=comparison,
            most=room.items,
            headline=headline(comparison),
            examples=_examples(comparison)[: room.examples],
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
    return f"{said}, with a waiver" if comparison.exit_code == 0 and reviews.waivers(comparison) else said


def _leading(comparison: Comparison) -> list[Check]:
    """The checks that moved or that leave the verdict open, worst first. Those of an invalid run show nothing."""
    if comparison.verdict == "invalid":
        return []
    is_open = comparison.verdict == "inconclusive"
    checks = [
        c
        for c in comparison.checks
        if c.status != "unchanged"
        or c.suspicious
        or (is_open and not (c.category or c.cleared) and c.tolerance is None)
    ]
    return sorted(
        checks, key=lambda c: (_ORDER.index(c.status), c.category is not None, -abs(c.as_share(c.difference)))
    )


def _examples(comparison: Comparison) -> list[Change]:
    """Those behind a regression come first. Categories take turns, so that a few examples show each of them."""
    moved = {(check.metric, check.category) for check in _leading(comparison)}
    seen: Counter[tuple[str, str]] = Counter()

    def rank(change: Change) -> tuple[int, ...]:
        seen[kind := (change.direction, change.category)] += 1
        is_flaky, is_aside = change.recheck == "flaky", (change.metric, change.category) not in moved
        return not change.regressed, is_flaky, is_aside, change.direction == "better", seen[kind]

    return sorted(comparison.changes, key=rank)


def _spent(run: RunHeader) -> str:
    costs = [usage.cost for usage in run.usage.values()]
    cost = "cost unknown" if None in costs or not costs else phrases.money(sum(filter(None, costs)))
    return f"{sum(usage.calls for usage in run.usage.values()):,} calls, {cost}"


def _commands(comparison: Comparison) -> list[str]:
    review = comparison.review
    config = ["--config", review.config] if review and review.config != "tracker.yaml" else []
    bisect = ["tracker", "bisect", *(config if review else [comparison.candidate.run_id])]
    return _to_reproduce(comparison, config) + [shlex.join(bisect)] * phrases.can_bisect(comparison)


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
