"""Streamed replies for the loopback server."""

import asyncio
import json

from aiohttp import web


def sse(*events):
    """Each event is its data, or a pair of its name and its data."""
    named = (event if isinstance(event, tuple) else (None, event) for event in events)
    return [
        f"event: {name}\n" * bool(name) + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
        for name, data in named
    ]


def delta(content=None, finish=None, **fields):
    return {
        "model": "served-1",
        "choices": [{"index": 0, "delta": {"content": content, **fields}, "finish_reason": finish}],
    }


class Stream(web.StreamResponse):
    """Sends each piece by itself. A number is a pause, and None drops the connection."""

    def __init__(self, pieces, content_type="text/event-stream"):
        super().__init__(headers={"Content-Type": content_type})
        self._pieces = iter(pieces)

    async def prepare(self, request):
        writer = await super().prepare(request)
        for piece in self._pieces:
            if piece is None:
                request.transport.close()
            elif isinstance(piece, float):
                await asyncio.sleep(piece)
            else:
                await self.write(piece.encode())
        return writer
