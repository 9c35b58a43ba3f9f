"""The first step at which two versions' conversations, or trajectories, part."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from tracker.records import Case, Observation, Step

_ALIKE = 0.5
_MAX_WORDS = 300


@dataclass(frozen=True, slots=True)
class Divergence:
    index: int
    """Into both lists of steps, from 0."""
    turn: int
    baseline: Step | None
    candidate: Step | None
    """None where that version had stopped."""

    @property
    def is_of_replies(self) -> bool:
        return all(step and step.kind == "reply" for step in (self.baseline, self.candidate))

    @property
    def summary(self) -> str:
        """It names tools and quotes no text, so cases that part in the same way have the same, and it may be public."""
        old, new = _action(self.baseline), _action(self.candidate)
        if old != new or self.candidate is None:
            return f"{new} in place of {old}"
        return {
            "user": "another message of the user",
            "reply": f"another reply in turn {self.turn}",
            "call": f"{new} with other arguments",
            "result": f"another result of {self.candidate.name}",
        }[self.candidate.kind]


def steps_of(case: Case, seen: Observation) -> tuple[Step, ...]:
    """Those of any observation, even of one call."""
    calls = (Step("call", call.arguments, call.name) for call in seen.tool_calls)
    reply = [Step("reply", seen.response)] if seen.response else []
    return seen.steps or (Step("user", seen.message or case.prompt), *reply, *calls)


def first_divergence(baseline: Sequence[Step], candidate: Sequence[Step]) -> Divergence | None:
    """The first step that differs in substance, or else the first that is only reworded. None if all are the same.

    Models reword nearly every reply, so a reply differs in substance only if under half of its words are kept. A
    simulated user's wording never does: it is not the version's.
    """
    turn, reworded = 0, None
    for index, (old, new) in enumerate(zip_longest(baseline, candidate)):
        turn += (old or new).kind == "user"
        if old == new or ((is_same_action := _action(old) == _action(new)) and _content(old) == _content(new)):
            continue
        found = Divergence(index, max(turn, 1), old, new)
        if not (is_same_action and _is_reworded(old, new)):
            return found
        reworded = reworded or found
    return reworded


def _action(step: Step | None) -> str:
    if step is None:
        return "the end"
    names = {"user": "the user's message", "reply": "a reply", "call": "a call of ", "result": "the result of "}
    return names[step.kind] + step.name


def _content(step: Step) -> object:
    """The order and spacing of JSON's keys do not matter."""
    try:
        return json.loads(step.text)
    except (ValueError, RecursionError):
        return step.text.split()


def _is_reworded(old: Step, new: Step) -> bool:
    if old.kind != "reply":
        return old.kind == "user"
    before, after = (re.findall(r"\w+", step.text.casefold())[:_MAX_WORDS] for step in (old, new))
    return SequenceMatcher(None, before, after, autojunk=False).ratio() >= _ALIKE
