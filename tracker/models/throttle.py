"""Keeps the calls to one provider within what it allows.

Each 429 or 529 cuts the calls in flight by 15%, and five successes add one back. The wait comes from `Retry-After`,
`retry-after-ms` or Gemini's `RetryInfo`. A 429 from a provider that otherwise answers gets three times the retries.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_SHRINK = 0.85
_GROW = 0.2


class Throttle:
    """Calls in flight shrink on each rate limit and grow back on each success. Set rates are kept by spacing calls.

    A provider that limits two calls in a row gets a pause from all of them. One stray limit holds back only its own.
    Calls go in the order in which they came.
    """

    def __init__(self, requests_per_minute: float | None = None, tokens_per_minute: float | None = None) -> None:
        self._request_cost = 60 / requests_per_minute if requests_per_minute else 0.0
        self._token_cost = 60 / tokens_per_minute if tokens_per_minute else 0.0
        self._next_request = self._next_token = self._paused_until = 0.0
        self._limit = math.inf
        self._in_flight = 0
        self._was_limited = False
        self._line: deque[asyncio.Event] = deque()  # A lock would tie the throttle to one event loop.

    async def enter(self, tokens: int, admit: Callable[[], None]) -> None:
        """Wait for a turn to send about this many tokens, which `admit` may refuse. Call `leave` afterwards."""
        self._line.append(turn := asyncio.Event())
        try:
            while (wait := self._wait(turn)) is None or wait > 0:
                turn.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await turn.wait()
            admit()
            self._in_flight += 1
            now = time.monotonic()
            self._next_request, self._next_token = now + self._request_cost, now + tokens * self._token_cost
        finally:
            self._line.remove(turn)
            self._wake()

    def leave(self) -> None:
        self._in_flight -= 1
        self._wake()

    def succeeded(self, tokens_beyond_estimate: int) -> None:
        self._limit += _GROW
        self._was_limited = False
        self._next_token += tokens_beyond_estimate * self._token_cost

    def limited(self, retry_after: float | None) -> None:
        self._limit = max(1.0, min(self._limit, self._in_flight) * _SHRINK)
        if retry_after and self._was_limited:
            self._paused_until = max(self._paused_until, time.monotonic() + retry_after)
        self._was_limited = True

    def _wait(self, turn: asyncio.Event) -> float | None:
        """Seconds, or None if it is another call that must move first."""
        if turn is not self._line[0] or self._in_flight >= self._limit:
            return None
        return max(self._next_request, self._next_token, self._paused_until) - time.monotonic()

    def _wake(self) -> None:
        if self._line:
            self._line[0].set()
