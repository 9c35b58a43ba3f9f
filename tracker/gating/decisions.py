"""The file of people's decisions, and which of its entries count in a gate.

It lies beside tracker.yaml and has one JSON object on each line, so that git can merge what two branches add.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock

from tracker.config import Config, validated
from tracker.errors import UsageError
from tracker.files import parse_json, read_text, typed
from tracker.records import QUESTIONS, Acceptance, Case, Observation, Run, digest
from tracker.reporting.files import write_files
from tracker.store.disk import make_home

FILE = "decisions.jsonl"
_MERGE_RULE = f"{FILE} merge=union"


def read_decisions(folder: Path) -> list[Acceptance]:
    """Raises `UsageError` with the line that is damaged."""
    entries = []
    for number, line in enumerate(_lines(folder / FILE), 1):
        if line.strip():
            where = f"{folder / FILE}, line {number}"
            if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
                raise UsageError(
                    f"{where} is left from a merge conflict. Keep both sides' lines, and delete the marks."
                )
            entries.append(validated(Acceptance, typed(parse_json(line, where)), where))
    return entries


def add_decisions(config: Config, entries: Iterable[Acceptance]) -> Path:
    """The lines are sorted, so that two branches seldom touch the same place. Where they do, git keeps both."""
    with FileLock(make_home(config.home) / "decisions.lock"):
        every = dict.fromkeys([*read_decisions(config.root), *entries])
        lines = sorted(json.dumps(one.model_dump(mode="json", exclude_none=True), ensure_ascii=False) for one in every)
        files = {FILE: lines}
        if _MERGE_RULE not in (attributes := _lines(config.root / ".gitattributes")):
            files[".gitattributes"] = [*attributes, _MERGE_RULE]
        return write_files(config.root, {name: "\n".join([*lines, ""]) for name, lines in files.items()})[0]


def for_stored_baseline(entries: Iterable[Acceptance], baseline: Run, candidate: Run) -> list[Acceptance]:
    """Those that were made for this very change. Another edit, or the next promotion, ends them."""
    origins = {baseline.run_id, baseline.derived_from, baseline.replies_from} - {None}
    made_for = [one for one in entries if one.baseline in origins and one.candidate == candidate.version.fingerprint]
    return still_true(made_for, candidate, candidate.cases)


def for_anchor(entries: Iterable[Acceptance], anchor: Run) -> list[Acceptance]:
    """All that were made since the anchor, as they are all part of the change from it."""
    return [entry for entry in entries if entry.at > anchor.created]


def still_true(entries: Iterable[Acceptance], candidate: Run, cases_after: Sequence[Case]) -> list[Acceptance]:
    """Without those whose case now gets another reply, or is `must_pass` and would block everyone after the merge."""
    kept, keys_after = [], {case.key for case in cases_after if case.must_pass}
    for entry in entries:
        keys = {case.key for case in candidate.cases if entry.is_of(case)}
        replies = {reply_digest(one) for one in candidate.observations if one.case in keys and one.probe in QUESTIONS}
        if keys and keys.isdisjoint(keys_after) and entry.reply in (None, *replies):
            kept.append(entry)
    return kept


def reply_digest(observation: Observation) -> str:
    return digest(observation.text)[:12]


def _lines(path: Path) -> list[str]:
    """Not `splitlines`, which also splits at separators that JSON leaves in a string."""
    return read_text(path).removesuffix("\n").split("\n") if path.exists() else []
