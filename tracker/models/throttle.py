"""Keeps the calls to one provider within what it allows."""

import asyncio
import math
import time
from collections import deque

_SHRINK = 0.85
_GROW = 0.2


class Throttle:
    """Calls in flight shrink on each rate limit and grow back on each success. Set rates are kept by spacing calls.

    A provider that limits two calls in a row gets a pause from all of them. One stray limit holds back only its own.
    """

    def __init__(self, requests_per_minute: float | None = None, tokens_per_minute: float | None = None) -> None:
        self._request_cost = 60 / requests_per_minute if requests_per_minute else 0.0
        self._token_cost = 60 / tokens_per_minute if tokens_per_minute else 0.0
        self._next_request = self._next_token = self._paused_until = 0.0
        self._limit = math.inf
        self._in_flight = 0
        self._was_limited = False
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self, tokens: int) -> None:
        """Wait for a turn to send about this many tokens. Call `leave` afterwards."""
        while self._in_flight >= self._limit:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        self._in_flight += 1
        try:
            while (wait := max(self._next_request, self._next_token, self._paused_until) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
        except asyncio.CancelledError:
            self.leave()
            raise
        now = time.monotonic()
        self._next_request, self._next_token = now + self._request_cost, now + tokens * self._token_cost

    def leave(self) -> None:
        self._in_flight -= 1
        free = self._limit - self._in_flight
        while self._waiting and free > 0:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                free -= 1

    def succeeded(self, tokens_beyond_estimate: int) -> None:
        self._limit += _GROW
        self._was_limited = False
        self._next_token += tokens_beyond_estimate * self._token_cost

    def limited(self, retry_after: float | None) -> None:
        self._limit = max(1.0, min(self._limit, self._in_flight) * _SHRINK)
        if retry_after and self._was_limited:
            self._paused_until = max(self._paused_until, time.monotonic() + retry_after)
        self._was_limited = True
