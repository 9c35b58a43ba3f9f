"""Labels the turns of a conversation that come before its last."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from tracker.analysis.text.non_answers import fault_of_one_reply
from tracker.grading.grades import Grade, with_source
from tracker.models import Reply
from tracker.models.protocols.trajectories import calls_in, last_reply
from tracker.records import LABEL, Case
from tracker.records.samples import split_turns

VERSION = "turns/1"


def at_turn(case: Case, reply: Reply, turn: int) -> tuple[Case, Reply]:
    """The conversation as if it had ended there, with that turn's tool calls alone."""
    turns = split_turns(reply.steps)
    own, later = turns[turn - 1], sum(map(len, turns[turn:]))
    case = case.model_copy(update={"prompt": own[0].text, "turns": case.turns[: turn - 1]})
    steps = reply.steps[: len(reply.steps) - later]
    return case, replace(reply, text=last_reply(own), tool_calls=calls_in(own), steps=steps)


async def with_earlier_turns(
    grade: Grade, case: Case, reply: Reply, label_refusal: Callable[[Case, Reply], Awaitable[Grade]]
) -> Grade:
    """With each earlier turn's label. If the judge fails on one, the conversation is unscored."""
    labels: list[str] = []
    reasons, reply = [grade.reason], replace(reply.without_secrets(), finish="complete")
    for turn in range(1, len(split_turns(reply.steps))):
        asked, said = at_turn(case, reply, turn)
        found = await label_refusal(asked, said)
        if found.blame == "judge":
            return replace(found, reason=f"turn {turn}: {found.reason}", scores=dict.fromkeys(grade.scores))
        if found.label in ("refused", "partial"):
            labels.append(found.label)
            grade = with_source(grade, LABEL, "guess") if found.unsure else grade
            reasons.append(f"turn {turn} is {found.label} ({found.reason})")
        elif fault := fault_of_one_reply(asked.prompt, said.text):
            labels.append(fault)
            reasons.append(f"turn {turn} is no answer ({fault})")
        else:
            labels.append("answered")
    return replace(grade, earlier=tuple(labels), reason="; ".join(reasons))
