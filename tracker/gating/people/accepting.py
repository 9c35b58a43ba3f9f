"""Records that what some cases now do is deliberate."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from tracker import secrets
from tracker.analysis.reviewing import case_fields, change_fields, steady_reply
from tracker.config import Config, suggest
from tracker.disclosure import Disclosure
from tracker.errors import TrackerError, UsageError
from tracker.gating.comparing import configured_version
from tracker.gating.decisions import FILE, add_decisions
from tracker.gating.pull_request.base import checked_out
from tracker.git import git, user_name
from tracker.records import Acceptance, Case, Comparison, Evidence
from tracker.records.decisions import Decided
from tracker.runner.setup import suites_of
from tracker.store import Store
from tracker.words import case_name, is_made_up, listed


def accept(config: Config, store: Store, names: Sequence[str], reason: str, by: str | None) -> Decided:
    """Each name is a case's id, or the start of its prompt."""
    if not names or not reason.strip():
        raise UsageError('Name the cases, and say why: tracker accept CASE... --reason "...".')
    comparison = gate_meant(config, store)
    evidence = store.evidence_of(comparison) if comparison else None
    today = cases_today(config, store)
    judged = evidence.candidate.cases if evidence else today
    worse = {(c.suite, c.id) for c in comparison.changes if c.direction == "worse"} if comparison else set()
    shared = {"reason": secrets.scrub(reason.strip()), "by": by or user_name(config.root)}
    if evidence:
        shared |= change_fields(evidence)

    entries, unedited, keys_today = [], [], {case.key for case in today}
    for name in dict.fromkeys(names):
        cases = named(name, judged) or named(name, today) or removed_cases(name, config, store)
        cases = [case for case in cases if (case.suite, case.id) in worse] or cases
        if len({case.id for case in cases}) > 1:
            raise UsageError(f"{name} fits several cases: {listed([case.id for case in cases], 5)}. Give an id.")
        if not cases and not is_made_up(name):  # A made-up id is in no file, so git cannot find one that was removed.
            raise UsageError(f"There is no case {name}. {suggest(name, [case.id for case in (*judged, *today)])}")
        described = [_described(case, evidence) for case in cases] or [{"case": name}]
        entries += [Acceptance(at=datetime.now(UTC), **shared | one) for one in described]
        unedited += [case for case in cases if case.key in keys_today]
    path = add_decisions(config, entries)
    return Decided(file=str(path), entries=tuple(entries), notes=tuple(_notes(unedited, comparison)))


def gate_meant(config: Config, store: Store) -> Comparison | None:
    """The comparison that the user has just read, unless the target has been edited since."""
    newest = store.comparisons.newest(lambda one: one.evaluated)
    if newest is None or config.target is None or newest.candidate.version.kind == "imported":
        return newest
    is_configured = configured_version(config, store)
    if newest.exit_code and is_configured(newest.baseline.version):
        return newest  # No file was edited, so the candidate came from `--set` or is a stored run.
    return store.comparisons.newest(lambda one: one.evaluated and is_configured(one.candidate.version))


def cases_today(config: Config, store: Store) -> list[Case]:
    return [case for one in suites_of(config, store) for case in one.cases] if config.suites else []


def named(name: str, cases: Sequence[Case]) -> list[Case]:
    start = " ".join(name.strip('"').removesuffix("…").split())
    by_id = [case for case in cases if case.id == name]
    by_prompt = [case for case in cases if " ".join(case.whole_prompt.split()) == start]
    by_start = (case for case in cases if len(start) >= 8 and " ".join(case.whole_prompt.split()).startswith(start))
    return by_id or by_prompt or [*by_start]


def removed_cases(name: str, config: Config, store: Store) -> list[Case]:
    """A pull request is judged on its base's cases, so it may have to accept one that it deletes or rewords."""
    removal = git(config.root, "log", "-1", "--format=%H", f"-S{name}", "--", ".", f":!{FILE}")
    for commit in ["HEAD", f"{removal}^"] if removal else ["HEAD"]:
        with suppress(TrackerError), checked_out(config, commit) as earlier:
            if earlier.config and (cases := named(name, cases_today(earlier.config, store))):
                return cases
    return []


def _described(case: Case, evidence: Evidence | None) -> dict[str, str | None]:
    """The file is committed, so it says nothing of a sensitive case's text."""
    if evidence is None or case.key in Disclosure([evidence.baseline.run, evidence.candidate]).sensitive:
        return {**case_fields(case, is_sensitive=True)}
    recheck = evidence.baseline.recheck
    drawn = [*evidence.candidate.observations, *(recheck.candidate if recheck else ())]
    return {**case_fields(case, is_sensitive=False), "reply": steady_reply(case, drawn)}


def _notes(unedited: Sequence[Case], comparison: Comparison | None) -> list[str]:
    notes = []
    if unedited:
        names = listed([case_name(case.id, case.whole_prompt) for case in unedited], 5)
        notes.append(f"If you have not yet, update what is expected of {names}, so that later changes are held to it.")
    if blocking := [case_name(case.id, case.whole_prompt) for case in unedited if case.must_pass]:
        notes.append(f"A must_pass case blocks until it is updated: {listed(blocking, 5)}.")
    if comparison is None:
        notes.append(
            "No gate here has seen this version, so this counts only in a pull request (`gate --base`). "
            "For the promoted baseline, run `tracker gate` first."
        )
    return notes
