"""What the calls of one command share: its budget, its providers' limits, and the replies that it has kept."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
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
from tracker.workers.functions import IdleWorkers

_GIVE_A_PRICE = (
    "Give it `price: {input: ..., output: ...}` in dollars a million tokens, if it reports its tokens, or use"
)


@dataclass
class Budget:
    """No call starts once it is spent. Those in flight still finish, and can overrun `max_cost`."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    _unpriced: str | None = None
    """Whose cost is unknown, and what to do about it."""
    _dearest: float = 0.0
    """The most that was paid at once."""
    _reserved: int = 0
    _has_finished_one: bool = False

    @asynccontextmanager
    async def reserving(self, most_calls: Callable[[], int]) -> AsyncIterator[None]:
        """For calls whose result is kept whole or not at all, as a conversation's is. No more start than can end."""
        while self._reserved and not self._has_room(self._reserved + most_calls()):
            await asyncio.sleep(0.02)
        self._reserved += (calls := most_calls())
        try:
            yield
            self._has_finished_one = True
        finally:
            self._reserved -= calls

    def _has_room(self, calls: int) -> bool:
        """Each turn costs more than the last, so under max_cost the first conversation goes alone to show how much."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            return False
        return self.max_cost is None or (self._has_finished_one and self.cost + calls * self._dearest <= self.max_cost)

    def take_call(self) -> None:
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise self._spent(f"max_calls, {self.max_calls:,}")
        if self.max_cost is not None and self.cost >= self.max_cost:
            raise self._spent(f"max_cost, having spent ${self.cost:.4g}")
        self._require_prices()
        self.calls += 1

    def pay(self, cost: float | None, name: str, *, takes_price: bool = True) -> None:
        if cost is None:
            self._unpriced = f"the cost of {name} is unknown. {_GIVE_A_PRICE if takes_price else 'Use'} max_calls."
        self.cost += cost or 0.0
        self._dearest = max(self._dearest, cost or 0.0)
        self._require_prices()

    def _spent(self, limit: str) -> BudgetSpent:
        message = f"Stopped at {limit}, with no verdict."
        if self._reserved and not self._has_finished_one:
            message += " Half of a conversation or of a score is not kept, so raise the budget if it gets no further."
        return BudgetSpent(message)

    def _require_prices(self) -> None:
        if self._unpriced and self.max_cost is not None:
            raise BudgetSpent(f"max_cost cannot be kept, since {self._unpriced}")


@dataclass(frozen=True)
class Slot:
    """Where one reply is kept."""

    scope: str
    key: str
    role: Role
    request: str


@dataclass
class SampleCalls:
    """The calls of one sample. The same request twice in a sample, or in two samples, is two draws."""

    name: str
    format_1_name: str | None
    """Format 1 named a sample by all of its case, expectations included."""
    cache: bool
    slots: list[Slot] = field(default_factory=list)
    asked: Counter[str] = field(default_factory=Counter)
    outage: str | None = None
    """Which model was unreachable, overloaded or failing, and how."""
    may_retry: bool = False
    """Whether a call failed that is worth another go."""


_current: ContextVar[SampleCalls | None] = ContextVar("sample", default=None)
_current_calls: ContextVar["Calls"] = ContextVar("calls")


def current_calls() -> "Calls":
    """Those of the sample that is being drawn or graded."""
    return _current_calls.get(None) or Calls()


@dataclass(frozen=True)
class Calls:
    budget: Budget = field(default_factory=Budget)
    replies: Replies | None = None
    cache: bool = True
    journal: str | None = None
    """Where the replies go that the cache may not have."""
    executor: Literal["local", "ray"] = "local"
    workers: int | None = None
    idle: IdleWorkers | None = None
    retiring: set[str] = field(default_factory=set)
    """The models whose retirement this command has warned of."""
    scorer_calls: dict[str, int] = field(default_factory=dict)
    """For each MLflow scorer that has rated a reply, the most calls that this took."""
    _throttles: dict[tuple[object, ...], Throttle] = field(default_factory=dict)

    def throttle(self, role: Role, config: ModelConfig) -> Throttle:
        """Two versions that run together on one model share its limits."""
        rates = (config.requests_per_minute, config.tokens_per_minute)
        key = (role, config.model, config.api_base, config.url, config.python, *rates)
        return self._throttles.setdefault(key, Throttle(*rates))

    @contextmanager
    def sample(self, name: str, format_1_name: str | None = None, *, cache: bool = True) -> Iterator[SampleCalls]:
        token = _current.set(sample := SampleCalls(name, format_1_name, cache))
        calls_token = _current_calls.set(self)
        try:
            yield sample
        finally:
            _current_calls.reset(calls_token)
            _current.reset(token)

    def slot(self, role: Role, request: object, *, is_identified: bool) -> Slot | None:
        """`request` is all that determines the reply."""
        if self.replies is None or self.journal is None or (sample := _current.get()) is None:
            return None
        asked = digest([role, request])
        sample.asked[asked] += 1
        scope = CACHE if self.cache and sample.cache and is_identified else self.journal
        key = digest([asked, sample.name, sample.asked[asked]])
        if scope == CACHE and sample.format_1_name and self.replies.has_format_1_replies:
            self.replies.migrate(digest([asked, sample.format_1_name, sample.asked[asked]]), key)
        sample.slots.append(slot := Slot(scope, key, role, asked))
        return slot

    def recall(self, slot: Slot | None) -> Reply | None:
        if not (self.replies and slot):
            return None
        reply = self.replies.get(slot.scope, slot.key)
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
