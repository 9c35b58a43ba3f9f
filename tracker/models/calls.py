"""What all the calls of one command share: its budget, its providers' limits, and the replies that it has kept."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Literal

from tracker.config import ModelConfig
from tracker.errors import BudgetSpent
from tracker.models.base import Reply
from tracker.models.replies import CACHE, Replies
from tracker.models.throttle import Throttle
from tracker.records import Role, digest
from tracker.records.runs import Blame


@dataclass
class Budget:
    """Calls that are in flight when the cost is reached still finish, and are kept."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    unpriced: str | None = None
    """A model whose cost is unknown."""

    def take_call(self) -> None:
        again = "Run the same command again to go on from here."
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise BudgetSpent(f"Stopped at max_calls, {self.max_calls:,}, with no verdict. {again}")
        if self.max_cost is not None and self.cost >= self.max_cost:
            raise BudgetSpent(f"Stopped at max_cost, having spent ${self.cost:.4g}, with no verdict. {again}")
        self._require_prices()
        self.calls += 1

    def pay(self, cost: float | None, model: str) -> None:
        if cost is None:
            self.unpriced = model
        self.cost += cost or 0.0
        self._require_prices()

    def _require_prices(self) -> None:
        if self.unpriced and self.max_cost is not None:
            raise BudgetSpent(
                f"max_cost cannot be kept, since the cost of {self.unpriced} is unknown. Give it `price: {{input: ..., "
                "output: ...}` in dollars a million tokens, if it reports its tokens, or use max_calls."
            )


@dataclass(frozen=True)
class Slot:
    """Where one reply is kept."""

    scope: str
    key: str
    role: Role
    request: str


@dataclass
class Drawing:
    """The calls of one sample. The same request twice in a sample, or in two samples, is two draws."""

    name: str
    cache: bool
    slots: list[Slot] = field(default_factory=list)
    asked: Counter[str] = field(default_factory=Counter)
    outage: str | None = None
    """Which model was unreachable, overloaded or failing, and how."""
    may_mend: bool = False
    """Whether a call failed that is worth another go."""


_drawing: ContextVar[Drawing | None] = ContextVar("drawing", default=None)


@dataclass(frozen=True)
class Calls:
    budget: Budget = field(default_factory=Budget)
    replies: Replies | None = None
    cache: bool = True
    journal: str | None = None
    executor: Literal["local", "ray"] = "local"
    workers: int | None = None
    retiring: set[str] = field(default_factory=set)
    """The models whose retirement this command has warned of."""
    _throttles: dict[tuple[object, ...], Throttle] = field(default_factory=dict)
    _journals: dict[str, str] = field(default_factory=dict)
    """Each that this command uses, and the scope whose keys name the held journals of its subject."""
    _unscored: Counter[bool] = field(default_factory=Counter)
    """The samples that stayed unscored, by whether an outage was the cause."""

    def journalled(self, subject: str, work: str, *, cache: bool, resume: bool = True) -> "Calls":
        """The same budget and limits, for `work` that a later command resumes by name. `subject` names the model."""
        journal = digest(work)
        if self.replies and journal not in self._journals:
            self._journals[journal] = held = f"held {digest(subject)}"
            self.replies.forget(held, journal)
            if not resume:
                self.replies.drop({journal})
        return replace(self, journal=journal, cache=self.cache and cache)

    def settle(self) -> None:
        """The command has stored its results, so nothing is left to resume, and what was held is out of date."""
        if self.replies and self._journals:
            held = set(self._journals.values())
            self.replies.drop({*self._journals, *held}.union(*map(self.replies.keys, held)))
        self._journals.clear()

    def hold(self) -> None:
        """An outage is often mended by deploying, so these journals last only until their subject is run again."""
        if self.replies:
            for journal, held in self._journals.items():
                self.replies.put(held, journal, Reply())
        self._journals.clear()

    def note_unscored(self, *, by_outage: bool) -> None:
        self._unscored[by_outage] += 1

    def leave_unfinished(self) -> None:
        """The command lacks evidence. If an outage is the main cause, the same command keeps the replies that came.

        Any other cause takes a change to mend, and replies from before a change say nothing of the version after it.
        """
        if self._unscored[True] > self._unscored[False]:
            self.hold()

    def close(self) -> None:
        if self.replies:
            self.replies.close()

    def throttle(self, role: Role, config: ModelConfig) -> Throttle:
        """Two versions that run together on one model share its limits."""
        rates = (config.requests_per_minute, config.tokens_per_minute)
        key = (role, config.model, config.api_base, config.url, config.python, *rates)
        return self._throttles.setdefault(key, Throttle(*rates))

    @contextmanager
    def drawing(self, name: str, *, cache: bool = True) -> Iterator[Drawing]:
        token = _drawing.set(drawing := Drawing(name, cache))
        try:
            yield drawing
        finally:
            _drawing.reset(token)

    def slot(self, role: Role, request: object, *, is_identified: bool) -> Slot | None:
        """`request` is all that determines the reply."""
        if self.replies is None or self.journal is None or (drawing := _drawing.get()) is None:
            return None
        asked = digest([role, request])
        drawing.asked[asked] += 1
        scope = CACHE if self.cache and drawing.cache and is_identified else self.journal
        drawing.slots.append(slot := Slot(scope, digest([asked, drawing.name, drawing.asked[asked]]), role, asked))
        return slot

    def recall(self, slot: Slot | None) -> Reply | None:
        reply = self.replies.get(slot.scope, slot.key) if self.replies and slot else None
        return replace(reply, cached=True) if reply and slot and slot.scope == CACHE else reply

    def keep(self, slot: Slot | None, reply: Reply) -> None:
        if self.replies and slot:
            self.replies.put(slot.scope, slot.key, reply)

    def note_fault(self, outage: str | None, *, may_retry: bool) -> None:
        if drawing := _drawing.get():
            drawing.outage = outage
            drawing.may_mend |= may_retry

    def discard(self, drawing: Drawing, blame: Blame) -> None:
        """Forget the replies that left a sample unscored, so that it is tried again and not played back."""
        for slot in reversed(drawing.slots):
            is_last_request = slot.request == drawing.slots[-1].request
            if self.replies is None or slot.role != blame or (blame == "target" and not is_last_request):
                return
            self.replies.forget(slot.scope, slot.key)
