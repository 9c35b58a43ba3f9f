"""Records a person's grade of a reply."""

from contextlib import suppress
from datetime import UTC, datetime

from tracker import secrets
from tracker.analysis.overlays import changes_a_grade
from tracker.analysis.reviewing import Choices, case_fields, correctable
from tracker.config import Config, suggest
from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.gating.decisions import add_decisions, read_decisions
from tracker.gating.people.accepting import gate_meant, named
from tracker.git import user_name
from tracker.metrics import declared
from tracker.records import QUESTIONS, Run
from tracker.records.decisions import Correction, Decided
from tracker.store import Store
from tracker.words import listed, shorten


def correct(
    config: Config, store: Store, name: str, grade: str, reason: str, run: Run | None, check: str | None, by: str | None
) -> Decided:
    """Of the case's replies, it takes the first that has another grade, which is the one that the verdict shows."""
    if not reason.strip():
        raise UsageError('Say why: tracker correct CASE GRADE --reason "...".')
    comparison = store.comparisons.shown(run.run_id) if run else gate_meant(config, store)
    if run is None:
        if comparison is None:
            raise UsageError("No gate has judged this version yet. Run `tracker gate`, or name a run with --run.")
        run = store.runs.load(comparison.candidate.run_id)
    cases = named(name, run.cases)
    if not cases:
        raise UsageError(f"The run {run.name} has no case {name}. {suggest(name, [case.id for case in run.cases])}")
    if len({case.key for case in cases}) > 1:
        raise UsageError(f"{name} fits several cases: {listed([f'{c.id} in {c.suite}' for c in cases], 5)}.")
    case = cases[0]
    replies = [one for one in run.observations if one.case == case.key and one.probe in QUESTIONS and one.label]
    if not replies:
        raise UsageError(f"{case.id} has no graded reply in {run.name}, so there is nothing to correct.")
    check, value = _chosen(correctable(case, replies[0], declared(run)), grade.strip().lower(), check)

    disclosure = Disclosure([store.runs.load(comparison.baseline.run_id), run] if comparison else [run])
    flags = comparison.non_answers.flags if comparison and comparison.non_answers and check == "refusal" else ()
    non_answers = {flag.repeat for flag in flags if flag.side == "candidate" and flag.id == case.id}
    shared = case_fields(case, case.key in disclosure.sensitive)
    shared |= {"reason": secrets.scrub(reason.strip()), "by": by or user_name(config.root), "check": check}
    earlier = [one for one in read_decisions(config.root) if isinstance(one, Correction) and one.check == check]
    done = {one.reply for one in earlier if (one.by, one.grade) == (shared["by"], value)}
    options = [(one, Correction(reply=one.reply_id, grade=value, at=datetime.now(UTC), **shared)) for one in replies]
    changing = [(one, entry) for one, entry in options if changes_a_grade(entry, one) or one.repeat in non_answers]
    reply, entry = min(changing or options, key=lambda option: option[1].reply in done)

    notes = [] if disclosure.why_withheld(case) else [f"The reply, in {run.name}: {shorten(reply.text, 200)}"]
    if others := [one for one in earlier if one.reply == entry.reply and one.by != entry.by and one.grade != value]:
        notes.append(f"{others[-1].by} graded it as {others[-1].opinion}. While you disagree, neither grade counts.")
    return Decided(file=str(add_decisions(config, [entry])), entries=(entry,), notes=tuple(notes))


def _chosen(choices: Choices, grade: str, check: str | None) -> tuple[str, str | float]:
    """A check can be named without its `score.` or `assertion.`."""
    offered = "; ".join(f"{name}: {_in_words(allowed)}" for name, allowed in choices.items())
    if check:
        choices = {name: one for name, one in choices.items() if check in (name, name.partition(".")[2])}
    fitting = {name: value for name, allowed in choices.items() if (value := _value(grade, allowed)) is not None}
    if len(fitting) > 1:
        raise UsageError(f"{grade} fits several checks. Choose one with --check: {', '.join(fitting)}.")
    if not fitting:
        raise UsageError(
            f"This reply cannot be graded {grade}{f' for {check}' if check else ''}. It takes {offered}. "
            "If an assertion is wrong, edit the case, or use `tracker accept`."
        )
    return fitting.popitem()


def _value(grade: str, allowed: tuple[str, ...] | tuple[float, float]) -> str | float | None:
    if isinstance(allowed[0], str):
        return grade if grade in allowed else None
    with suppress(ValueError):
        if allowed[0] <= float(grade) <= float(allowed[1]):
            return float(grade)
    return None


def _in_words(allowed: tuple[str, ...] | tuple[float, float]) -> str:
    return " or ".join(map(str, allowed)) if isinstance(allowed[0], str) else "{:g} to {:g}".format(*allowed)
