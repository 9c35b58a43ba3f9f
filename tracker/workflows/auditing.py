"""Gathers the evidence for an upgrade, or for every promotion in a period, into a bundle."""

from collections.abc import Collection
from datetime import date
from os import PathLike
from pathlib import Path

from tracker.audit.contents import Upgrade
from tracker.audit.export import bundle
from tracker.errors import StoreError, UsageError
from tracker.records import Comparison, Run
from tracker.records.audits import Attempt, Promotion
from tracker.workflows.comparing import compare, evidence_of, keep, load_run
from tracker.workflows.project import Project

File = str | PathLike[str]


def export_audit(
    project: Project,
    baseline: Run | str,
    candidate: Run | str,
    out: File,
    *,
    key: File | None = None,
    redact: Collection[str] = (),
) -> Path:
    """The evidence for one upgrade: its stored comparison, which is made now if there is none. `key` signs it."""
    baseline, candidate = load_run(project, baseline), load_run(project, candidate)
    comparison = _last(project, baseline, candidate)
    if comparison is None:
        comparison = keep(project, compare(project, baseline, candidate))
    gated = [one for one in project.store.ledger.promotions() if one.gated_by == Attempt.of(comparison)]
    upgrade = _upgrade(project, comparison, gated[-1] if gated else None, baseline, candidate)
    return _write(project, [upgrade], out, key, redact)


def export_promotions(
    project: Project,
    out: File,
    *,
    since: date | None = None,
    until: date | None = None,
    last: bool = False,
    keep: bool = False,
    key: File | None = None,
    redact: Collection[str] = (),
) -> Path:
    """The evidence for each promotion from `since` through `until` (UTC), or only the `last`.

    `keep` also stores the bundle in MLflow, with the last promoted run.
    """
    every = project.store.ledger.promotions()
    promotions = [one for one in every if (since or date.min) <= one.at.date() <= (until or date.max)][
        -1 if last else 0 :
    ]
    if not promotions:
        raise UsageError(f"The project {project.config.project} has no promotion{' in that period' * bool(every)}.")
    path = _write(project, [_upgrade(project, _gate_of(project, one), one) for one in promotions], out, key, redact)
    if keep:
        project.store.ledger.keep_bundle(promotions[-1], path)
    return path


def _last(project: Project, baseline: Run, candidate: Run) -> Comparison | None:
    """A gate may have used the baseline regraded, or run again."""
    for one in reversed(project.store.comparisons.of(candidate.run_id)):
        if baseline.run_id in (one.baseline.run_id, one.baseline.derived_from, one.baseline.replies_from):
            return one
    return None


def _gate_of(project: Project, promotion: Promotion) -> Comparison | None:
    if (gate := promotion.gated_by) is None:
        return None
    for one in _attempts(project, gate.candidate_id, promotion.pull_request):
        if Attempt.of(one) == gate:
            return one
    raise StoreError(f"The comparison on which {promotion.name} was promoted is no longer in the store.")


def _attempts(project: Project, candidate_id: str, pull_request: int | None) -> list[Comparison]:
    comparisons = project.store.comparisons
    found = comparisons.of(candidate_id) if candidate_id else []
    found += comparisons.of_pull_request(pull_request) if pull_request is not None else []
    return sorted({Attempt.of(one): one for one in found}.values(), key=lambda one: one.created)


def _upgrade(project: Project, comparison: Comparison | None, promotion: Promotion | None, *loaded: Run) -> Upgrade:
    if comparison is None:
        assert promotion
        # None of its pull request's gates was of the merged version, and an auditor should still see them.
        earlier = (one for one in _attempts(project, "", promotion.pull_request) if one.created <= promotion.at)
        return Upgrade(None, None, tuple(map(Attempt.of, earlier)), promotion)
    pull = comparison.review.pull_request if comparison.review else None
    attempts = _attempts(project, comparison.candidate.run_id, pull.number if pull else None)
    return Upgrade(
        comparison,
        evidence_of(project, comparison, *loaded) if comparison.evaluated else None,
        tuple(Attempt.of(one) for one in attempts if one.created <= comparison.created),
        promotion,
    )


def _write(project: Project, upgrades: list[Upgrade], out: File, key: File | None, redact: Collection[str]) -> Path:
    content, path = bundle(project.config.project, upgrades, redact, Path(key) if key else None), Path(out)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return path
