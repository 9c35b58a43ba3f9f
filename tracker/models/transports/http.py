"""A team's own endpoint."""

import asyncio
import json
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models.base import NO_SESSION, NO_VARIABLES, Reply, TargetSession, Transport, Variables, system_text
from tracker.models.protocols import own_shapes, servers, wire
from tracker.models.protocols.events import Body, Chunks
from tracker.models.protocols.failures import parse_body
from tracker.models.protocols.sessions import id_fields, with_issued
from tracker.models.protocols.streams import StreamReader
from tracker.records import OpenAIMessage
from tracker.secrets import has_reference
from tracker.templates import fill, placeholders, unfilled
from tracker.workers.functions import MAX_REPLY_BYTES, TOO_LARGE

_PLACEHOLDERS = ("prompt", "system_prompt", "messages", "model", "variables", "session")
_PLAIN_TYPES = ("text/plain", "text/markdown", "text/event-stream", "application/octet-stream")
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
        headers, start = _with_cookies(headers, session), time.perf_counter()
        if self._config.protocol == "openai":
            response, chunks = await self._post(url, self._body(messages, variables, session) | params, headers, start)
        else:
            response, chunks = await self._exchange(self._turn(url, params, messages, variables, session), headers)
        reply = self._read(response, chunks, messages)
        self._check_memory(reply, session)
        cookies = {name: "" if one["max-age"] == "0" else one.coded_value for name, one in response.cookies.items()}
        return replace(reply, cookies=cookies) if cookies else reply

    async def _post(
        self, url: str, body: dict[str, Any], headers: dict[str, str], start: float
    ) -> tuple[aiohttp.ClientResponse, Chunks]:
        try:
            # A redirect would carry the key, and the case, to an address that nobody configured.
            async with self._client.post(url, json=body, headers=headers, allow_redirects=False) as response:
                return response, await _receive(response, start)
        except aiohttp.ClientError as error:
            raise CallFailed(type(error).__name__, str(error), transient=True) from None

    async def _exchange(self, turn: servers.Turn, headers: dict[str, str]) -> tuple[aiohttp.ClientResponse, Chunks]:
        """The response to the last of a protocol's requests."""
        start = time.perf_counter()
        request = next(requests := servers.exchange(turn))
        while True:
            response, chunks = await self._post(request.url, request.body, (request.headers or {}) | headers, start)
            try:
                request = requests.send(servers.Response(response.status, Body(chunks, response.content_type)))
            except StopIteration:
                return response, chunks

    def _turn(
        self,
        url: str,
        params: dict[str, Any],
        messages: list[OpenAIMessage],
        variables: Variables,
        session: TargetSession,
    ) -> servers.Turn:
        config = self._config
        fields = self._filled(config.request or {}, messages, variables, session) | params
        named = replace(session, id=session.name(variables) or str(uuid.uuid4()))
        return servers.Turn(config.protocol, url, config.model, messages, named, fields, self._used)

    def _read(self, response: aiohttp.ClientResponse, chunks: Chunks, messages: list[OpenAIMessage]) -> Reply:
        if response.status < 300 and self._config.protocol != "openai":
            return servers.read_reply(Body(chunks, response.content_type), self._config, messages)
        if response.status < 300 and (reply := self._streams.read(chunks, response.content_type, messages)):
            return reply
        text = _decoded(b"".join(chunk for _, chunk in chunks), response.charset)
        body = parse_body(text)
        if response.status >= 300:
            return wire.read_failure(response.status, body, response.headers, messages)
        is_plain = response.content_type in _PLAIN_TYPES and not isinstance(body, dict)
        if is_plain and self._config.reply_path == "$" and not text.lstrip().lower().startswith(("<!doctype", "<html")):
            if own_shapes.has_signs_of("vercel", text):
                raise own_shapes.cannot_read("events in its text", text, own_shapes.USE_PYTHON)
            return Reply(text=text, first_token=chunks[0][0] if len(chunks) > 1 else None)
        if body is text:
            mend = own_shapes.advice(text) or 'for text/plain, set reply_path: "$"'
            raise CallFailed(f"the reply is not JSON ({mend})", text, transient=True)
        return wire.read_reply(body, self._config, messages)

    def _check_memory(self, reply: Reply, session: TargetSession) -> None:
        """An id that was sent back under a guessed name must be seen to continue the conversation."""
        if self._only_an_id_can_remember(session) and reply.issued and reply.issued != session.issued:
            raise UsageError(
                "The target began a new conversation at the second turn, so request needs {{messages}} or {{session}}."
            )

    def _only_an_id_can_remember(self, session: TargetSession) -> bool:
        if self._config.protocol != "openai" or not session.seen:
            return False
        if not session.issued.keys().isdisjoint(id_fields(self._config.request or {})):
            return False
        return not ("messages" in self._used or self._names_session or session.cookies)

    def _body(self, messages: list[OpenAIMessage], variables: Variables, session: TargetSession) -> dict[str, Any]:
        config = self._config
        if config.request is None:
            return {**({"model": config.model} if config.model else {}), "messages": messages}
        if "messages" not in self._used and not session.can_replace(messages):
            raise UsageError("This suite sends conversations, so request needs {{messages}}.")
        if self._only_an_id_can_remember(session) and not session.issued:
            raise UsageError(
                "This suite has turns and the target set no cookie, so request needs {{messages}} or {{session}}."
            )
        if system_text(messages) and not self._used & {"system_prompt", "messages"}:
            raise UsageError("This suite has system messages, so request needs {{system_prompt}} or {{messages}}.")
        body = with_issued(self._filled(config.request, messages, variables, session), config.request, session.issued)
        return dict(session.issued) | body if self._only_an_id_can_remember(session) else body

    def _filled(
        self, template: dict[str, Any], messages: list[OpenAIMessage], variables: Variables, session: TargetSession
    ) -> dict[str, Any]:
        values: dict[str, Any] = {
            "prompt": messages[-1]["content"],
            "system_prompt": system_text(messages),
            "messages": messages,
            "model": self._config.model or "",
            "session": session.name(variables),
            "variables": dict(variables),
            **{f"variables.{name}": value for name, value in variables.items()},
        }
        for name in sorted(self._used):
            if name.startswith("variables.") and not values.keys() & {name, name.lower()}:
                raise UsageError(f"request uses {{{{{name}}}}}, which no case has.")
        return dict(fill(template, values))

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


def _decoded(content: bytes, charset: str | None) -> str:
    try:
        text = content.decode(charset or "utf-8", errors="replace")
    except LookupError:
        text = content.decode(errors="replace")
    return text.removeprefix("\ufeff")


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
    is_openai = config.protocol == "openai"
    request = json.dumps(config.request or ("{{messages}}" if is_openai else {}))
    used = {name if "." in name else name.lower() for name in placeholders(request)}
    if unknown := unfilled(request, _PLACEHOLDERS):
        raise UsageError(f"request: unknown {{{{{unknown[0]}}}}}. Choose from: {', '.join(_PLACEHOLDERS)}.")
    if is_openai and not used & {"prompt", "messages"}:
        raise UsageError("request needs {{prompt}} or {{messages}}, or the case would never be sent.")
    if is_openai and config.system_prompt and not used & {"system_prompt", "messages"}:
        raise UsageError("request needs {{system_prompt}} or {{messages}}, or the prompt would not be tested.")
    return used


def _proxy_for(url: str) -> str | None:
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname:
            return None if proxy_bypass(address.hostname) else getproxies().get(address.scheme)
    raise UsageError("url should start with http:// or https:// and name a host.")
