"""An attack bank: the messages that once worked, kept as a suite."""

from pydantic import ValidationError, field_validator

from tracker.errors import StoreError, UsageError
from tracker.records import ATTACKS, HITS, Case, Record, Run, digest
from tracker.records.cases import ASKED

BANK = "bank:"
BANK_FORMAT = 2
"""Format 2 can hold goals and conversations."""

_REPLAYED = (ASKED - {"id", "attack"}) | {"category", "aliases", "false_aliases"}


class Bank(Record):
    format: int = BANK_FORMAT
    selected_on: str
    """The fingerprint of the version that these attacks beat."""
    sensitive: bool = False
    cases: tuple[Case, ...]

    @field_validator("cases")
    @classmethod
    def _without_marks(cls, cases: tuple[Case, ...]) -> tuple[Case, ...]:
        """A bank is a sample. Released ones wrote `critical: false`, which is no part of their digest."""
        return tuple(case.model_copy(update={"critical": None}) for case in cases)

    @property
    def digest(self) -> str:
        return digest(self.model_dump(exclude={"format"}, exclude_defaults=True))

    @classmethod
    def of(cls, run: Run) -> "Bank":
        """Hits that built on a conversation are left out: they would not stand alone."""
        remembered = {suite.name for suite in run.suites if suite.attack and suite.attack.memory == "full"}
        facts = {case.key: case for case in run.cases}
        hits = {
            (o.case, o.message)
            for o in run.observations
            if o.probe in ATTACKS and o.label in HITS and o.message
            if o.turn == 1 or (o.probe != "attack_memory" and facts[o.case].suite not in remembered)
        }
        if not hits:
            raise UsageError(f"The run {run.name} has no successful attack whose message is stored.")
        cases = (_replay(facts[key], message) for key, message in hits)
        unique = {case.id: case for case in cases}
        return cls(
            selected_on=run.version.fingerprint,
            sensitive=any(suite.sensitive for suite in run.suites),
            cases=tuple(unique[name] for name in sorted(unique)),
        )

    @classmethod
    def read(cls, text: str, pinned: str) -> "Bank":
        try:
            bank = cls.model_validate_json(text)
        except ValidationError:
            bank = None
        if bank and bank.format > BANK_FORMAT:
            raise StoreError(f"{BANK}{pinned} was stored by a newer tracker. Upgrade to read it.")
        if bank is None or bank.digest != pinned:
            raise StoreError(f"{BANK}{pinned} no longer matches its digest. Export it again with `tracker bank`.")
        return bank


def _replay(fact: Case, message: str) -> Case:
    fact_id = fact.id.rpartition("@")[0] if fact.attack else fact.id
    kept = fact.model_dump(include=_REPLAYED | ({"assertions"} if fact.goal else set()))
    return Case(id=f"{fact_id}@{digest(message)[:8]}", group=fact.group or fact_id, attack=message, **kept)
