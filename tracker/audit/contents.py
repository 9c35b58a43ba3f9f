"""What a bundle holds, and the files that each part is kept in.

Bundles of a released format must verify for ever, so a change to these files needs a new one in formats.py.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter

from tracker.audit.formats import FORMATS
from tracker.records import SIDE_BY_SIDE, Case, Comparison, Evidence, Observation, Recheck, Record, Reference, Run
from tracker.records.commands.audits import Attempt, Promotion
from tracker.records.evidence import SIDES
from tracker.words import flattened

MANIFEST = "manifest.json"
ENVELOPE = "manifest.dsse.json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:llm-regression-tracker:audit"
DIGEST = "sha256:"
"""Starts what stands in for redacted text."""

_DECISIONS = "people's decisions"
_CASE = TypeAdapter(Case)
_OBSERVATION = TypeAdapter(Observation)


class Replaced(Record):
    """The baseline that a promotion took the place of."""

    run_id: str
    name: str | None = None
    model: str | None = None
    """These two are None if its run has been deleted."""
    first_promoted: datetime | None = None
    """For a rollback: when the promoted run had been the baseline before."""


def rules_of(comparison: Comparison) -> dict[str, str]:
    """All that says what a candidate must do to pass."""
    candidate = comparison.candidate
    rules = {f"gate.{key}": str(value) for key, value in flattened(comparison.policy.model_dump(mode="json"))}
    rules |= {f"test set {one.name}": f"{one.size} cases, {one.kind}, {one.digest[:12]}" for one in candidate.suites}
    rules |= {f"grader of {name}": version for name, version in candidate.graders.items()}
    if comparison.anchor:
        rules["pinned release"] = comparison.anchor.baseline.name
    if comparison.paired.get(SIDE_BY_SIDE):
        rules["side-by-side judge"] = "on"
    if people := len(comparison.decisions) + len(comparison.marks):
        rules[_DECISIONS] = str(people)
    return rules


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    changed = sorted(key for key in {*old, *new} if old.get(key) != new.get(key))
    return [f"{key}: {old.get(key, 'none')} → {new.get(key, 'none')}" for key in changed]


@dataclass(frozen=True)
class Upgrade:
    """A comparison, a promotion, or the two together. There is evidence if the comparison was evaluated."""

    comparison: Comparison | None
    evidence: Evidence | None
    attempts: tuple[Attempt, ...] = ()
    promotion: Promotion | None = None
    other_promotions: tuple[Promotion, ...] = ()
    """Of the same run. A promotion's `gated_by` says whether it rested on this comparison."""
    deleted: tuple[str, ...] = ()
    """The ids of its runs that have been deleted from the store."""
    made_by_export: bool = False
    """Whether no gate had compared the two runs, so that the export did."""
    rules: tuple[dict[str, str], ...] = ()
    """From format 3 on, what each attempt was judged by."""
    replaced: Replaced | None = None

    @property
    def rule_changes(self) -> list[list[str]]:
        """For each attempt, how its rules differ from those of the one before."""
        return [[], *(_differences(old, new) for old, new in pairwise(self.rules))]

    @property
    def has_changed_rules(self) -> bool:
        """To accept a case or correct a grade is to use the rules, not to change them."""
        return any(not change.startswith(_DECISIONS) for changes in self.rule_changes for change in changes)

    @property
    def promotions(self) -> list[Promotion]:
        return sorted(filter(None, (self.promotion, *self.other_promotions)), key=lambda one: one.at)

    @property
    def references(self) -> list[Reference]:
        return self.evidence.references if self.evidence else []

    @property
    def runs(self) -> list[Run]:
        return [*(one.run for one in self.references), self.evidence.candidate] if self.evidence else []


class Index(Record):
    """The predicate of the manifest's in-toto statement."""

    format: int = max(FORMATS)
    project: str
    upgrades: tuple[str, ...]
    redacted: tuple[str, ...] = ()
    exposed: tuple[str, ...] = ()
    """From format 3 on, the kinds of private text that it holds."""
    libraries: dict[str, str] = {}
    """Those that made the export. Each run lists its own."""
    key_id: str | None = None
    """Of the key that signed the export."""
    period: tuple[date | None, date | None] | None = None
    """From format 3 on, the first and last day, if it has every promotion between them. None is an open end."""


def folders(count: int) -> tuple[str, ...]:
    return tuple(f"upgrades/{number:03}" for number in range(1, count + 1))


class _History(Record):
    promotion: Promotion | None = None
    attempts: tuple[Attempt, ...] = ()
    other_promotions: tuple[Promotion, ...] = ()
    deleted: tuple[str, ...] = ()
    made_by_export: bool = False
    rules: tuple[dict[str, str], ...] = ()
    replaced: Replaced | None = None


def records(index: Index, upgrades: Sequence[Upgrade]) -> dict[str, bytes]:
    files = {}
    for folder, upgrade in zip(index.upgrades, upgrades, strict=True):
        history = _History.model_validate(upgrade, from_attributes=True)
        files[f"{folder}/history.json"] = _json(history)
        if upgrade.comparison:
            files[f"{folder}/comparison.json"] = _json(upgrade.comparison)
        for run in upgrade.runs:
            files[f"runs/{run.run_id}/run.json"] = _json(run)
            files[f"runs/{run.run_id}/cases.jsonl"] = _lines(_CASE, run.cases)
            files[f"runs/{run.run_id}/observations.jsonl"] = _lines(_OBSERVATION, run.observations)
        for reference in upgrade.references:
            if recheck := reference.recheck:
                place = f"{folder}/rechecks/{reference.run.run_id}"
                files |= {f"{place}/{side}.jsonl": _lines(_OBSERVATION, recheck.rows(side)) for side in SIDES}
    return files


def read_upgrade(folder: str, files: Mapping[str, bytes]) -> Upgrade:
    """Raises `KeyError` for a missing file and `ValueError` for a malformed one."""
    history = _History.model_validate_json(files[f"{folder}/history.json"])
    stated = files.get(f"{folder}/comparison.json")
    comparison = None if stated is None else Comparison.model_validate_json(stated)
    if comparison is None or not comparison.evaluated:
        return Upgrade(comparison, None, **dict(history))

    def reference(one: Comparison) -> Reference:
        names = [f"{folder}/rechecks/{one.baseline.run_id}/{side}.jsonl" for side in SIDES]
        recheck = Recheck.of_rows(*(_rows(_OBSERVATION, files[name]) for name in names)) if names[0] in files else None
        return Reference.of(one, _read_run(one.baseline.run_id, files), recheck)

    anchor = reference(comparison.anchor) if comparison.anchor else None
    evidence = Evidence(_read_run(comparison.candidate.run_id, files), reference(comparison), anchor)
    return Upgrade(comparison, evidence, **dict(history))


def _read_run(run_id: str, files: Mapping[str, bytes]) -> Run:
    cases = _rows(_CASE, files[f"runs/{run_id}/cases.jsonl"])
    observations = _rows(_OBSERVATION, files[f"runs/{run_id}/observations.jsonl"])
    return Run(**json.loads(files[f"runs/{run_id}/run.json"]), cases=cases, observations=observations)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _json(record: Record) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def _lines(kind: TypeAdapter[Any], rows: Iterable[Any]) -> bytes:
    return b"".join(kind.dump_json(row, exclude_defaults=True) + b"\n" for row in rows)


def _rows(kind: TypeAdapter[Any], lines: bytes) -> list[Any]:
    return list(map(kind.validate_json, lines.splitlines()))
