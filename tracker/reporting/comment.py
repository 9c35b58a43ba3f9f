"""A comparison as a pull request's comment: the verdict and why, then only what a reviewer needs."""

import shlex
from typing import NamedTuple

from tracker.records import Comparison, RunHeader
from tracker.reporting import broken, markdown, phrases, reviews
from tracker.words import counted

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters. Bytes are the strictest way to count them, and the rest is for a marker."""

NOT_EVALUATED = "Not evaluated"
_UNEVALUATED = {"pass": "Nothing to evaluate", "inconclusive": "Nothing to compare yet", "invalid": NOT_EVALUATED}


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
            most_examples=room.examples,
            commands=_commands(comparison),
            links=_links(comparison, report_url),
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
