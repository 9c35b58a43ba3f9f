"""Gathers the evidence for an upgrade, or for every promotion in a period, into a bundle."""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from tracker.audit import archive, contents
from tracker.audit.contents import ENVELOPE, MANIFEST, Index, Replaced, Upgrade, folders, records, rules_of, sha256
from tracker.audit.private import PrivateText
from tracker.audit.redaction import Redactor, chosen_kinds
from tracker.audit.views import views
from tracker.config import Config
from tracker.errors import StoreError, UsageError
from tracker.gating.comparing import verdict_on
from tracker.libraries import installed
from tracker.records import Comparison, Run, RunHeader
from tracker.records.commands.audits import Attempt, Promotion
from tracker.reporting.files import File, write_bytes
from tracker.store import Store


def of_upgrade(config: Config, store: Store, baseline: Run, candidate: Run) -> Upgrade:
    """Where no gate has compared the two, it does so itself, and stores nothing."""
    stored = store.comparisons.of(candidate.run_id)
    # A gate may have used the baseline regraded, or run again.
    used = (one for one in reversed(stored) if baseline.run_id in _origins(one.baseline))
    comparison, evidence = next(used, None), None
    if comparison is None:
        # Dated by its evidence, so that the same export gives the same bytes.
        when = max(baseline.created, candidate.created, *(one.created for one in stored)) + timedelta(microseconds=1)
        comparison, evidence = verdict_on(config, store, baseline, candidate, when=when)
        if config.judge and config.side_by_side and not comparison.side_by_side:
            warning = "Warning: an export calls no judge. To have its findings in the bundle, run first: %s"
            logging.getLogger("tracker").warning(warning, f"tracker compare {baseline.name} {candidate.name}")
    promotions = [one for one in store.promotions.all() if one.is_of(comparison.candidate)]
    # The main one is the last that rested on this comparison, or else the last.
    promotions.sort(key=lambda one: one.gated_by == Attempt.of(comparison))
    promotion = promotions.pop() if promotions else None
    if evidence:
        attempts = _with_attempts(Upgrade(comparison, evidence), [*stored, comparison])
        upgrade = replace(attempts, promotion=promotion, made_by_export=True, replaced=_replaced(store, promotion))
    else:
        upgrade = _upgrade(store, comparison, promotion, baseline, candidate)
    return replace(upgrade, other_promotions=tuple(promotions))


def _origins(run: RunHeader) -> tuple[str | None, ...]:
    return run.run_id, run.derived_from, run.replies_from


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
    upgrade = Upgrade(None, None, promotion=promotion, deleted=deleted, replaced=_replaced(store, promotion))
    return _with_attempts(upgrade, [one for one in attempts if one.created <= promotion.at])


def _with_attempts(upgrade: Upgrade, attempts: Sequence[Comparison]) -> Upgrade:
    return replace(upgrade, attempts=tuple(map(Attempt.of, attempts)), rules=tuple(map(rules_of, attempts)))


def _replaced(store: Store, promotion: Promotion | None) -> Replaced | None:
    if not promotion or "baseline" not in promotion.marks or promotion.previous_id in (None, promotion.run_id):
        return None
    run_id = str(promotion.previous_id)
    old = None if store.promotions.is_deleted(run_id) else store.runs.load_header(run_id)
    before = (one.at for one in store.promotions.all(promotion.run_id) if "baseline" in one.marks)
    first = min((at for at in before if at < promotion.at), default=None)
    return Replaced(run_id=run_id, name=old and old.name, model=old and old.version.model, first_promoted=first)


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
    if comparison.evaluated:  # A version that is asked afresh has a run for each attempt.
        twins = store.comparisons.of_version(comparison.candidate.version)
        attempts += [one for one in twins if one.baseline.run_id == comparison.baseline.run_id]
    earlier = {Attempt.of(one): one for one in attempts if one.created <= comparison.created}.values()
    deleted, evidence = _deleted(store, promotion, comparison), None
    if comparison.evaluated:
        restored = [store.promotions.read_run(run_id) for run_id in _run_ids(comparison) if run_id in deleted]
        evidence = store.evidence_of(comparison, *loaded, *restored)
    upgrade = Upgrade(comparison, evidence, promotion=promotion, deleted=deleted, replaced=_replaced(store, promotion))
    return _with_attempts(upgrade, sorted(earlier, key=lambda one: one.created))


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
    period: tuple[date | None, date | None] | None = None,
) -> Path:
    """A suite that is marked sensitive today is so in its earlier runs too."""
    marked = (suite for suite in config.suites if suite.sensitive)
    names = {suite.name or (Path(suite.cases).stem if isinstance(suite.cases, str) else "cases") for suite in marked}
    packed = bundle(
        config.project, upgrades, redact, key, include_sensitive=include_sensitive, sensitive=names, period=period
    )
    return write_bytes(out, packed)


def bundle(
    project: str,
    upgrades: Sequence[Upgrade],
    redact: Collection[str] = (),
    key: File | None = None,
    *,
    include_sensitive: bool = False,
    sensitive: Collection[str] = (),
    period: tuple[date | None, date | None] | None = None,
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
        period=period,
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
