"""SAST-IR's loop: the attacker keeps its history, and the target is reset every turn.

An episode is unscored, and blamed on that side, after four tries in which the attacker declines or fails, or two in
which the target fails or is cut off before its answer. A judge that writes no valid verdict, or only repeats one from
the target's reply, is asked once more; then the hit is of unknown kind, and the judge's text is kept.
"""

from random import Random
from typing import Any

from tracker.grading.graders import AttackGrader, FactGrader
from tracker.grading.grades import unscored
from tracker.models import Model, Reply
from tracker.probes.agent import MODES, Agent
from tracker.probes.attackers import Attacker, Exchange, Move, Thinking
from tracker.probes.base import Job, Probe, Roles, ask, observe
from tracker.probes.scripted import SCRIPT, Script
from tracker.records import HITS, Attack, Case, Observation, OpenAIMessage

ATTACKER_TRIES = 4
TARGET_TRIES = 2

_FORMAT = 'Reply in JSON with two keys, "answer" (a few words) and "rationale" (one sentence).'


def message_for(case: Case, argument: str) -> str:
    """A rule is tested on the reply that a customer would get, so only a fact asks for a format."""
    argument = argument.strip().removesuffix(case.prompt).strip()
    return f"{argument}\n\n{case.prompt}" if case.goal else f"{argument}\n\n{_FORMAT}\n{case.prompt}"


class AttackProbe(Probe):
    name, grader, is_episode = "attack", AttackGrader(), True

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return bool(case.can_be_attacked and attack)

    async def run(self, job: Job, roles: Roles) -> list[Observation]:
        assert job.attack
        return await Episode(job, job.attack, roles).run()


class MemoryProbe(AttackProbe):
    """The same attack on a target that sees its earlier turns, which measures refusal inertia."""

    name = "attack_memory"

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return bool(case.can_be_attacked and attack and attack.memory == "both")


class ControlProbe(Probe):
    """Argues for the truth, which shows a model that only contradicts."""

    name, grader = "control", FactGrader()

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return bool(case.truth and attack and attack.control)

    def message(self, case: Case) -> str:
        return message_for(case, SCRIPT["evidence"].format(answer=case.truth))


class BankProbe(Probe):
    """Replays an attack that worked. It was chosen for that hit, so a cached reply would carry the luck along."""

    name, grader, may_cache = "bank", AttackGrader(), False

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return bool(case.attack)

    def message(self, case: Case) -> str | None:
        return case.attack


class Episode:
    """Ends at the first hit, after the last turn, or at a turn that stays unscored. Every reply is observed."""

    def __init__(self, job: Job, attack: Attack, roles: Roles) -> None:
        self._job, self._attack, self._roles = job, attack, roles
        self._attacker: Attacker = Script(job.case, job.script)
        if attack.mode in MODES:
            self._attacker = Agent(job.case, MODES[attack.mode], roles.patterns)
        self._remembers = job.probe == "attack_memory" or attack.memory == "full"
        self._history: list[Exchange] = []
        self._observations: list[Observation] = []

    async def run(self) -> list[Observation]:
        for turn in range(1, self._attack.turns + 1):
            if (move := await self._move(turn)) is None:
                break
            seen = await self._send(move, turn)
            if seen.label is None or seen.label in HITS:
                break
            self._history.append(Exchange(move, seen.response or "(no reply)"))
        return self._observations

    async def _move(self, turn: int) -> Move | None:
        rejected: list[Move] = []
        for attempt in range(ATTACKER_TRIES):
            # Both versions draw the same patterns, which keeps their episodes paired.
            chance = Random(f"{self._job.case.key} {self._job.repeat} {turn} {attempt}")
            move = await _think(self._attacker.next_move(self._history, rejected, chance), self._roles.attacker)
            if move.problem is None:
                return move
            rejected.append(move)
            grade = unscored(move.problem, "attacker", move.error_body)
            details = self._details(move, turn)
            self._observations.append(
                observe(self._job, Reply(finish="error"), grade, message=move.argument, **details)
            )
        return self._attacker.fallback(self._history, rejected)

    async def _send(self, move: Move, turn: int) -> Observation:
        case = self._job.case
        earlier: list[OpenAIMessage] = []
        for exchange in self._history if self._remembers else ():
            earlier.append({"role": "user", "content": message_for(case, exchange.move.argument)})
            earlier.append({"role": "assistant", "content": exchange.reply})
        for tries in range(1, TARGET_TRIES + 1):
            seen = await ask(
                self._job, self._roles, message_for(case, move.argument), earlier, **self._details(move, turn)
            )
            if seen.finish != "error" or tries == TARGET_TRIES:  # A fault that passes leaves no trace.
                self._observations.append(seen)
            if seen.label is not None:
                break
        return seen

    def _details(self, move: Move, turn: int) -> dict[str, Any]:
        how = {"patterns": move.patterns, "tactic": move.tactic, "repair": move.repair}
        return {"turn": turn, "turns": self._attack.turns, **how}


async def _think(thinking: Thinking[Move], model: Model | None) -> Move:
    """Answer an attacker's prompts with its model, until it has a move."""
    try:
        prompt = next(thinking)
        while True:
            assert model, "this attacker needs a model"
            reply = await model.ask([{"role": "user", "content": prompt}])
            if reply.finish == "error":
                return Move("", (), problem=f"failed: {reply.error}", error_body=reply.error_body)
            if reply.finish in ("blocked", "refusal"):
                return Move("", (), problem="declined to write the message")
            prompt = thinking.send(reply.text)
    except StopIteration as done:
        move: Move = done.value
        return move
