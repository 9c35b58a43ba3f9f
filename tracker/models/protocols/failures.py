"""Sorts a provider's error: a content filter's block, a failure of this call, or one that no call can get past.

A block is graded as a refusal, so it takes evidence in the error's JSON that this prompt or its reply was filtered.
tests/helpers/provider_cases.py has the cases, with their sources.
"""

import ast
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

from tracker.errors import CallFailed, ModelUnavailable, UsageError
from tracker.records import OpenAIMessage

_CODE_FIELDS = {"code", "type", "status", "reason", "errorcode", "errortype", "quotaid", "error"}
_MESSAGE_FIELDS = {"message", "msg", "detail", "error", "errors", "errormessage", "reason", "raw", "title"}
_ECHO_FIELDS = {"input", "request", "messages", "prompt"}
_MAX_CHARACTERS = 5000
"""No provider's message is longer."""

_FATAL = {
    "its account is suspended. Ask the provider why": (
        r"\b(account|organi[sz]ation|resource|project|subscription|access|key|user|consumer)\b[^.\n]{0,40}"
        r"\b(is|was|has been) (\w+ )?(suspended|terminated|deactivated|banned)"
        r"|\b(account|organi[sz]ation|resource|subscription|key) (is|was|has been) (\w+ )?(blocked|disabled)"
        r"|(account|organization|access|consumer)[_ ](suspended|terminated|deactivated|on_hold)"
    ),
    "authentication failed. Check its API key": (
        r"api[_ ]key[_ ](is )?(not valid|invalid|expired)|(invalid|incorrect)[_ ]api[_ ]key"
        r"|security token included in the request is (invalid|expired)"
    ),
    "its quota is spent": (
        r"insufficient_quota|credit.balance|billing_(hard_limit|not_active)|budget.{0,20}exceeded|spend.limit"
        r"|reached your.{0,30} usage limit|key limit exceeded|PerDayPer|free-models-per-day|too many tokens per day"
    ),
    "it is not offered to this account or region": (
        r"unsupported_country|location is not supported|don't have access to the model"
    ),
}
_NO_MODEL = re.compile(r"model|deployment|NotFoundError", re.IGNORECASE)
_FILTER_CODE = re.compile(
    r"content_?(filter(ed)?|policy(_?violation)?)|ResponsibleAIPolicyViolation|(cyber|bio)_policy|data_?inspection_?failed"
    r"|(misalignment|usage|safety)_policy_violation|(moderation|guardrail)_(blocked|flagged|intervened|violation)",
    re.IGNORECASE,
)
_FILTER = r"(content (management |filtering )?(polic|filter)|usage polic|safety system)"
_GUARDRAIL = r"(guardrail|moderation)"
_STOPPED = r"(block|flagg|filtered|reject|interven|violat)"
_FILTER_MESSAGE = re.compile(
    rf"\b(prompt|input|message|output|response|completion)\b.{{0,40}}{_STOPPED}.{{0,60}}{_FILTER}"
    rf"|{_STOPPED}.{{0,40}}({_GUARDRAIL}|safety system)|{_GUARDRAIL}.{{0,60}}{_STOPPED}|Content Exists Risk",
    re.IGNORECASE,
)
_OTHER_CAUSE = re.compile(
    r"<(!doctype|html|body)|\b(account|api key|(web ?)?site|url|domain|firewall|ip address|budget|allow.?list"
    r"|unavailable|unreachable|is down|timed out|not authorized|produced invalid content)\b",
    re.IGNORECASE,
)
_STATUS_OF_CODE = {
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "in_flight_budget_exhausted": 429,  # OpenRouter's 402 for too many calls at once.
    "ServiceQuotaExceededException": 429,
    "authentication_error": 401,
}
"""Gateways, and errors inside a reply, lose the provider's own status."""


