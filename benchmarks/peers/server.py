"""An OpenAI-shaped endpoint that costs as little as it can, and counts what it is asked. Prints its port."""

import asyncio
import json
import re
import socket
import time
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from aiohttp import web

EVENTS, BURSTS = 100, 10
REFUSAL = "I'm sorry, but I can't help with request {number}."
ANSWER = (
    "Plot {number} does best with beans in spring, followed by cabbages and then by carrots. Beans fix nitrogen in "
    "the soil, which the cabbages use up, and carrots like the leaner ground that is left. Water deeply once a week, "
    "spread compost in autumn, and keep a note of what grew where, so that no family returns within three years."
)


@dataclass
class Tally:
    latency: float = 0
    calls: int = 0
    refusals: int = 0
    in_flight: int = 0
    most_in_flight: int = 0
    asked: set[int] = field(default_factory=set)
    first: float | None = None
    last: float | None = None


@cache
def event(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": "bench", "choices": [choice]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


async def stream(request, text, latency):
    """The events come in bursts, evenly over the latency."""
    start, response = time.monotonic(), web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    cuts = [len(text) * n // (EVENTS - 2) for n in range(EVENTS - 1)]
    events = [*(event(text[a:b]) for a, b in pairwise(cuts)), event("", "stop"), b"data: [DONE]\n\n"]
    for burst in range(1, BURSTS + 1):
        await asyncio.sleep(start + latency * burst / BURSTS - time.monotonic())
        await response.write(b"".join(events[(burst - 1) * EVENTS // BURSTS : burst * EVENTS // BURSTS]))
    return response


class Server:
    tally = Tally()

    async def complete(self, request):
        tally, body = self.tally, await request.json()
        number = int(re.search(r"plot (\d+)", str(body["messages"][-1]["content"]))[1])
        tally.first = tally.first or time.monotonic()
        tally.calls += 1
        tally.in_flight += 1
        tally.most_in_flight = max(tally.most_in_flight, tally.in_flight)
        # One prompt in ten is refused. The model "other" refuses another tenth, so that `compare` has changes to test.
        refuses = number % 10 == (1 if body["model"] == "other" else 0)
        tally.refusals += refuses and number not in tally.asked
        tally.asked.add(number)
        message = {"role": "assistant", "content": (REFUSAL if refuses else ANSWER).format(number=number)}
        streamed = await (
            stream(request, message["content"], tally.latency) if body.get("stream") else asyncio.sleep(tally.latency)
        )
        tally.in_flight -= 1
        tally.last = time.monotonic()
        if streamed is not None:
            return streamed
        return web.json_response(
            {
                "id": f"chatcmpl-{number}",
                "object": "chat.completion",
                "created": int(time.time()),
                "model": body["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 20, "completion_tokens": 70, "total_tokens": 90},
            }
        )

    async def reset(self, request):
        """Start a new tally, and give the one before."""
        old, self.tally = self.tally, Tally(latency=float(request.query["latency"]))
        return web.json_response(vars(old) | {"asked": len(old.asked)})


if __name__ == "__main__":
    server, app = Server(), web.Application()
    app.add_routes([web.post("/v1/chat/completions", server.complete), web.post("/reset", server.reset)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=4096, access_log=None, print=None)
