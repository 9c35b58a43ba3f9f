"""What the calls of one command share: its budget, its providers' limits, and the replies that it has kept."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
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
    """Calls and conversations that are under way when the cost is reached still finish, and are kept."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    unpriced: str | None = None
    """A model whose cost is unknown."""
    _reserved: int = 0

    @asynccontextmanager
    async def reserving(self, calls: int) -> AsyncIterator[None]:
        """Half a conversation is not kept, so near max_calls no more start than can end."""
        while self._reserved and self.max_calls and self.calls + self._reserved + calls > self.max_calls:
            await asyncio.sleep(0.02)
        self._reserved += calls
        try:
            yield
        finally:
            self._reserved -= calls

    def take_call(self, *, is_under_way: bool = False) -> None:
        again = "Run the same command again to go on from here."
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise BudgetSpent(f"Stopped at max_calls, {self.max_calls:,}, with no verdict. {again}")
        if self.max_cost is not None and self.cost >= self.max_cost and not is_under_way:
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
    former_key: str
    """Format 1 named a sample by all of its case, expectations included."""


@dataclass
class SampleCalls:
    """The calls of one sample. The same request twice in a sample, or in two samples, is two draws."""

    name: str
    former_name: str
    cache: bool
    slots: list[Slot] = field(default_factory=list)
    asked: Counter[str] = field(default_factory=Counter)
    outage: str | None = None
    """Which model was unreachable, overloaded or failing, and how."""
    may_retry: bool = False
    """Whether a call failed that is worth another go."""


_current: ContextVar[SampleCalls | None] = ContextVar("sample", default=None)


@dataclass(frozen=True)
class Calls:
    budget: Budget = field(default_factory=Budget)
    replies: Replies | None = None
    cache: bool = True
    journal: str | None = None
    """Where the replies go that the cache may not have."""
    executor: Literal["local", "ray"] = "local"
    workers: int | None = None
    retiring: set[str] = field(default_factory=set)
    """The models whose retirement this command has warned of."""
    _throttles: dict[tuple[object, ...], Throttle] = field(default_factory=dict)

    def throttle(self, role: Role, config: ModelConfig) -> Throttle:
        """Two versions that run together on one model share its limits."""
        rates = (config.requests_per_minute, config.tokens_per_minute)
        key = (role, config.model, config.api_base, config.url, config.python, *rates)
        return self._throttles.setdefault(key, Throttle(*rates))

    @contextmanager
    def sample(self, name: str, former_name: str = "", *, cache: bool = True) -> Iterator[SampleCalls]:
        token = _current.set(sample := SampleCalls(name, former_name or name, cache))
        try:
            yield sample
        finally:
            _current.reset(token)

    def slot(self, role: Role, request: object, *, is_identified: bool) -> Slot | None:
        """`request` is all that determines the reply."""
        if self.replies is None or self.journal is None or (sample := _current.get()) is None:
            return None
        asked = digest([role, request])
        sample.asked[asked] += 1
        scope = CACHE if self.cache and sample.cache and is_identified else self.journal
        key, former = (digest([asked, name, sample.asked[asked]]) for name in (sample.name, sample.former_name))
        sample.slots.append(slot := Slot(scope, key, role, asked, former))
        return slot

    def recall(self, slot: Slot | None) -> Reply | None:
        if not (self.replies and slot):
            return None
        reply = self.replies.get(slot.scope, slot.key) or self.replies.get(slot.scope, slot.former_key)
        return replace(reply, cached=True) if reply and slot.scope == CACHE else reply

    def keep(self, slot: Slot | None, reply: Reply) -> None:
        if self.replies and slot:
            self.replies.put(slot.scope, slot.key, reply)

    def note_fault(self, outage: str | None, *, may_retry: bool) -> None:
        if sample := _current.get():
            sample.outage = outage
            sample.may_retry |= may_retry

    def discard(self, sample: SampleCalls, blame: Blame) -> None:
        """Forget the replies that left a sample unscored, so that it is tried again and not played back."""
        for slot in reversed(sample.slots):
            is_last_request = slot.request == sample.slots[-1].request
            if self.replies is None or (
                "target" in (blame, slot.role) and not (slot.role == blame and is_last_request)
            ):
                return
            if slot.role == blame:
                self.replies.forget(slot.scope, slot.key)
                self.replies.forget(slot.scope, slot.former_key)
