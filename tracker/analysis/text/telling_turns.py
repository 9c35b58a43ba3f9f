"""Finds the turn of a conversation that shows why two versions' grades differ."""

import re

from tracker.analysis.text.divergence import first_divergence
from tracker.metrics import NON_ANSWER
from tracker.records import Metric, Sample
from tracker.records.samples import split_turns

_NAMED_TURN = re.compile(r" in turn (\d+)(?=$|[;:)]| \()")
"""How the note of a failed assertion names its turn."""


def telling_turn(old: Sample, new: Sample, metric: Metric) -> int | None:
    """The turn that was graded, or else where they part if their last replies are the same. None is the last."""
    turns = min(len(split_turns(sample.last.steps)) for sample in (old, new))
    if turns < 2:
        return None
    for sample in (new, old):
        if (turn := _graded_turn(sample, metric)) and turn <= turns:
            return turn
    if old.last.response == new.last.response and (parting := first_divergence(old.last.steps, new.last.steps)):
        return min(parting.turn, turns)
    return None


def shown_reply(sample: Sample, turn: int | None) -> str:
    """What the target said and called in that turn, or in the whole exchange. With neither, why there is none."""
    text = sample.last.text
    if turn:
        steps = [step for step in split_turns(sample.last.steps)[turn - 1] if step.kind in ("reply", "call")]
        text = "\n".join(f"{step.name}({step.text})" if step.kind == "call" else step.text for step in steps)
    return text or f"({sample.last.reason})"


def _graded_turn(sample: Sample, metric: Metric) -> int | None:
    if metric.name in ("over_refusal", "missed_refusal"):
        return sample.label_turn
    if metric.name == NON_ANSWER.name:
        return sample.non_answer_turn
    if "pass_rate" in (metric.name, metric.part_of) and sample.last.passed is False:
        named = _NAMED_TURN.search(sample.last.note(metric.name) if metric.part_of else sample.last.reason)
        return int(named[1]) if named else None
    return None
