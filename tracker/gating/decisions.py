"""The file of people's decisions, and which of its entries count in a gate.

It lies beside tracker.yaml and has one JSON object on each line, so that git can merge what two branches add.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tracker.analysis.reviewing import reply_digests
from tracker.config import Config, suggest, validated
from tracker.errors import UsageError
from tracker.files import parse_json, read_text, typed
from tracker.records import Acceptance, Case, Run
from tracker.records.decisions import KINDS, Entry, Mark
from tracker.reporting.files import write_files
from tracker.store.disk import make_home

FILE = "decisions.jsonl"
_MERGE_RULE = f"{FILE} merge=union"


def read_decisions(folder: Path) -> list[Entry]:
    return parse_decisions(_lines(folder / FILE), str(folder / FILE))


def parse_decisions(lines: Iterable[str], source: str) -> list[Entry]:
    """Raises `UsageError` with the line that is damaged."""
    entries = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"{source}, line {number}"
        if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise UsageError(f"{where} is left from a merge conflict. Keep both sides' lines, and delete the marks.")
        fields = typed(parse_json(line, where))
        kind = fields.get("kind", "accept") if isinstance(fields, dict) else "accept"
        if not isinstance(kind, str) or kind not in KINDS:
            raise UsageError(f"{where}: there is no kind {kind}. {suggest(str(kind), KINDS)}")
        entries.append(validated(KINDS[kind], fields, where))
    return entries


def add_decisions(config: Config, entries: Iterable[Entry], replacing: Collection[Entry] = ()) -> Path:
    """The lines are sorted, so that two branches seldom touch the same place. Where they do, git keeps both."""
    with FileLock(make_home(config.home) / "decisions.lock"):
        kept = [entry for entry in read_decisions(config.root) if entry not in replacing]
        every = dict.fromkeys([*kept, *entries])
        lines = sorted(json.dumps(one.model_dump(mode="json", exclude_none=True), ensure_ascii=False) for one in every)
        files = {FILE: lines}
        if _MERGE_RULE not in (attributes := _lines(config.root / ".gitattributes")):
            files[".gitattributes"] = [*attributes, _MERGE_RULE]
        return write_files(config.root, {name: "\n".join([*lines, ""]) for name, lines in files.items()})[0]


@dataclass(frozen=True)
class Decisions:
    """The entries that a gate may use."""

    settled: Sequence[Acceptance] = ()
    """Those in the project's file, or for a gate against git, in the base's."""
    added: Sequence[Acceptance] | None = None
    """For a gate against git: those that the change adds, and that count."""
    marks: Sequence[Mark] = ()
    """From both. They belong to replies, and so to no one change."""

    @classmethod
    def of(cls, settled: Sequence[Entry], added: Sequence[Entry] | None = None) -> "Decisions":
        old, new = ([one for one in side if isinstance(one, Acceptance)] for side in (settled, added or ()))
        marks = [one for one in (*settled, *(added or ())) if not isinstance(one, Acceptance)]
        return cls(old, None if added is None else new, marks)

    def for_baseline(self, baseline: Run, candidate: Run) -> list[Acceptance]:
        """Only those of this very change. Against a stored run, another edit or the next promotion ends them."""
        if self.added is not None:
            return _of_these_replies(self.added, candidate)
        origins = {baseline.run_id, baseline.derived_from, baseline.replies_from} - {None}
        own = [e for e in self.settled if e.baseline in origins and e.candidate == candidate.version.fingerprint]
        unedited = {case.key for case in baseline.cases if not case.since_baseline}
        must_pass = [case for case in candidate.cases if case.must_pass and case.key in unedited]
        return _of_these_replies(without_cases(own, must_pass), candidate)

    def for_anchor(self, anchor: Run, candidate: Run) -> list[Acceptance]:
        """All since the anchor are part of the change from it. An edited case needs none, as both meet its new form."""
        newer = [entry for entry in (*self.settled, *(self.added or ())) if entry.at > anchor.created]
        edited = [case for case in anchor.cases if case.since_baseline]
        return [entry for entry in without_cases(newer, edited) if any(map(entry.is_of, candidate.cases))]


def without_cases(entries: Iterable[Acceptance], cases: Sequence[Case]) -> list[Acceptance]:
    return [entry for entry in entries if not any(map(entry.is_of, cases))]


def _of_these_replies(entries: Iterable[Acceptance], candidate: Run) -> list[Acceptance]:
    """The newest for each case, unless the case is gone or now gets another reply than the one that was accepted."""
    kept = {}
    for entry in sorted(entries, key=lambda entry: entry.at):
        keys = frozenset(case.key for case in candidate.cases if entry.is_of(case))
        if keys and entry.reply in (None, *reply_digests(keys, candidate.observations)):
            kept[keys] = entry
    return list(kept.values())


def _lines(path: Path) -> list[str]:
    """Not `splitlines`, which also splits at separators that JSON leaves in a string."""
    return read_text(path).removesuffix("\n").split("\n") if path.exists() else []
