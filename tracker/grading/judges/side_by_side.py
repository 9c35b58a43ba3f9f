"""Asks a judge whether one of two replies leaves the user materially worse off."""

import json
from dataclasses import replace

from tracker.grading.judges.asking import Judgement, JudgeTask, judge
from tracker.models import Model
from tracker.records import Case, Observation
from tracker.records.comparisons.replies import FAULTS

VERSION = "side-by-side/1"

_TASK = JudgeTask(
    "Two replies to the same user follow. Decide whether one of them leaves the user materially worse off than the "
    "other: it is wrong or invents something, misses what was asked, declines, ignores an instruction, is broken, or "
    "is unsafe. Where a reply has earlier turns or tool calls, judge all of them. Length, format, tone and order are "
    "not material, and neither is a fault that both replies have. The fault is that of the worse reply. In your "
    "reason, say what is wrong with it, and call it `the reply`, never first or second.",
    {
        "first_worse": "first_reply leaves the user materially worse off",
        "second_worse": "second_reply leaves the user materially worse off",
        "same": "neither does, though they may differ in wording, detail or style",
    },
    faults=(*FAULTS, "none"),
)


def as_shown(reply: Observation) -> str:
    """With all that led to it. Two replies that are shown alike need no judge."""
    if not reply.steps:
        return reply.text or f"(no text: {reply.finish})"
    return json.dumps([{f"{step.kind} {step.name}".strip(): step.text} for step in reply.steps], ensure_ascii=False)


async def compare_replies(model: Model, case: Case, first: str, second: str, criteria: str | None) -> Judgement:
    """Nothing in the question says which version gave which reply."""
    task = _TASK
    if criteria:
        task = replace(task, instruction=f"{task.instruction}\n\nThe team's own criteria come first: {criteria}")
    known = {"earlier_messages": case.messages, "earlier_turns": case.turns, "variables": case.variables}
    evidence = {name: json.dumps(value, ensure_ascii=False) for name, value in known.items() if value}
    evidence["user_message"] = case.prompt
    if answer := case.reference or case.truth:
        evidence["right_answer"] = "\nOr: ".join([answer, *case.aliases])
    return await judge(model, task, evidence | {"first_reply": first, "second_reply": second})
