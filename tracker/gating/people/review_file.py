"""Takes in what a reviewer decided on the review page, once it is checked against what it refers to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tracker import secrets
from tracker.analysis.reviewing import change_fields, correctable
from tracker.config import Config, ModelSpec, validated
from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.files import parse_json, read_text
from tracker.gating.decisions import FILE, add_decisions, parse_decisions, read_decisions
from tracker.gating.people.accepting import cases_today, removed_cases
from tracker.metrics import declared
from tracker.records import QUESTIONS, Acceptance, Case, Evidence, Observation
from tracker.records.decisions import Correction, Decided, Entry, ReviewHeader, Vote
from tracker.store import Store
from tracker.words import counted, is_made_up

_CLOCK_ERROR = timedelta(days=1)
_NOUNS = {"correct": "grade", "vote": "vote", "accept": "acceptance", "note": "note"}


class Reviewed:
    """The two runs that a review page showed."""

    def __init__(self, evidence: Evidence) -> None:
        runs, recheck = (evidence.baseline.run, evidence.candidate), evidence.baseline.recheck
        fresh = (recheck.baseline, recheck.candidate) if recheck else ((), ())
        self._metrics, self._change = declared(*runs), change_fields(evidence)
        self._sensitive = Disclosure(runs).sensitive
        self._cases: dict[str, list[Case]] = defaultdict(list)
        for case in (*runs[0].cases, *runs[1].cases):
            self._cases[case.id].append(case)
        self._sides: list[dict[str, Observation]] = [
            {one.reply_id: one for one in (*later, *run.observations) if one.probe in QUESTIONS}
            for run, later in zip(runs, fresh, strict=True)
        ]

    def problem(self, entry: Entry) -> str | None:
        """Why the entry is not about these runs."""
        cases = {case.key: case for case in self._cases.get(entry.case, ()) if entry.is_of(case)}
        if not cases:
            return f"the runs that were reviewed have no case {entry.case}"
        if entry.prompt and any(key in self._sensitive for key in cases):
            return f"it quotes the prompt of {entry.case}, which is sensitive"
        if isinstance(entry, Acceptance):
            is_same = self._change == {"baseline": entry.baseline, "candidate": entry.candidate}
            return None if is_same else "it accepts another change than the one that was reviewed"
        old, new = self._sides
        for reply_id in entry.replies:
            reply = new.get(reply_id) or old.get(reply_id)
            if reply is None or reply.case not in cases:
                return f"{entry.case} has no reply {reply_id} in the runs that were reviewed"
        if isinstance(entry, Vote) and not any(a in old and b in new for a, b in (entry.replies, entry.replies[::-1])):
            return "a vote takes one reply of each version"
        if isinstance(entry, Correction):
            reply = new.get(entry.reply) or old[entry.reply]
            allowed = correctable(cases[reply.case], reply, self._metrics).get(entry.check)
            if allowed is None:
                return f"that reply has no grade for {entry.check} to correct"
            if isinstance(entry.grade, float) and not float(allowed[0]) <= entry.grade <= float(allowed[1]):
                return f"{entry.check} runs from {allowed[0]:g} to {allowed[1]:g}"
        return None


def take_in(config: Config, store: Store, path: Path) -> Decided:
    """Adds all of the file's new entries, or none."""
    lines = read_text(path).split("\n")
    if lines[0].lower().startswith("<!doctype"):
        raise UsageError(
            f"{path} is the report. Open it, choose Review and then Save, and give the file that it saves."
        )
    header = _header(lines[0], f"{path}, line 1")
    body = ["", *lines[1:]] if header else lines
    entries = parse_decisions(body, str(path))
    if not entries:
        raise UsageError(f"{path} holds no decisions.")

    evidence = _evidence(header, store) if header else None
    problems = map(Reviewed(evidence).problem, entries) if evidence else _unknown_cases(entries, config, store)
    numbers = (number for number, line in enumerate(body, 1) if line.strip())
    for number, entry, problem in zip(numbers, entries, problems, strict=True):
        if problem := problem or date_problem(entry):
            raise UsageError(secrets.scrub(f"{path}, line {number}: {problem}. Nothing was added."))

    remember_secrets(config)
    every, known = dict.fromkeys(map(without_secrets, entries)), set(read_decisions(config.root))
    new = tuple(entry for entry in every if entry not in known)
    notes = [f"{counted(len(every) - len(new), 'decision')} had been added before."] if len(new) < len(every) else []
    if new and not evidence:
        notes.append(
            "The runs that were reviewed are not in this store, so the replies could not be checked. "
            "Each grade or vote counts in any gate that meets the same reply."
        )
    file = add_decisions(config, new) if new else config.root / FILE
    return Decided(file=str(file), entries=new, notes=tuple(notes))


def tally(entries: Sequence[Entry]) -> str:
    """Such as "2 grades, 30 votes"."""
    kinds: Counter[str] = Counter(entry.kind for entry in entries)
    return ", ".join(counted(kinds[kind], noun) for kind, noun in _NOUNS.items() if kind in kinds) or "nothing"


def date_problem(entry: Entry) -> str | None:
    """An entry from the future would win over all that its reviewer says until then."""
    if entry.at > datetime.now(UTC) + _CLOCK_ERROR:
        return f"it is dated {entry.at:%Y-%m-%d}, which is in the future"
    return None


def remember_secrets(config: Config) -> None:
    secrets.remember_environment()
    for model in filter(None, (config.target, config.judge, config.attacker)):
        with suppress(UsageError):  # A variable that it reads may not be set in this shell.
            ModelSpec.resolve(model, config.root)


def without_secrets(entry: Entry) -> Entry:
    typed = {"reason": entry.reason, "by": entry.by, "prompt": entry.prompt}
    return entry.model_copy(update={name: secrets.scrub(text) for name, text in typed.items() if text})


def _header(line: str, where: str) -> ReviewHeader | None:
    """A file of bare entries has none."""
    fields = parse_json(line, where) if line.strip() else None
    is_header = isinstance(fields, dict) and fields.get("kind") == "review"
    return validated(ReviewHeader, fields, where) if is_header else None


def _evidence(header: ReviewHeader, store: Store) -> Evidence | None:
    """None if the report came from another store, as a CI job's does."""
    try:
        candidate = store.runs.load(header.candidate)
    except UsageError:
        return None
    comparison = store.comparisons.last(header.baseline, candidate.run_id)
    return store.evidence_of(comparison, candidate) if comparison else None


def _unknown_cases(entries: Sequence[Entry], config: Config, store: Store) -> list[str | None]:
    """With no runs to look at, the suites say which cases there are. A change may have removed some of them."""
    known = {case.id for case in cases_today(config, store)}
    missing = {entry.case for entry in entries if entry.case not in known} if known else set()
    unknown = {name for name in missing if not is_made_up(name) and not removed_cases(name, config, store)}
    if missing and missing == {entry.case for entry in entries}:
        unknown = {name for name in missing if is_made_up(name)} | unknown
    problem = "this project has no case {}. Check out the branch that was reviewed"
    return [problem.format(entry.case) if entry.case in unknown else None for entry in entries]
