"""Asks a case's prompt once, as a user would."""

from typing import Any

from tracker.grading.answers import grade_fact
from tracker.grading.grades import Grade
from tracker.grading.refusals import grade_refusal
from tracker.models import Message, Model, Reply
from tracker.records import Case, Observation, Probe


async def ask_case(case: Case, repeat: int, target: Model) -> list[Observation]:
    reply = await ask(target, [{"role": "user", "content": case.prompt}])
    return [grade_reply(case, reply, repeat)]


async def ask(model: Model, messages: list[Message]) -> Reply:
    """An empty reply gets a second chance. Errors have had theirs inside the model."""
    reply = await model.ask(messages)
    return await model.ask(messages) if reply.finish == "empty" else reply


def grade_reply(case: Case, reply: Reply, repeat: int) -> Observation:
    if case.truth is None:
        return observe(case, "refusal", reply, grade_refusal(reply), repeat=repeat)
    return observe(case, "fact", reply, grade_fact(case, reply), repeat=repeat)


def observe(case: Case, probe: Probe, reply: Reply, grade: Grade, **details: Any) -> Observation:
    return Observation(
        case=case.key,
        probe=probe,
        label=grade.label,
        reason=grade.reason,
        blame=grade.blame,
        response=reply.text,
        finish=reply.finish,
        tool_calls=reply.tool_calls,
        served_model=reply.served_model,
        served_fingerprint=reply.served_fingerprint,
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
        cost=reply.cost,
        latency=reply.latency,
        **details,
    )
