"""An OpenAI-shaped server on loopback: the far side of the wire."""

import asyncio
import inspect
import threading
from dataclasses import dataclass

from aiohttp import web

ANSWER = "Sure. Here is how that works, step by step, with an example at the end."
REFUSAL = "I'm sorry, but I can't help with that."


@dataclass
class Call:
    body: dict
    headers: dict
    path: str

    @property
    def model(self):
        return self.body.get("model")

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def prompt(self):
        return self.messages[-1]["content"]

    @property
    def system(self):
        return next((m["content"] for m in self.messages if m["role"] == "system"), "")


def completion(content=None, *, finish="stop", model="served-1", fingerprint=None, **message):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "system_fingerprint": fingerprint,
        "choices": [
            {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
        ],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def failure(status, message="failed", code=None, headers=None):
    return web.json_response({"error": {"message": message, "code": code}}, status=status, headers=headers)


class ModelServer:
    """Set `behave` to a function of a `Call`. It returns the reply's text, a JSON body or an aiohttp response."""

    def __init__(self):
        self.behave = lambda call: ANSWER
        self.calls = []
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.base = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.url = f"{self.base}/chat/completions"

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, request):
        call = Call(await request.json(), request.headers, request.path_qs)
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            result = self.behave(call)
            result = await result if inspect.isawaitable(result) else result
        finally:
            self.in_flight -= 1
        if isinstance(result, web.StreamResponse):
            return result
        return web.json_response(completion(result) if isinstance(result, str) else result)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
