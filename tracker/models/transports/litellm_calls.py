"""The only code that imports litellm. That takes seconds, and each call much CPU, so it runs in workers.

Reading a reply stops at the size limit for the chat adapters of OpenAI, Azure, Anthropic, Gemini, Bedrock, OpenRouter,
DeepSeek, Groq, Mistral, xAI, vLLM and Ollama. For others, the limit applies to the reply that litellm returns.
"""

import os

# litellm reads these as it is imported. Without them it fetches price lists and loads .env files.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
os.environ.setdefault("LITELLM_LOG", "ERROR")

import json
import re
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import httpx
import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from tracker.config import ModelConfig
from tracker.errors import CallFailed, ModelUnavailable, UsageError
from tracker.models.base import REPLY, Reply
from tracker.models.protocols import wire
from tracker.models.protocols.endings import is_provider_reply, read_ending
from tracker.models.protocols.failures import parse_body
from tracker.models.protocols.vectors import vector_text
from tracker.records import OpenAIMessage
from tracker.workers.functions import MAX_REPLY_BYTES, TOO_LARGE

litellm.suppress_debug_info = True
litellm.telemetry = False

_TAKE_A_CLIENT = {
    "anthropic", "bedrock", "deepseek", "gemini", "groq", "hosted_vllm", "mistral", "ollama", "ollama_chat",
    "openrouter", "xai",
}  # fmt: skip
"""Adapters whose `client` may be litellm's HTTP handler. OpenAI's and Azure's chat use `aclient_session`."""
_LOOKED_UP_ONLINE = {"huggingface", "lemonade", "ollama", "ollama_chat"}
"""To describe one of their models, litellm asks a host that may not be the configured one."""
_ERROR_BYTES = 20_000
"""How much of an error litellm is given. It searches errors for secrets, at many seconds a megabyte."""


@dataclass
class _Received:
    """What the provider sent for one call."""

    response: httpx.Response | None = None
    """From an adapter that sends through our client."""
    logged: str = ""
    """From litellm's log of the call, which has the body only, and only once all of it has been read."""
    failure: CallFailed | None = None

    def body(self) -> dict[str, Any]:
        body = parse_body(self.response.text if self.response else self.logged)
        return body if isinstance(body, dict) else {}


class _BodyLogger(CustomLogger):  # type: ignore[misc]
    def log_post_api_call(self, kwargs: dict[str, Any], *_: Any, **__: Any) -> None:
        if received := _received.get(None):
            received.logged = str(kwargs.get("original_response"))


litellm.input_callback.append(_BodyLogger())
_received: ContextVar[_Received] = ContextVar("received")
_clients: dict[Any, AsyncHTTPHandler] = {}
"""One for each value of the parameter `ssl_verify`."""


def _provider_of(config: ModelConfig) -> str:
    try:
        _, provider, *_ = litellm.get_llm_provider(config.model, api_base=config.api_base)
    except litellm.BadRequestError:
        raise UsageError(
            f"litellm does not know who serves {config.model}. Check the spelling, and put the provider first, as in "
            "anthropic/NAME; for a server of your own, openai/NAME with api_base."
        ) from None
    return str(provider)


