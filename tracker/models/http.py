"""A team's own endpoint."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models import wire
from tracker.models.base import NO_VARIABLES, Message, Reply, Transport, Variables, system_text
from tracker.models.endings import read_ending
from tracker.models.failures import parse_body
from tracker.secrets import has_reference
from tracker.templates import fill, placeholders, unfilled

_PLACEHOLDERS = ("prompt", "system_prompt", "messages", "model", "variables")


class HttpTransport(Transport):
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._url = config.url or ""
        proxy = _proxy_for(self._url)
        self._used = _placeholders(config)
        key = {"Authorization": f"Bearer {config.api_key}"} if config.api_key else {}
        self._session = aiohttp.ClientSession(
            headers=key | config.headers,
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),  # A session cookie would let the target remember.
            proxy=proxy,
        )

    async def send(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply:
        try:
            # A redirect would carry the key, and the case, to an address that nobody configured.
            async with self._session.post(
                self._url, json=self._body(messages, variables), allow_redirects=False
            ) as response:
                content = await wire.read_body(response.content.iter_any())
        except aiohttp.ClientError as error:
            raise CallFailed(type(error).__name__, str(error), transient=True) from None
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
        if self._config.reply_path is None:
            reply = wire.read_completion(body, read_ending(body, messages))
        else:
            reply = wire.read_at_path(self._config.reply_path, body, messages)
        return wire.with_context(reply, self._config.context_path, body)

    def _body(self, messages: list[Message], variables: Variables) -> dict[str, Any]:
        config = self._config
        if config.request is None:
            return {
                **({"model": config.model} if config.model else {}),
                "messages": messages,
                **config.params,
            }
        if "messages" not in self._used and sum(message["role"] != "system" for message in messages) > 1:
            raise UsageError("This suite sends conversations, so request needs {{messages}}.")
        if system_text(messages) and not self._used & {"system_prompt", "messages"}:
            raise UsageError("This suite has system messages, so request needs {{system_prompt}} or {{messages}}.")
        values: dict[str, Any] = {
            "prompt": messages[-1]["content"],
            "system_prompt": system_text(messages),
            "messages": messages,
            "model": config.model or "",
            "variables": dict(variables),
            **{f"variables.{name}": value for name, value in variables.items()},
        }
        for name in sorted(self._used):
            if name.startswith("variables.") and not values.keys() & {name, name.lower()}:
                raise UsageError(f"request uses {{{{{name}}}}}, which no case has.")
        return {**fill(config.request, values), **config.params}

    async def close(self) -> None:
        await self._session.close()


def check_endpoint(config: ModelConfig) -> None:
    if not has_reference(config.url or ""):
        _proxy_for(config.url or "")
    _placeholders(config)


def _placeholders(config: ModelConfig) -> set[str]:
    request = json.dumps(config.request or "{{messages}}")
    used = {name if "." in name else name.lower() for name in placeholders(request)}
    for unknown in unfilled(request, _PLACEHOLDERS):
        raise UsageError(f"request: unknown {{{{{unknown}}}}}. Choose from: {', '.join(_PLACEHOLDERS)}.")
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
