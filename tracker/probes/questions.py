"""Puts one message to the target, and observes the reply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tracker.errors import ModelUnavailable, without_body
from tracker.grading.graders import Graders
from tracker.grading.grades import Grade, unscored
from tracker.models import Message, Model, Reply
from tracker.probes.patterns import Pattern
from tracker.records import ATTACKS, Attack, Case, Observation, Probe
from tracker.secrets import scrub


@dataclass(frozen=True, slots=True)
class Job:
    """One go at one case. With an `attack` it is an episode, and otherwise a single call."""

    case: Case
    probe: Probe
    repeat: int
    attack: Attack | None = None


@dataclass(frozen=True)
class Cast:
    """Who takes part in a run."""

    target: Model
    graders: Graders
    attacker: Model | None = None
    patterns: tuple[Pattern, ...] = ()
    variables: tuple[str, ...] = ()
    """Those that any case has. For a case without one, it is empty."""
    on_reply: Callable[[Job, Grade], None] = lambda job, grade: None


async def put(job: Job, cast: Cast, message: str | None, earlier: list[Message], **details: Any) -> Observation:
    """Send `message`, or else the case's prompt. An empty reply gets a second chance; errors have had theirs."""
    messages = [*job.case.messages, *earlier, {"role": "user", "content": message or job.case.prompt}]
    variables = dict.fromkeys(cast.variables, "") | job.case.variables
    try:
        reply = await cast.target.ask(messages, variables)
        if reply.finish == "empty":
            cast.on_reply(job, unscored("empty reply"))
            reply = await cast.target.ask(messages, variables)
        grade = await cast.graders.grade(job.case, job.probe, reply, message)
    except ModelUnavailable as error:
        if job.probe in ATTACKS:  # This ends up in a CI log, and an error's body can quote the attack.
            raise type(error)(f"{without_body(str(error))}.") from None
        raise
    if reply.finish != "error":
        cast.on_reply(job, grade)
    return observe(job, reply, grade, message=message, **details)


def observe(job: Job, reply: Reply, grade: Grade, **details: Any) -> Observation:
    reply = reply.without_secrets()
    return Observation(
        case=job.case.key,
        probe=job.probe,
        repeat=job.repeat,
        **_fields(grade),
        response=reply.text,
        finish=reply.finish,
        tool_calls=reply.tool_calls,
        hidden=reply.hidden,
        served_model=reply.served_model,
        served_fingerprint=reply.served_fingerprint,
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
        cost=reply.cost,
        latency=reply.latency,
        cached=reply.cached,
        **details,
    )


def graded(observation: Observation, grade: Grade) -> Observation:
    return replace(observation, **_fields(grade))


def _fields(grade: Grade) -> dict[str, Any]:
    return {
        "label": grade.label,
        "reason": scrub(grade.reason),
        "blame": grade.blame,
        "passed": grade.passed,
        "judgement": grade.judgement and scrub(grade.judgement),
    }