def arguments_for(block: dict[str, Any]) -> dict[str, Any]:
    provider = _provider_of(config := ModelConfig(**block))
    if config.params.get("stream"):
        raise UsageError("The tracker reads whole replies. Remove stream from params.")
    key = config.api_key
    if provider == "openai" and not (key or os.environ.get("OPENAI_API_KEY")):
        if not (config.api_base or os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL")):
            raise UsageError(f"{config.model} needs an API key. Set OPENAI_API_KEY, or name one in api_key_env.")
        key = "none"  # Self-hosted servers need no key, but OpenAI's client insists on one.
    connection = {
        "api_base": config.api_base,
        "api_version": config.api_version,
        "api_key": key,
        "extra_headers": config.headers,
    }
    return {
        **config.params,
        **{name: value for name, value in connection.items() if value},
        "model": config.model,
        "max_retries": 0,
        "num_retries": 0,
    }


async def complete(arguments: dict[str, Any], messages: list[OpenAIMessage]) -> Any:
    return REPLY.dump_python(await _complete(arguments, messages), exclude_defaults=True)


async def _complete(arguments: dict[str, Any], messages: list[OpenAIMessage]) -> Reply:
    """litellm writes the request and translates the reply. How the call ended is read from the provider's own bytes.

    Its translation loses that: an unknown stop reason becomes "stop", a 529 a 500, and Azure's 500 a policy violation.
    """
    _received.set(received := _Received())
    options = _client_options(arguments) | arguments
    try:
        response = await litellm.acompletion(messages=[dict(message) for message in messages], **options)
    except litellm.UnsupportedParamsError as error:
        raise ModelUnavailable(f"it does not take these params. {error}") from None
    except Exception as error:  # litellm's errors share no base class of its own.
        return _read_error(error, received, messages)
    translated = response.model_dump(warnings=False)
    if received.response is None and len(json.dumps(translated, default=str)) > MAX_REPLY_BYTES:
        raise CallFailed(TOO_LARGE)
    body = received.body()
    ending = read_ending(body, messages)
    if not is_provider_reply(body) and ending == "complete":
        ending = read_ending(translated, messages)
    # litellm drops the refusals of the Responses API.
    reply = wire.read_completion(body if body.get("object") == "response" else translated, ending)
    if body.get("object") == "response" and reply.message:  # Its reasoning items go back in litellm's own form.
        reasoning = wire.read_completion(translated, ending).reasoning or {}
        reply = replace(reply, message={**reply.message, **reasoning})
    return replace(reply, cost=None if reply.tokens_in is None else _cost(response, reply))


def takes_schema(arguments: dict[str, Any]) -> bool:
    """Whether the model has structured output, and its params leave the format to us."""
    if "response_format" in arguments or "response_format" in (arguments.get("extra_body") or {}):
        return False
    model, provider, *_ = litellm.get_llm_provider(arguments["model"], api_base=arguments.get("api_base"))
    if provider in _LOOKED_UP_ONLINE or not litellm.supports_response_schema(model, provider):
        return False
    return "response_format" in (litellm.get_supported_openai_params(model, provider) or ())


async def embed(arguments: dict[str, Any], messages: list[OpenAIMessage]) -> Any:
    """A reply whose text is the vector of the one message."""
    _received.set(received := _Received())
    _client_options(arguments)  # Only for `aclient_session`: some adapters embed with another kind of client.
    try:
        response = await litellm.aembedding(input=[messages[0]["content"]], **arguments)
    except litellm.UnsupportedParamsError as error:
        raise ModelUnavailable(f"it does not take these params. {error}") from None
    except Exception as error:
        raise CallFailed(f"it gave no vector: {_read_error(error, received, messages).finish}") from None
    if len(response.data or ()) != 1:
        raise CallFailed(f"it gave {len(response.data or ())} vectors for one text", transient=True)
    tokens = getattr(response.usage, "prompt_tokens", None) or None
    reply = Reply(
        text=vector_text(response.data[0]["embedding"]),
        served_model=response.model,
        tokens_in=tokens,
        tokens_out=0,
        cost=response._hidden_params.get("response_cost") if tokens else None,
    )
    return REPLY.dump_python(reply, exclude_defaults=True)


def _read_error(error: Exception, received: _Received, messages: list[OpenAIMessage]) -> Reply:
    if received.failure:
        raise received.failure from None
    if (response := received.response or _response_behind(error)) and not response.is_success:
        return wire.read_failure(response.status_code, parse_body(response.text), response.headers, messages)
    if (ending := read_ending(received.body(), messages)) != "complete":
        return Reply(finish=ending)
    status = getattr(error, "status_code", None)
    if response or not isinstance(status, int) or status < 300:
        cause, body = (f"HTTP {response.status_code}", response.text) if response else (type(error).__name__, error)
        raise CallFailed(f"litellm read no reply. {cause}", str(body), transient=True) from None
    return wire.read_failure(status, {"message": str(error)}, {}, messages)


def _response_behind(error: BaseException | None) -> httpx.Response | None:
    """For an adapter that uses a client of its own."""
    if error is None or isinstance(error, httpx.HTTPStatusError):
        return error.response if error else None
    return _response_behind(error.__cause__ or error.__context__)


def _cost(response: Any, reply: Reply) -> float | None:
    """litellm's, with any reasoning that the provider left out of the completion's tokens."""
    cost: float | None = response._hidden_params.get("response_cost")
    if cost and reply.tokens_out and reply.tokens_out > response.usage.completion_tokens:
        cached = getattr(response.usage, "prompt_tokens_details", None)
        response.usage = litellm.Usage(reply.tokens_in, reply.tokens_out, prompt_tokens_details=cached)
        with suppress(Exception):  # It raises a plain Exception for a model that is not on its list.
            return max(cost, float(litellm.completion_cost(response)))
    return cost


def _client_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Make litellm send through a client that keeps each response."""
    verify = arguments.get("ssl_verify")
    if verify not in _clients:
        # The time-out is the tracker's own, around the whole call.
        hooks = {"response": [_keep_response]}
        _clients[verify] = AsyncHTTPHandler(timeout=httpx.Timeout(None), event_hooks=hooks, ssl_verify=verify)
    if verify is None and litellm.aclient_session is None:  # A program that calls the tracker may have set its own.
        litellm.aclient_session = _clients[None].client
    provider = litellm.get_llm_provider(arguments["model"], api_base=arguments.get("api_base"))[1]
    return {"client": _clients[verify]} if provider in _TAKE_A_CLIENT else {}


async def _keep_response(response: httpx.Response) -> None:
    """An httpx hook, which runs before the body is read."""
    if (received := _received.get(None)) is None:
        return
    arriving = httpx.Response(response.status_code, headers=response.headers, stream=response.stream)
    try:
        body = await wire.read_body(arriving.aiter_bytes())
    except CallFailed as failure:
        received.failure = failure
        raise
    response.headers.pop("content-encoding", None)
    received.response = httpx.Response(response.status_code, headers=response.headers, content=body)
    is_reply = response.is_success and not body.lstrip().startswith(b"<")
    response.stream = httpx.ByteStream(body if is_reply else body[:_ERROR_BYTES])


def retirement_date(model: str, api_base: str | None) -> str | None:
    """When the provider withdraws the model, by the list that ships with litellm."""
    provider = _provider_of(ModelConfig(model=model, api_base=api_base))
    name = re.sub(rf"^({provider}/)?(responses/|converse/)?", "", model)
    for key in (f"{provider}/{name}", name):
        entry = litellm.model_cost.get(key) or {}
        day = str(entry.get("deprecation_date"))
        # The same name has other dates elsewhere.
        if entry.get("litellm_provider", "").startswith(provider) and re.fullmatch(r"\d{4}-\d\d-\d\d", day):
            return day
    return None


def price(model: str, tokens_in: int, tokens_out: int) -> float | None:
    """By the price list that ships with litellm. None for a model that is not on it."""
    listed = litellm.model_cost.get(model) or litellm.model_cost.get(model.partition("/")[2]) or {}
    if "input_cost_per_token" not in listed:
        return None
    return float(tokens_in * listed["input_cost_per_token"] + tokens_out * listed.get("output_cost_per_token", 0))
