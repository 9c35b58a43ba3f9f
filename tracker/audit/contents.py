"""What a bundle holds, and the files that each part is kept in.

Bundles of a released format must verify for ever, so a change to these files needs a new `FORMAT`.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from tracker.records import Case, Comparison, Evidence, Observation, Recheck, Record, Reference, Run
from tracker.records.audits import Attempt, Promotion

FORMAT = 2

_OBSERVATION = TypeAdapter(Observation)
_SIDES = ("baseline", "candidate")


@dataclass(frozen=True)
class Upgrade:
    """A comparison, a promotion, or the two together. There is evidence if the comparison was evaluated."""

    comparison: Comparison | None
    evidence: Evidence | None
    attempts: tuple[Attempt, ...] = ()
    promotion: Promotion | None = None

    @property
    def references(self) -> list[Reference]:
        return [one for one in (self.evidence.baseline, self.evidence.anchor) if one] if self.evidence else []

    @property
    def runs(self) -> list[Run]:
        return [*(one.run for one in self.references), self.evidence.candidate] if self.evidence else []


class Index(Record):
    """The predicate of the manifest's in-toto statement."""

    format: int = FORMAT
    project: str
    upgrades: tuple[str, ...]
    redacted: tuple[str, ...] = ()
    libraries: dict[str, str] = {}
    """Those that made the export. Each run lists its own."""


def folders(count: int) -> tuple[str, ...]:
    return tuple(f"upgrades/{number:03}" for number in range(1, count + 1))


class _History(Record):
    promotion: Promotion | None = None
    attempts: tuple[Attempt, ...] = ()


def write_upgrade(folder: str, upgrade: Upgrade) -> Iterator[tuple[str, bytes]]:
    yield f"{folder}/history.json", _json(_History(promotion=upgrade.promotion, attempts=upgrade.attempts))
    if upgrade.comparison:
        yield f"{folder}/comparison.json", _json(upgrade.comparison)
    for run in upgrade.runs:
        yield f"runs/{run.run_id}/run.json", _json(run)
        yield (
            f"runs/{run.run_id}/cases.jsonl",
            _lines(c.model_dump_json(exclude_defaults=True).encode() for c in run.cases),
        )
        yield f"runs/{run.run_id}/observations.jsonl", _observations(run.observations)
    for reference in upgrade.references:
        for side in _SIDES if reference.recheck else ():
            yield (
                f"{folder}/rechecks/{reference.run.run_id}/{side}.jsonl",
                _observations(getattr(reference.recheck, side)),
            )


def read_upgrade(folder: str, files: Mapping[str, bytes]) -> Upgrade:
    """Raises `KeyError` for a missing file and `ValueError` for a malformed one."""
    history = _History.model_validate_json(files[f"{folder}/history.json"])
    upgrade = Upgrade(None, None, history.attempts, history.promotion)
    if f"{folder}/comparison.json" not in files:
        return upgrade
    comparison = Comparison.model_validate_json(files[f"{folder}/comparison.json"])
    if not comparison.evaluated:
        return replace(upgrade, comparison=comparison)

    def reference(one: Comparison) -> Reference:
        names = [f"{folder}/rechecks/{one.baseline.run_id}/{side}.jsonl" for side in _SIDES]
        recheck = Recheck(*(_read_observations(files[name]) for name in names)) if names[0] in files else None
        return Reference(_read_run(one.baseline.run_id, files), recheck, one.frozen)

    anchor = reference(comparison.anchor) if comparison.anchor else None
    evidence = Evidence(_read_run(comparison.candidate.run_id, files), reference(comparison), anchor)
    return replace(upgrade, comparison=comparison, evidence=evidence)


def _read_run(run_id: str, files: Mapping[str, bytes]) -> Run:
    header: dict[str, Any] = json.loads(files[f"runs/{run_id}/run.json"])
    cases = [Case.model_validate_json(line) for line in files[f"runs/{run_id}/cases.jsonl"].splitlines()]
    return Run(**header, cases=cases, observations=_read_observations(files[f"runs/{run_id}/observations.jsonl"]))


def _read_observations(content: bytes) -> list[Observation]:
    return [_OBSERVATION.validate_json(line) for line in content.splitlines()]


def _observations(observations: Iterable[Observation]) -> bytes:
    return _lines(_OBSERVATION.dump_json(one, exclude_defaults=True) for one in observations)


def _json(record: Record) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def _lines(lines: Iterable[bytes]) -> bytes:
    return b"".join(line + b"\n" for line in lines)
