"""A team's own endpoint."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models.base import NO_SESSION, NO_VARIABLES, Reply, TargetSession, Transport, Variables, system_text
from tracker.models.protocols import wire
from tracker.models.protocols.failures import parse_body
from tracker.models.protocols.streams import Chunks, StreamReader
from tracker.records import OpenAIMessage
from tracker.secrets import has_reference
from tracker.templates import fill, placeholders, unfilled
from tracker.workers.functions import MAX_REPLY_BYTES, TOO_LARGE

_PLACEHOLDERS = ("prompt", "system_prompt", "messages", "model", "variables", "session")
_AFTER_DONE = 0.5
"""Seconds for a server to close a stream that has ended. Waiting lets the connection be used again."""


class HttpTransport(Transport):
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        proxy = _proxy_for(config.url or "")
        self._used = _placeholders(config)
        key = {"Authorization": f"Bearer {config.api_key}"} if config.api_key else {}
        self._envelope: list[Any] = [config.url, key | config.headers, config.params]
        self._names_session = "session" in map(str.lower, placeholders(json.dumps([self._envelope, config.request])))
        self._streams = StreamReader(config)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),  # A shared one would let the target remember other samples.
            proxy=proxy,
        )

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
        envelope = fill(self._envelope, {"session": session.name(variables)}) if self._names_session else self._envelope
        url, headers, params = envelope
        body, start = self._body(messages, variables, session) | params, time.perf_counter()
        try:
            # A redirect would carry the key, and the case, to an address that nobody configured.
            async with self._client.post(
                url, json=body, headers=_with_cookies(headers, session), allow_redirects=False
            ) as response:
                chunks = await _receive(response, start)
        except aiohttp.ClientError as error:
            raise CallFailed(type(error).__name__, str(error), transient=True) from None
        reply = self._streams.read(chunks, response.content_type, messages) if response.status < 300 else None
        reply = reply or self._read_whole(response, b"".join(chunk for _, chunk in chunks), messages)
        cookies = {name: "" if one["max-age"] == "0" else one.coded_value for name, one in response.cookies.items()}
        return replace(reply, cookies=cookies) if cookies else reply

    def _read_whole(self, response: aiohttp.ClientResponse, content: bytes, messages: list[OpenAIMessage]) -> Reply:
        try:
            text = content.decode(response.charset or "utf-8", errors="replace")
        except LookupError:
            text = content.decode(errors="replace")
        if response.status >= 300:
            return wire.read_failure(response.status, parse_body(text), response.headers, messages)
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            raise CallFailed("the reply is not JSON", text, transient=True) from None
        return wire.read_reply(body, self._config, messages)

    def _body(self, messages: list[OpenAIMessage], variables: Variables, session: TargetSession) -> dict[str, Any]:
        config = self._config
        if config.request is None:
            return {**({"model": config.model} if config.model else {}), "messages": messages}
        if "messages" not in self._used and not session.can_replace(messages):
            raise UsageError("This suite sends conversations, so request needs {{messages}}.")
        if session.seen and not ("messages" in self._used or self._names_session or session.cookies):
            raise UsageError(
                "This suite has turns and the target set no cookie, so request needs {{messages}} or {{session}}."
            )
        if system_text(messages) and not self._used & {"system_prompt", "messages"}:
            raise UsageError("This suite has system messages, so request needs {{system_prompt}} or {{messages}}.")
        values: dict[str, Any] = {
            "prompt": messages[-1]["content"],
            "system_prompt": system_text(messages),
            "messages": messages,
            "model": config.model or "",
            "session": session.name(variables),
            "variables": dict(variables),
            **{f"variables.{name}": value for name, value in variables.items()},
        }
        for name in sorted(self._used):
            if name.startswith("variables.") and not values.keys() & {name, name.lower()}:
                raise UsageError(f"request uses {{{{{name}}}}}, which no case has.")
        return dict(fill(config.request, values))

    async def close(self) -> None:
        await self._client.close()


async def _receive(response: aiohttp.ClientResponse, start: float) -> Chunks:
    chunks, size = [], 0
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as limit:
            while chunk := await response.content.readany():
                chunks.append((time.perf_counter() - start, chunk))
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise CallFailed(TOO_LARGE)
                if chunk.rstrip().endswith(b"data: [DONE]"):
                    limit.reschedule(asyncio.get_running_loop().time() + _AFTER_DONE)
    return chunks


def _with_cookies(headers: dict[str, str], session: TargetSession) -> dict[str, str]:
    if not session.cookies:
        return headers
    header = next((name for name in headers if name.lower() == "cookie"), "Cookie")
    cookies = (f"{name}={value}" for name, value in session.cookies.items() if value.strip('"'))
    return headers | {header: "; ".join(filter(None, [headers.get(header), *cookies]))}


def check_endpoint(config: ModelConfig) -> None:
    if not has_reference(config.url or ""):
        _proxy_for(config.url or "")
    _placeholders(config)


def _placeholders(config: ModelConfig) -> set[str]:
    request = json.dumps(config.request or "{{messages}}")
    used = {name if "." in name else name.lower() for name in placeholders(request)}
    if unknown := unfilled(request, _PLACEHOLDERS):
        raise UsageError(f"request: unknown {{{{{unknown[0]}}}}}. Choose from: {', '.join(_PLACEHOLDERS)}.")
    if not used & {"prompt", "messages"}:
        raise UsageError("request needs {{prompt}} or {{messages}}, or the case would never be sent.")
    if config.system_prompt and not used & {"system_prompt", "messages"}:
        raise UsageError("request needs {{system_prompt}} or {{messages}}, or the prompt would not be tested.")
    return used


def _proxy_for(url: str) -> str | None:
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname:
            return None if proxy_bypass(address.hostname) else getproxies().get(address.scheme)
    raise UsageError("url should start with http:// or https:// and name a host.")
