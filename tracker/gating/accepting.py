"""Records that what some cases now do is deliberate."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from tracker import secrets
from tracker.config import Config, ModelSpec, suggest
from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.gating.decisions import add_decisions, reply_digest
from tracker.git import git, user_name
from tracker.records import QUESTIONS, Acceptance, Case, Comparison, Evidence
from tracker.records.decisions import Accepted
from tracker.runner.footprints.checking import as_target, is_current
from tracker.runner.setup import suites_of, with_prompt
from tracker.store import Store
from tracker.words import case_name, is_made_up, listed, shorten

_STEADY = 4
"""If a case got this many samples and they are all the same, only that reply is accepted."""


def accept(config: Config, store: Store, names: Sequence[str], reason: str, by: str | None) -> Accepted:
    """Each name is a case's id, or the start of its prompt."""
    if not names or not reason.strip():
        raise UsageError('Name the cases, and say why: tracker accept CASE... --reason "...".')
    comparison = _gate_of_work_tree(config, store)
    evidence = store.evidence_of(comparison) if comparison else None
    today = [case for one in suites_of(config, store) for case in one.cases] if config.suites else []
    judged = evidence.candidate.cases if evidence else today
    worse = {(c.suite, c.id) for c in comparison.changes if c.direction == "worse"} if comparison else set()
    shared = {"reason": secrets.scrub(reason.strip()), "by": by or user_name(config.root)}
    if evidence:
        baseline = evidence.baseline.run
        origin = (baseline.derived_from or baseline.replies_from) if baseline.purpose == "derived" else None
        shared |= {"baseline": origin or baseline.run_id, "candidate": evidence.candidate.version.fingerprint}

    entries, unedited, keys_today = [], [], {case.key for case in today}
    for name in dict.fromkeys(names):
        cases = _named(name, judged) or _named(name, today)
        cases = [case for case in cases if (case.suite, case.id) in worse] or cases
        if len({case.id for case in cases}) > 1:
            raise UsageError(f"{name} fits several cases: {listed([case.id for case in cases], 5)}. Give an id.")
        if not cases and not _was_removed(name, config):
            raise UsageError(f"There is no case {name}. {suggest(name, [case.id for case in (*judged, *today)])}")
        described = [_described(case, evidence) for case in cases] or [{"case": name}]
        entries += [Acceptance(at=datetime.now(UTC), **shared | one) for one in described]
        unedited += [case for case in cases if case.key in keys_today]
    path = add_decisions(config, entries)
    return Accepted(file=str(path), entries=tuple(entries), notes=tuple(_notes(unedited, comparison)))


def _gate_of_work_tree(config: Config, store: Store) -> Comparison | None:
    """The newest comparison, unless the target has been edited since."""
    newest = store.comparisons.newest()
    if newest is None or not newest.evaluated:
        return None
    if config.target and newest.candidate.version.kind != "imported":
        with suppress(UsageError):  # A variable that the target reads may not be set in this shell.
            target = as_target(ModelSpec.resolve(with_prompt(config.target, store), config.root), config)
            return newest if is_current(newest.candidate.version, target) else None
    return newest


def _named(name: str, cases: Sequence[Case]) -> list[Case]:
    start = " ".join(name.strip('"').removesuffix("…").split())
    by_id = [case for case in cases if case.id == name]
    by_prompt = [case for case in cases if " ".join(case.whole_prompt.split()) == start]
    by_start = (case for case in cases if len(start) >= 8 and " ".join(case.whole_prompt.split()).startswith(start))
    return by_id or by_prompt or [*by_start]


def _was_removed(name: str, config: Config) -> bool:
    """A pull request is judged on its base's cases, so it may have to accept one that it deletes or rewords."""
    return is_made_up(name) or bool(git(config.root, "log", "-1", "--format=%H", f"-S{name}", "--", "."))


def _described(case: Case, evidence: Evidence | None) -> dict[str, str | None]:
    """The file is committed, so it says nothing of a sensitive case's text."""
    fields: dict[str, str | None] = {"case": case.id, "suite": case.suite}
    if evidence is None or case.key in Disclosure([evidence.baseline.run, evidence.candidate]).sensitive:
        return fields
    recheck = evidence.baseline.recheck
    drawn = (*evidence.candidate.observations, *(recheck.candidate if recheck else ()))
    replies = [reply_digest(one) for one in drawn if one.case == case.key and one.probe in QUESTIONS]
    is_steady = len(replies) >= _STEADY and len(set(replies)) == 1
    prompt = shorten(case.whole_prompt, 80) if is_made_up(case.id) else None
    return fields | {"prompt": prompt, "reply": replies[0] if is_steady else None}


def _notes(unedited: Sequence[Case], comparison: Comparison | None) -> list[str]:
    notes = []
    if unedited:
        names = listed([case_name(case.id, case.whole_prompt) for case in unedited], 5)
        notes.append(f"Now update what is expected of {names}, or the next wrong reply there will go unseen.")
    if blocking := [case_name(case.id, case.whole_prompt) for case in unedited if case.must_pass]:
        notes.append(f"A must_pass case blocks until it is updated: {listed(blocking, 5)}.")
    if comparison is None:
        notes.append(
            "No gate here has seen this version, so this counts only in a pull request (`gate --base`). "
            "For the promoted baseline, run `tracker gate` first."
        )
    return notes
