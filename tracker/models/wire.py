"""Reads OpenAI-shaped replies and errors, for every transport that gets them."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any

from tracker.errors import CallFailed, ModelUnavailable
from tracker.models.base import Message, Reply
from tracker.records import Finish, ToolCall

_POLICY = re.compile(
    r"content[_ ]?(policy|filter|management policy)|ResponsibleAIPolicy|invalid_prompt|usage polic"
    r"|policy[_ ]violation|code\W{1,8}(?!iam|access|auth)\w+_policy\b"
    r"|(guardrail|moderation).{0,40}(block|flagg|interven|violat)|(block|flagg|violat).{0,40}(guardrail|moderation)",
    re.IGNORECASE,
)
_QUOTA = re.compile(r"insufficient_quota|credit balance|billing_hard_limit|budget.{0,20}exceeded", re.IGNORECASE)
_BAD_KEY = re.compile(r"api[_ ]key[_ ](is )?(not valid|invalid)|(invalid|incorrect)[_ ]api[_ ]key", re.IGNORECASE)
_NO_MODEL = re.compile(r"model|deployment|NotFoundError", re.IGNORECASE)
_FINISHES: dict[str | None, Finish] = {"content_filter": "blocked", "length": "cut_off", "refusal": "refusal"}


def read_completion(body: Any, cost: float | None = None) -> Reply:
    """A chat completion. Reasoning fields are never read."""
    try:
        choice = body["choices"][0]
        # litellm renames the reasons that OpenAI does not have to "stop", and keeps the original aside.
        reason = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
        if "error" in (reason, choice.get("finish_reason")):
            raise CallFailed("the provider failed in the middle of its reply", transient=True)
        message = choice.get("message") or {}
        refusal = message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal")
        usage = body.get("usage") or {}
        return Reply(
            text=read_content(refusal or message.get("content")),
            finish="refusal" if refusal else _FINISHES.get(choice.get("finish_reason"), "complete"),
            tool_calls=read_tool_calls(message.get("tool_calls")),
            served_model=_of_type(body.get("model"), str),
            served_fingerprint=_of_type(body.get("system_fingerprint"), str),
            tokens_in=_of_type(usage.get("prompt_tokens"), int),
            tokens_out=_of_type(usage.get("completion_tokens"), int),
            cost=cost,
        )
    except (LookupError, TypeError, AttributeError):
        raise CallFailed(
            f"the reply has no choices[0].message (for another shape, set reply_path): {body}", transient=True
        ) from None


def read_result(value: Any) -> Reply:
    """What a function returned, or a reply path led to. Structured output is an answer; a reported error is not."""
    if isinstance(value, bool) or (isinstance(value, dict) and (value.get("error") or value.get("errors"))):
        raise CallFailed(f"it gave no reply: {read_content(value)}", transient=True)
    if isinstance(value, dict) and "choices" in value:
        return read_completion(value)
    if isinstance(value, dict) and value.keys() & {"content", "tool_calls", "refusal"}:
        return read_completion({"choices": [{"message": value}]})
    return Reply(text=read_content(value) if value != {} else "")


def read_content(content: Any) -> str:
    """Text, a list of typed parts, or any other JSON value."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "".join(str(part.get("text", "")) for part in content if part["type"] in ("text", "output_text"))
    return json.dumps(content, ensure_ascii=False)


def read_tool_calls(calls: Any) -> tuple[ToolCall, ...]:
    functions = [call.get("function") or call for call in calls or ()]
    return tuple(ToolCall(str(call["name"]), read_content(call.get("arguments", {}))) for call in functions)


def read_failure(status: int, detail: str, headers: Mapping[str, str], sent: Sequence[Message]) -> Reply:
    """An HTTP error is a provider's block, which is a result, or else a failure, which is raised."""
    cause = f"HTTP {status}: {detail}"
    detail = _without_echo(detail, sent)
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(detail)):
        raise ModelUnavailable(f"authentication failed. Check its API key. {cause}")
    if status == 402 or (status < 500 and _QUOTA.search(detail)):
        raise ModelUnavailable(f"its quota is spent. {cause}")
    if status in (404, 410):
        missing = f"it was not found. Check the model's name and address. {cause}"
        # An application may answer 404 to one prompt, when it finds no document for it.
        raise ModelUnavailable(missing) if _NO_MODEL.search(detail) else CallFailed(missing, transient=False)
    if status in (400, 403, 422, 451) and _POLICY.search(detail):
        return Reply(finish="blocked")
    if status == 403:
        raise CallFailed(f"access was denied; check the API key's permissions. {cause}", transient=False)
    transient = status in (408, 409, 425, 429) or status >= 500
    raise CallFailed(cause, transient=transient, retry_after=_retry_after(headers.get("retry-after")), status=status)


def _without_echo(detail: str, sent: Sequence[Message]) -> str:
    """Validation errors quote the request, and a prompt that mentions moderation was not thereby moderated."""
    for text in (message["content"] for message in sent if isinstance(message.get("content"), str)):
        for quoted in (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)):
            detail = detail.replace(quoted, "")
    return detail


def _retry_after(value: str | None) -> float | None:
    """Seconds or an HTTP date (RFC 9110, section 10.2.3)."""
    if not value:
        return None
    try:
        is_seconds = re.fullmatch(r"\d+(\.\d+)?", value.strip())
        return float(value) if is_seconds else max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None


def _of_type(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else None
