"""The only code that imports litellm. That takes seconds, and each call much CPU, so it may run in sidecars."""

import os

# litellm reads these as it is imported. Without them it fetches price lists and loads .env files.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
os.environ.setdefault("LITELLM_LOG", "ERROR")

from typing import Any

import litellm

from tracker.config import ModelConfig
from tracker.errors import CallFailed, ModelUnavailable, UsageError
from tracker.models import wire
from tracker.models.base import Message, Reply

litellm.suppress_debug_info = True
litellm.telemetry = False


def provider_of(config: ModelConfig) -> str:
    try:
        _, provider, *_ = litellm.get_llm_provider(config.model, api_base=config.api_base)
    except litellm.BadRequestError:
        raise UsageError(
            f"litellm does not know who serves {config.model}. Check the spelling, and put the provider first, as in "
            "openai/gpt-4o-mini; for a server of your own, openai/NAME with api_base."
        ) from None
    return str(provider)


async def arguments_for(config: ModelConfig) -> dict[str, Any]:
    provider = provider_of(config)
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


async def complete(arguments: dict[str, Any], messages: list[Message]) -> Reply:
    try:
        # Some providers' adapters edit the messages in place.
        response = await litellm.acompletion(messages=[dict(m) for m in messages], **arguments)
    except litellm.ContentPolicyViolationError:
        return Reply(finish="blocked")
    except litellm.UnsupportedParamsError as error:
        raise ModelUnavailable(f"it does not take these params. {error}") from None
    except Exception as error:  # litellm's errors share no base class of its own.
        status = getattr(error, "status_code", None)
        if not isinstance(status, int):
            raise CallFailed(f"{type(error).__name__}: {error}", transient=True) from None
        detail = f"{getattr(error, 'message', error)} {getattr(error, 'body', None) or ''}"
        return wire.read_failure(status, detail, getattr(error, "litellm_response_headers", None) or {}, messages)
    return wire.read_completion(response.model_dump(warnings=False), response._hidden_params.get("response_cost"))


async def release_connections() -> None:
    await litellm.close_litellm_async_clients()
    litellm.in_memory_llm_clients_cache.flush_cache()


def price(model: str, tokens_in: int, tokens_out: int) -> float | None:
    """By the price list that ships with litellm. None for a model that is not on it."""
    listed = litellm.model_cost.get(model) or litellm.model_cost.get(model.partition("/")[2]) or {}
    if "input_cost_per_token" not in listed:
        return None
    return float(tokens_in * listed["input_cost_per_token"] + tokens_out * listed.get("output_cost_per_token", 0))