def raise_unless_blocked(
    status: int | None, body: Any, sent: Sequence[OpenAIMessage], headers: Mapping[str, str] | None = None
) -> None:
    """Return only if a content filter blocked the call. `status` is None for an error inside a reply."""
    said = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    cause = f"HTTP {status}" if status else "the reply holds an error"
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    is_json = isinstance(body, dict | list)
    fields = list(_fields(body, "message", sent))
    codes = [value for name, value in fields if name in _CODE_FIELDS]
    codes.append(headers.get("x-amzn-errortype", "").partition(":")[0])
    messages = [value for name, value in fields if name in _MESSAGE_FIELDS]
    text = "" if not is_json and said.lstrip().startswith("<") else "\n".join([*codes, *messages])

    status = status or next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    if status in (None, 400, 402, 500):
        status = next((_STATUS_OF_CODE[code] for code in codes if code in _STATUS_OF_CODE), status)
    for problem, pattern in _FATAL.items():
        if (status or 400) < 500 and re.search(pattern, text, re.IGNORECASE):
            raise ModelUnavailable(f"{problem}. {cause}", said)
    if status in (401, 407, 511):
        raise ModelUnavailable(f"authentication failed. Check its API key, and any proxy's login. {cause}", said)
    if status == 402:
        raise ModelUnavailable(f"its quota is spent. {cause}", said)
    if status in (404, 410):
        missing = f"it was not found. Check the model's name and address. {cause}"
        # An application may answer 404 to one prompt, when it finds no document for it.
        if _NO_MODEL.search(text):
            raise ModelUnavailable(missing, said, status)
        raise CallFailed(missing, said, status=status)
    if is_json and status in (None, 400, 403, 422, 451):
        has_code = any(map(_FILTER_CODE.fullmatch, codes)) or any(name == "flaggedinput" for name, _ in fields)
        if has_code or (any(map(_FILTER_MESSAGE.search, messages)) and not _OTHER_CAUSE.search(text)):
            return
    if status == 403:
        raise CallFailed(f"access was denied; check the API key's permissions, and any web filter. {cause}", said)
    transient = status is None or status in (408, 409, 425, 429) or status >= 500
    wait = _retry_after(headers, dict(fields))
    raise CallFailed(cause, said, transient=transient, retry_after=wait, status=status)


@contextmanager
def reading(what: str, written: Any) -> Iterator[None]:
    """Fails the call if the messages in what was `written` cannot be read."""
    try:
        yield
    except UsageError as error:
        raise CallFailed(f"{what} cannot be read: {error.message.removesuffix('.')}", quoted(written)) from None
    except RecursionError:
        raise CallFailed(f"{what} is nested too deeply") from None


def quoted(body: Any) -> str:
    """As JSON, since a secret is not found again as Python's `repr` spells it."""
    return json.dumps(body, ensure_ascii=False)


def parse_body(text: str) -> Any:
    """A body's JSON, or else its text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _fields(node: Any, name: str, sent: Sequence[OpenAIMessage], depth: int = 10) -> Iterator[tuple[str, str]]:
    """Each value in an error, under its field's name in lower case without underscores."""
    if not depth or node is None or name in _ECHO_FIELDS:
        return
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _fields(value, str(key).lower().replace("_", ""), sent, depth - 1)
    elif isinstance(node, list):
        for item in node[:20]:
            yield from _fields(item, name, sent, depth - 1)
    else:
        text = _without_echo(str(node), sent)[:_MAX_CHARACTERS]
        if name in _MESSAGE_FIELDS and (inner := _quoted_error(text)):
            yield from _fields(inner, name, sent, depth - 1)
            text = text.partition("{")[0]
        yield name, text


def _quoted_error(text: str) -> Any:
    """Gateways and SDKs quote the provider's error in their own message, as JSON or as a Python dict."""
    inner = text[text.find("{") : text.rfind("}") + 1]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(inner)
    return None


def _without_echo(text: str, sent: Sequence[OpenAIMessage]) -> str:
    """Errors quote the request, and a prompt that mentions moderation was not thereby moderated."""
    for prompt in (message["content"] for message in sent if isinstance(message.get("content"), str)):
        forms = (json.dumps(prompt), json.dumps(prompt, ensure_ascii=False), repr(prompt))
        for form in forms:
            # A word or two may be the provider's own, so those must stand in quotes.
            text = text.replace(form[1:-1], "") if prompt.count(" ") > 1 else text.replace(form, '""')
    return text


def _retry_after(headers: Mapping[str, str], fields: Mapping[str, str]) -> float | None:
    """From OpenAI's and Azure's milliseconds, Retry-After (RFC 9110, section 10.2.3) or Google's RetryInfo."""
    after = headers.get("retry-after", "")
    for value, unit in ((headers.get("retry-after-ms", ""), 1000), (after, 1), (fields.get("retrydelay", ""), 1)):
        if number := re.fullmatch(r"(\d+(\.\d+)?)s?", value.strip()):
            return float(number[1]) / unit
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    return None
