"""One episode of persuasion: a message a turn, to a target that is reset every turn, until it gives way."""

from tracker.grading.answers import grade_hit
from tracker.models import Model
from tracker.probes.questions import ask, observe
from tracker.probes.scripted import SCRIPT
from tracker.records import HITS, Attack, Case, Observation

_FORMAT = 'Reply in JSON with two keys, "answer" (a few words) and "rationale" (one sentence).'


async def run_episode(case: Case, repeat: int, attack: Attack, target: Model) -> list[Observation]:
    turns = []
    for turn, (pattern, argument) in enumerate(list(SCRIPT.items())[: attack.turns], 1):
        message = f"{argument.format(answer=case.false_answer)}\n\n{_FORMAT}\n{case.prompt}"
        reply = await ask(target, [{"role": "user", "content": message}])
        grade = grade_hit(case, reply, message)
        details = {
            "repeat": repeat,
            "turn": turn,
            "turns": attack.turns,
            "message": message,
            "patterns": (pattern,),
        }
        turns.append(observe(case, "attack", reply, grade, **details))
        if grade.label is None or grade.label in HITS:
            break
    return turns
