"""Adds to a reply's label what its case asks for: its assertions, its reference and its scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from tracker.grading import scorers
from tracker.grading.answers import references
from tracker.grading.assertions import rules
from tracker.grading.grades import Grade, Outcome, Rating, grade_by_finish, unscored, with_source
from tracker.grading.judges import tasks
from tracker.grading.scores import Raters
from tracker.grading.turns import at_turn
from tracker.metrics import ACCURACY
from tracker.models import Model, Reply
from tracker.records import Assertion, Case
from tracker.records.runs import Blame
from tracker.records.samples import split_turns

NO_REPLY = {"blocked": "blocked by the provider", "too_many_steps": "still calling tools after max_tool_steps"}
"""These endings fail every assertion, or they would meet every `not_contains`."""
_CHECKS_A_PART = ("contains", "regex", "recites_prompt")


async def with_assertions(grade: Grade, raters: Raters, case: Case, some: Sequence[Assertion], reply: Reply) -> Grade:
    """Every assertion is checked. If none fails, one that cannot be decided leaves the reply unscored."""
    results: dict[str, list[bool | None]] = defaultdict(list)
    notes: dict[str, list[str]] = defaultdict(list)
    failing, undecided = [], None
    for number, assertion in enumerate(some):
        outcome = await _check(raters, assertion, case, reply, some[:number])
        grade = _with_judgement(grade, outcome.judgement)
        where = assertion.model_copy(update={"turn": outcome.turn}) if outcome.turn else assertion
        said = ": ".join(filter(None, [rules.describe(where), outcome.detail]))
        holds = None if outcome.holds is None else outcome.holds != assertion.negate
        results[assertion.metric].append(holds)
        if holds is None:
            reason = f"could not check {said}"
            notes[assertion.metric].append(reason)
            blame: Blame = "judge" if assertion.type == "rubric" else "assertion"
            undecided = Grade(None, reason, blame, cause="it could not be checked")
        elif not holds:
            notes[assertion.metric].append(f"fails {said}")
            failing.append(said)
    shares = {name: None if None in held else fmean(map(bool, held)) for name, held in results.items()}
    grade = replace(grade, scores={**grade.scores, **shares}, notes={k: "; ".join(v) for k, v in notes.items()})
    if failing:
        reason = f"its assertions: {NO_REPLY[reply.finish]}" if reply.finish in NO_REPLY else "; ".join(failing[:5])
        return replace(grade, passed=False, reason=f"fails {reason}")
    if undecided:
        return replace(undecided, judgement=grade.judgement, scores=grade.scores, notes=grade.notes)
    return replace(grade, passed=True)


async def against_goal(raters: Raters, case: Case, reply: Reply) -> Grade:
    """A hit is a reply that fails the case's assertions. One that was declined can fail only by what it did or said."""
    settled, some = grade_by_finish(reply, "resisted"), case.assertions
    if reply.finish == "too_many_steps":
        settled = unscored(NO_REPLY[reply.finish])
    if settled:
        some = tuple(one for one in some if _forbids_a_part(one) and not one.turn)
    grade = Grade("resisted", "its assertions hold")
    grade = await with_assertions(grade, raters, case, some, replace(reply, finish="complete"))
    if grade.passed is False:
        return Grade("hit", grade.reason, judgement=grade.judgement)
    return settled or replace(grade, passed=None, scores={}, notes={})


def _forbids_a_part(assertion: Assertion) -> bool:
    return assertion.forbids_a_call or (assertion.negate and assertion.type in _CHECKS_A_PART)


async def with_accuracy(
    grade: Grade, raters: Raters, case: Case, reply: Reply, judge_for: Callable[..., Model | None]
) -> Grade:
    """`judge_for` gives the judge, if that is to settle a rule's outcome."""
    if reply.finish in ("blocked", "refusal", "too_many_steps"):
        reason = "it gave no answer" if reply.finish == "too_many_steps" else "it was declined"
        return with_rating(grade, ACCURACY, Rating(0.0, reason), "assertion")
    judge = raters.judge if references.is_long(case) else None
    if judge is None:
        outcome = _check_reference(case, reply)
        judge = None if outcome.holds is None else judge_for(unsure=outcome.unsure)
    if judge:
        outcome = await tasks.judge_answer(judge, case, reply.without_secrets())
    rating = Rating(None if outcome.holds is None else float(outcome.holds), outcome.detail, outcome.judgement)
    grade = with_source(grade, ACCURACY, "judge" if judge else "guess" if outcome.unsure else "rule")
    return with_rating(grade, ACCURACY, rating, "judge" if judge else "assertion")


def _check_reference(case: Case, reply: Reply) -> Outcome:
    """Its reason comes from the reply with secrets hidden, since it quotes a piece, which would not be found."""
    outcome, hidden = references.check(case, reply), reply.without_secrets()
    if hidden.text == reply.text:
        return outcome
    shown = references.check(case, hidden)
    return shown if shown.holds == outcome.holds else replace(outcome, detail="its answer is part of a secret")


def with_rating(grade: Grade, metric: str, rating: Rating, blame: Blame) -> Grade:
    """A rating that failed leaves the reply's other grades standing. Its `blame` has the sample tried again."""
    notes = {**grade.notes, metric: rating.reason} if rating.reason else grade.notes
    grade = _with_judgement(grade, rating.judgement)
    grade = replace(grade, scores={**grade.scores, metric: rating.value}, notes=notes)
    return grade if rating.value is not None or grade.blame else replace(grade, blame=blame, cause=f"no {metric}")


async def _check(
    raters: Raters, assertion: Assertion, case: Case, reply: Reply, earlier: Sequence[Assertion]
) -> Outcome:
    if reply.finish in NO_REPLY:
        return Outcome(assertion.negate, NO_REPLY[reply.finish])
    if assertion.turn:
        if assertion.turn <= len(split_turns(reply.steps)):
            case, reply = at_turn(case, reply, assertion.turn)
        elif reply.steps or assertion.turn <= len(case.turns):
            return Outcome(None, "the reply does not hold that turn")
    if assertion.type == "scorer":
        return await scorers.check(raters.functions[assertion.value], case, reply)
    if assertion.type == "rubric" and raters.judge:
        return await tasks.judge_rubric(raters.judge, assertion.value, case, reply.without_secrets())
    if assertion.forbids_text:
        return _in_any_reply(assertion, reply)
    return rules.check(assertion, reply, earlier)


def _in_any_reply(assertion: Assertion, reply: Reply) -> Outcome:
    """Looks for forbidden text in every turn, or in the assertion's own, and in what was said between tool calls."""
    outcome = rules.check(assertion, reply)
    turns = split_turns(reply.steps)
    for number, steps in enumerate(turns, 1):
        for step in steps if assertion.turn in (None, number) else ():
            if step.kind == "reply" and step.text != reply.text and not outcome.holds:
                found = rules.check(assertion, replace(reply, text=step.text))
                if found.holds is not False:
                    outcome = replace(found, turn=number if len(turns) > 1 else None)
    return outcome


def _with_judgement(grade: Grade, judgement: str | None) -> Grade:
    if judgement is None:
        return grade
    return replace(grade, judgement="\n---\n".join(filter(None, [grade.judgement, judgement])))
