"""Checks a bundle's digests and signature, and recomputes its verdicts from its observations.

Every file must be listed, present, unchanged and part of an upgrade. No upgrade may appear twice, and each one's last
attempt at the gate must be its comparison. Nothing is unpacked to disk. Reasons that are worded otherwise, as another
release may word them, only warn; so does a removed signature when no key is given.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tracker.analysis.summary import run_metrics
from tracker.audit import archive, contents
from tracker.audit.contents import ENVELOPE, MANIFEST, Index, Upgrade, folders, read_upgrade, records, rules_of, sha256
from tracker.audit.formats import FORMATS
from tracker.audit.recomputing import recompute, taken_as_stated
from tracker.audit.views import views
from tracker.errors import BundleUnsound
from tracker.records import Comparison
from tracker.records.commands.audits import Attempt, Promotion, Recomputed, Verification
from tracker.reporting.files import File

# The figures that a verdict rests on. Its wording may improve from release to release.
_FIGURES = {
    "verdict", "exit_code", "checks", "cases", "cases_needed", "recheck", "drift", "known_facts", "changed", "usage",
    "looks_worse", "tests", "baseline", "candidate", "policy", "paired", "side_by_side", "marks",
}  # fmt: skip


def verify_audit(file: File, key: File | None = None) -> Verification:
    """`key` is the signer's public key. Raises `BundleUnsound` with the cause, whatever is wrong."""
    files = archive.unpack(Path(file))
    if MANIFEST not in files:
        raise BundleUnsound(f"{MANIFEST} is missing, so this is no audit bundle.")
    key_id = None
    if ENVELOPE in files:
        from tracker.audit.signing import check

        key_id = check(files[ENVELOPE], files[MANIFEST], Path(key) if key else None)
    elif key:
        raise BundleUnsound(f"A key was given, but the bundle is not signed: {ENVELOPE} is missing.")
    try:
        index = _check_digests(files)
        upgrades = {folder: read_upgrade(folder, files) for folder in index.upgrades}
        recomputed = [one for pair in upgrades.items() for one in _check_verdict(*pair, index)]
        _check_history(upgrades, index)
        _check_derived(files, index, list(upgrades.values()))
    except KeyError as error:
        raise BundleUnsound(f"The records refer to {error}, which is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise BundleUnsound(f"A record is malformed: {' '.join(str(error).split())[:300]}") from None
    return Verification(
        project=index.project,
        files=len(files),
        signature="verified" if key_id else "not checked" if ENVELOPE in files else "unsigned",
        key_id=key_id,
        redacted=index.redacted,
        comparisons=tuple(recomputed),
        limits=(*_reworded(upgrades, recomputed), *_limits(index, upgrades, key_id, is_signed=ENVELOPE in files)),
    )


def _check_digests(files: Mapping[str, bytes]) -> Index:
    statement = json.loads(files[MANIFEST])
    if (statement["_type"], statement["predicateType"]) != (contents.STATEMENT_TYPE, contents.PREDICATE_TYPE):
        raise BundleUnsound(f"{MANIFEST} is no statement of this tracker's.")
    if statement["predicate"]["format"] not in FORMATS:
        raise BundleUnsound("The bundle has a format that this tracker does not know. Upgrade to verify it.")
    listed = {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}
    problems = [f"{name[:200]} is missing." for name in sorted(listed.keys() - files.keys())]
    for name in sorted(files.keys() - {MANIFEST, ENVELOPE}):
        if name not in listed:
            problems.append(f"{name} was added: the manifest does not list it.")
        elif listed[name] != sha256(files[name]):
            problems.append(f"{name} was changed: its digest is not the manifest's.")
    if len(listed) < len(statement["subject"]):
        problems.append("The manifest lists a file twice.")
    if problems:
        raise BundleUnsound("\n".join(problems[:20]))
    index = Index.model_validate(statement["predicate"])
    if not index.upgrades:
        raise BundleUnsound("The bundle holds no upgrade.")
    if index.upgrades != folders(len(index.upgrades)):
        raise BundleUnsound("The upgrades are not numbered in order: one was dropped, moved or repeated.")
    return index


def _check_history(upgrades: Mapping[str, Upgrade], index: Index) -> None:
    seen = set()
    for folder, upgrade in upgrades.items():
        gate, promotion = Attempt.of(upgrade.comparison) if upgrade.comparison else None, upgrade.promotion
        if not all(_belongs(one, upgrade, index) for one in upgrade.promotions):
            raise BundleUnsound(f"{folder}: the promotion names another comparison than the one beside it.")
        times = [attempt.created for attempt in upgrade.attempts]
        if times != sorted(times) or (gate and upgrade.attempts[-1:] != (gate,)):
            raise BundleUnsound(f"{folder}: the attempts do not lead up to the comparison beside them.")
        rules = rules_of(upgrade.comparison) if upgrade.comparison else None
        if upgrade.rules and (len(upgrade.rules) != len(times) or rules not in (None, upgrade.rules[-1])):
            raise BundleUnsound(f"{folder}: the rules of the attempts are not those of the comparison beside them.")
        if (promotion or gate) in seen:
            raise BundleUnsound(f"{folder} repeats an earlier upgrade.")
        seen.add(promotion or gate)


def _belongs(promotion: Promotion, upgrade: Upgrade, index: Index) -> bool:
    stated = upgrade.comparison
    if promotion.gated_by == (Attempt.of(stated) if stated else None):
        return True
    is_related = promotion.is_of(stated.candidate) if stated else bool(upgrade.deleted)
    return is_related and FORMATS[index.format].lists_every_promotion


def _check_derived(files: Mapping[str, bytes], index: Index, upgrades: list[Upgrade]) -> None:
    """A file that nothing checks must not pass as evidence just because the manifest lists it."""
    shown = views(index, upgrades)
    if extra := files.keys() - {MANIFEST, ENVELOPE, *records(index, upgrades), *shown}:
        raise BundleUnsound(f"{min(extra)} belongs to no upgrade, though the manifest lists it.")
    for name, content in shown.items():
        if files.get(name) != content:
            raise BundleUnsound(f"{name} does not say what the bundle's records say.")


def _check_verdict(folder: str, upgrade: Upgrade, index: Index) -> Iterator[Recomputed]:
    stated, evidence = upgrade.comparison, upgrade.evidence
    if stated is None or evidence is None:
        if upgrade.promotion is None or (stated and not _is_overridden_failure(stated)):
            raise BundleUnsound(f"{folder} holds no observations to support its verdict.")
        return
    found = recompute(stated, evidence, is_redacted=bool(index.redacted))
    if found.verdict != stated.verdict:
        raise BundleUnsound(f"{folder} states the verdict {stated.verdict}, but its observations give {found.verdict}.")
    for one, again in zip(stated.with_anchor, found.with_anchor, strict=False):
        # An older comparison's full statuses were derived when it was read, and are no part of its record.
        derived = None if one.format > 2 else {"checks": {"__all__": {"full_status"}}}
        _require_same(folder, *(side.model_dump(include=_FIGURES, exclude=derived) for side in (one, again)))
        _require_same(f"{folder}.broken", _failed_tests(one), _failed_tests(again))
        _require_same(f"{folder}.non_answers", one.non_answers.flags, again.non_answers.flags)
    for run in upgrade.runs:
        metrics = run_metrics(run)
        _require_same(f"runs/{run.run_id}.metrics", run.metrics, {key: metrics.get(key) for key in run.metrics})
    yield Recomputed(
        folder=folder,
        baseline=found.baseline.name,
        candidate=found.candidate.name,
        verdict=found.verdict,
        reasons=found.reasons,
    )


def _failed_tests(comparison: Comparison) -> tuple[object, ...]:
    kinds = (comparison.broken, comparison.unsettled, comparison.unproved)
    return tuple([(test.suite, test.id, test.metric, test.counts) for test in tests] for tests in kinds)


def _is_overridden_failure(stated: Comparison) -> bool:
    """The one verdict that stands with no runs: they could not be made, or an added must_pass case failed."""
    review = stated.review
    if review is None or review.override is None or stated.checks or stated.anchor:
        return False
    is_blocked = bool(review.added and review.added.blocking)
    return stated.verdict == "invalid" or (stated.verdict == "regression" and is_blocked)


def _require_same(where: str, stated: Any, found: Any) -> None:
    """Other machines' libraries may round the last digits otherwise."""
    if isinstance(stated, dict) and isinstance(found, dict) and stated.keys() == found.keys():
        for key in stated:
            _require_same(f"{where}.{key}", stated[key], found[key])
    elif isinstance(stated, tuple) and isinstance(found, tuple) and len(stated) == len(found):
        for number, pair in enumerate(zip(stated, found, strict=True)):
            _require_same(f"{where}[{number}]", *pair)
    elif stated != found and not (
        type(stated) is type(found) is float and math.isclose(stated, found, rel_tol=1e-6, abs_tol=1e-9)
    ):
        raise BundleUnsound(f"{where} is stated as {str(stated)[:80]}, but the observations give {str(found)[:80]}.")


def _reworded(upgrades: Mapping[str, Upgrade], recomputed: list[Recomputed]) -> Iterator[str]:
    """This may be an edit or another release's wording, so it is told and does not fail the bundle."""
    for found in recomputed:
        if (stated := upgrades[found.folder].comparison) and sorted(stated.reasons) != sorted(found.reasons):
            yield (
                f"{found.folder}: the cover's reasons were edited, or worded by another release. "
                f"The observations give these: {' '.join(found.reasons)}"
            )


def _limits(index: Index, upgrades: Mapping[str, Upgrade], key_id: str | None, *, is_signed: bool) -> Iterator[str]:
    if index.key_id and (not is_signed or key_id not in (None, index.key_id)):
        yield f"The cover names a signature by the key {index.key_id}, but that signature has been removed."
    if not key_id:
        unchecked = "Its signature was not checked; give the signer's public key with --key."
        why = unchecked if is_signed else "It is not signed."
        yield (
            f"{why} So this does not prove who made the bundle, or that it is the original: anyone could have changed "
            "the observations, the policy and the verdict together."
        )
    yield "Labels are taken as recorded. Nothing proves that a model gave these replies, or that they are graded well."
    yield "The policy, the anchor, approvals and earlier attempts are taken as stated."
    if index.redacted:
        stated = taken_as_stated([one.evidence for one in upgrades.values() if one.evidence])
        effect = f"so {stated} are taken as stated" if stated else "and no figure rests on it"
        yield f"Text is redacted ({', '.join(index.redacted)}), {effect}."
    lost = [f for f, one in upgrades.items() if not one.comparison and one.promotion and one.promotion.gated_by]
    if lost:
        yield f"The runs were deleted, so the verdict is taken as stated: {', '.join(lost)}."
    if unsupported := [folder for folder, one in upgrades.items() if not one.evidence and folder not in lost]:
        yield f"Promoted with no evaluation, so there is no verdict to recompute: {', '.join(unsupported)}."
