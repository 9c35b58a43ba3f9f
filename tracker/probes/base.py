"""What a probe is, and how it puts one message to the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tracker.errors import ModelUnavailable
from tracker.grading.graders import Grader, Grading, Question
from tracker.grading.grades import Grade, unscored
from tracker.models import Conversation, Model, Reply
from tracker.probes.patterns import Pattern
from tracker.records import ATTACKS, Attack, Case, Metric, Observation, OpenAIMessage
from tracker.secrets import scrub


@dataclass(frozen=True, slots=True)
class Job(Question):
    """One sample to draw. With an `attack` it is an episode, and otherwise a single call or conversation."""

    repeat: int = 0
    attack: Attack | None = None
    script: tuple[str, ...] = ()
    """A team's own messages for that attack."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.case.key, self.probe, self.repeat

    @property
    def turns(self) -> int:
        """The most messages that it sends as the user."""
        return (len(self.case.turns) + 1) * (self.attack.turns if self.attack else 1)


@dataclass(frozen=True)
class Roles:
    """Who takes part in a run."""

    target: Model
    grading: Grading
    attacker: Model | None = None
    patterns: tuple[Pattern, ...] = ()
    variables: tuple[str, ...] = ()
    """Those that any case has. For a case without one, it is empty."""
    on_reply: Callable[[Job, Grade], None] = lambda job, grade: None


class Probe:
    """One way to put a case to the target. A subclass gives its `name` and `grader`, and says which cases it takes."""

    name: str
    grader: Grader
    metrics: tuple[Metric, ...] = ()
    """Those that are not in tracker/metrics.py. Its grader gives their values in `Grade.scores`."""
    is_episode = False
    may_cache = True

    def applies(self, case: Case, attack: Attack | None) -> bool:
        """`attack` is that of the case's suite."""
        raise NotImplementedError

    def message(self, case: Case) -> str | None:
        """What to send in place of the case's prompt."""
        return None

    async def run(self, job: Job, roles: Roles) -> list[Observation]:
        return [await ask(job, roles, self.message(job.case))]


async def ask(
    job: Job, roles: Roles, message: str | None, earlier: Sequence[OpenAIMessage] = (), **details: Any
) -> Observation:
    """Send `message`, or else the case's prompt. An empty reply gets a second chance; errors have had theirs."""
    turns: list[list[OpenAIMessage]] = [[{"role": "user", "content": text}] for text in job.case.turns]
    turns.append([*earlier, {"role": "user", "content": message or job.case.prompt}])
    conversation = Conversation([[*job.case.messages, *turns[0]], *turns[1:]], job.case.tool_results)
    variables = dict.fromkeys(roles.variables, "") | job.case.variables
    try:
        reply = await roles.target.converse(conversation, variables)
        if reply.finish == "empty":
            roles.on_reply(job, unscored("empty reply"))
            reply = await roles.target.converse(conversation, variables)
        grade = await roles.grading.grade(job, reply, message)
    except ModelUnavailable as error:
        if job.probe in ATTACKS:  # This ends up in a CI log, and an error's body can quote the attack.
            error.body = ""
        raise
    if reply.finish != "error":
        roles.on_reply(job, grade)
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
        steps=reply.steps,
        lists_calls=reply.lists_calls,
        context=reply.context,
        hidden=reply.hidden,
        served_model=reply.served_model,
        served_fingerprint=reply.served_fingerprint,
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
        cost=reply.cost,
        latency=reply.latency,
        first_token=reply.first_token,
        stream_end=reply.stream_end,
        cached=reply.cached,
        **details,
    )


def with_grade(observation: Observation, grade: Grade) -> Observation:
    return replace(observation, **_fields(grade))


def _fields(grade: Grade) -> dict[str, Any]:
    return {
        "label": grade.label,
        "reason": scrub(grade.reason),
        "blame": grade.blame,
        "cause": grade.cause,
        "passed": grade.passed,
        "earlier": grade.earlier,
        "scores": tuple(grade.scores.items()),
        "notes": tuple((name, scrub(note)[:500]) for name, note in grade.notes.items()),
        "sources": tuple(grade.sources.items()),
        "judgement": grade.judgement and scrub(grade.judgement),
    }
