"""Gathers the evidence for an upgrade, or for every promotion in a period, into a bundle."""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path

from tracker.audit import archive, contents
from tracker.audit.contents import ENVELOPE, MANIFEST, Index, Upgrade, folders, records, sha256
from tracker.audit.private import PrivateText
from tracker.audit.redaction import Redactor, chosen_kinds
from tracker.audit.views import views
from tracker.config import Config
from tracker.errors import StoreError, UsageError
from tracker.gating.comparing import compare, save_comparison
from tracker.libraries import installed
from tracker.records import Comparison, Run
from tracker.records.commands.audits import Attempt, Promotion
from tracker.reporting.files import File, write_bytes
from tracker.store import Store


def of_upgrade(config: Config, store: Store, baseline: Run, candidate: Run) -> Upgrade:
    # A gate may have used the baseline regraded, or run again.
    for comparison in reversed(store.comparisons.of(candidate.run_id)):
        if baseline.run_id in ((used := comparison.baseline).run_id, used.derived_from, used.replies_from):
            break
    else:
        comparison = save_comparison(*compare(config, store, baseline, candidate), store)
        if config.judge and config.side_by_side and not comparison.side_by_side:
            warning = "Warning: an export calls no judge. To have its findings in the bundle, run first: %s"
            logging.getLogger("tracker").warning(warning, f"tracker compare {baseline.name} {candidate.name}")
    promotions = [one for one in store.promotions.all() if one.is_of(comparison.candidate)]
    # The main one is the last that rested on this comparison, or else the last.
    promotions.sort(key=lambda one: one.gated_by == Attempt.of(comparison))
    upgrade = _upgrade(store, comparison, promotions.pop() if promotions else None, baseline, candidate)
    return replace(upgrade, other_promotions=tuple(promotions))


def promoted_between(store: Store, first: date, last: date) -> list[Promotion]:
    every = store.promotions.all()
    if not (promotions := [one for one in every if first <= one.at.date() <= last]):
        raise UsageError(f"The project {store.project} has no promotion{' in that period' if every else ''}.")
    return promotions


def of_promotion(store: Store, promotion: Promotion) -> Upgrade:
    """A promotion stays on the record when the runs behind it are gone."""
    gate = promotion.gated_by
    attempts = _attempts(store, gate.candidate_id if gate else "", promotion.pull_request)
    comparison = next((one for one in attempts if Attempt.of(one) == gate), None)
    deleted = _deleted(store, promotion, comparison)
    if comparison:
        with _unless_lost(bool(deleted)):
            return _upgrade(store, comparison, promotion)
    elif gate and not deleted:
        raise StoreError(f"The comparison on which {promotion.name} was promoted is no longer in the store.")
    # With no gate, none of its pull request's was of the merged version, and an auditor should still see them.
    earlier = tuple(Attempt.of(one) for one in attempts if one.created <= promotion.at)
    return Upgrade(None, None, earlier, promotion, deleted=deleted)


def _attempts(store: Store, candidate_id: str, pull_request: int | None) -> list[Comparison]:
    found: list[Comparison] = []
    if candidate_id:
        with _unless_lost(store.promotions.is_deleted(candidate_id)):
            found += store.comparisons.of(candidate_id)
    if pull_request is not None:
        found += store.comparisons.of_pull_request(pull_request)
        for run_id in store.promotions.deleted_from(pull_request):
            with _unless_lost(is_deleted=True):
                found += [one for one in store.comparisons.of(run_id) if _pull_request(one) == pull_request]
    return sorted({Attempt.of(one): one for one in found}.values(), key=lambda one: one.created)


def _upgrade(store: Store, comparison: Comparison, promotion: Promotion | None, *loaded: Run) -> Upgrade:
    attempts = _attempts(store, comparison.candidate.run_id, _pull_request(comparison))
    earlier = tuple(Attempt.of(one) for one in attempts if one.created <= comparison.created)
    deleted, evidence = _deleted(store, promotion, comparison), None
    if comparison.evaluated:
        restored = [store.promotions.read_run(run_id) for run_id in _run_ids(comparison) if run_id in deleted]
        evidence = store.evidence_of(comparison, *loaded, *restored)
    return Upgrade(comparison, evidence, earlier, promotion, deleted=deleted)


def _pull_request(comparison: Comparison) -> int | None:
    return comparison.review.pull_request.number if comparison.review and comparison.review.pull_request else None


def _run_ids(comparison: Comparison) -> list[str]:
    anchor = [comparison.anchor.baseline.run_id] if comparison.anchor else []
    return [comparison.baseline.run_id, comparison.candidate.run_id, *anchor]


def _deleted(store: Store, promotion: Promotion | None, comparison: Comparison | None) -> tuple[str, ...]:
    ids = _run_ids(comparison) if comparison else []
    if promotion:
        ids += [promotion.run_id, promotion.gated_by.candidate_id if promotion.gated_by else ""]
    return tuple(run_id for run_id in dict.fromkeys(ids) if run_id and store.promotions.is_deleted(run_id))


@contextmanager
def _unless_lost(is_deleted: bool) -> Iterator[None]:
    """A deleted run's files last only until MLflow clears them away."""
    try:
        yield
    except StoreError as error:
        if not is_deleted:
            raise
        logging.getLogger("tracker").warning("The bundle lacks the evidence of a deleted run. %s", error.message)


def write_bundle(
    config: Config,
    upgrades: Sequence[Upgrade],
    out: Path,
    redact: Collection[str],
    key: File | None,
    *,
    include_sensitive: bool,
) -> Path:
    """A suite that is marked sensitive today is so in its earlier runs too."""
    marked = (suite for suite in config.suites if suite.sensitive)
    names = {suite.name or (Path(suite.cases).stem if isinstance(suite.cases, str) else "cases") for suite in marked}
    packed = bundle(config.project, upgrades, redact, key, include_sensitive=include_sensitive, sensitive=names)
    return write_bytes(out, packed)


def bundle(
    project: str,
    upgrades: Sequence[Upgrade],
    redact: Collection[str] = (),
    key: File | None = None,
    *,
    include_sensitive: bool = False,
    sensitive: Collection[str] = (),
) -> bytes:
    """The same upgrades, redaction and key give the same bytes. `sensitive` names suites that runs may not mark."""
    private = PrivateText(upgrades, sensitive)
    redacted = chosen_kinds([*redact, *(() if include_sensitive else private.kinds)])
    signer = None
    if key:
        from tracker.audit.signing import Signer

        signer = Signer(Path(key))
    index = Index(
        project=project,
        upgrades=folders(len(upgrades)),
        redacted=redacted,
        exposed=tuple(kind for kind in private.kinds if kind not in redacted),
        libraries=installed(),
        key_id=signer.key_id if signer else None,
    )
    if index.redacted:
        upgrades = list(map(Redactor(index.redacted, private).upgrade, upgrades))
    files = records(index, upgrades) | views(index, upgrades)
    statement = {
        "_type": contents.STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": sha256(files[name])}} for name in sorted(files)],
        "predicateType": contents.PREDICATE_TYPE,
        "predicate": index.model_dump(mode="json"),
    }
    files[MANIFEST] = json.dumps(statement, indent=2).encode() + b"\n"
    if signer:
        files[ENVELOPE] = signer.sign(files[MANIFEST])
    return archive.pack(files)
