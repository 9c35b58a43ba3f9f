"""Reads how a reply ended from the fields beside its text, in any provider's shape."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracker.errors import CallFailed
from tracker.models.protocols.failures import raise_unless_blocked
from tracker.records import Finish, OpenAIMessage
from tracker.secrets import scrub

_REASONS: dict[Finish, str] = {
    "complete": "stop stop_sequence end_turn end eos eos_token complete completed finish finished done normal success "
    "tool_calls tool_call tool_use function_call",
    "cut_off": "length max_tokens max_output_tokens max_length token_limit model_length model_context_window_exceeded "
    "pause_turn compaction continuation",
    "blocked": "content_filter content_filtered guardrail_intervened refusal sensitive error_toxic safety recitation "
    "blocklist prohibited_content spii image_safety image_prohibited_content image_recitation filtered blocked "
    "moderated moderation guardrail refused",
}
_FINISH_OF = {reason: finish for finish, reasons in _REASONS.items() for reason in reasons.split()}
REASON_FIELDS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
"""The first that is present counts: beside `finish_reason`, vLLM's `stop_reason` is the stop string that matched."""
_FAILURE = re.compile(r"abort|error|fail|cancel|time.{0,2}out|interrupt|malformed|insufficient|incomplete|progress")
_STOPPED = re.compile(r"filter|block|moderat|guardrail|safety|violat|truncat|limit|exceed|max_")
"""Unlike a failure, these would come again in another try."""
_FAILED = ("error", "failed", "failure", "timeout", "timed_out", "aborted", "incomplete")
_FILTERED = ("filtered", "content_filter", "content_filtered", "moderated", "blocked")
FILTER_FLAGS = ("content_filtered", "blocked")
_ABOUT = ("response_metadata", "metadata", "meta", "status")
"""Objects beside a text that may say how it ended."""


def read_provider_reason(reason: Any, sent: Sequence[OpenAIMessage]) -> Finish:
    """A finish reason that is a model provider's own, so that an unknown one does not mean complete."""
    return read_ending({"choices": [{"finish_reason": reason}]}, sent)


def read_ending(body: Any, sent: Sequence[OpenAIMessage], envelopes: Sequence[Any] = ()) -> Finish:
    """How the reply ended. Raises if it reports an error. `envelopes` are the objects on the way to `reply_path`."""
    body = body if isinstance(body, dict) else {}
    envelopes = [envelope for envelope in envelopes if isinstance(envelope, dict)]
    parts = _parts(body, envelopes)
    for part in parts:
        if error := _error(part):
            raise_unless_blocked(None, {"error": error}, sent)
            return "blocked"
    if finish_of(str(body.get("errorCode"))) == "blocked":
        return "blocked"
    feedback = _first(body.get("promptFeedback") or body.get("prompt_feedback"))
    if feedback.get("blockReason") or feedback.get("block_reason"):
        return "blocked"

    ending: Finish = "complete"
    for reason in _reasons(body, [*parts, *_beside(envelopes)]):
        finish, has_failed = finish_of(reason), bool(_FAILURE.search(reason.lower()))
        # A team's own shape may have its own words for a good ending, such as `handoff`.
        if finish is None and (has_failed or _STOPPED.search(reason.lower()) or is_provider_reply(body)):
            raise CallFailed(
                f"the reply ended with {scrub(reason)!r}, which does not mean complete", transient=has_failed
            )
        if finish and ending != "blocked" and finish != "complete":
            ending = finish
    for part in envelopes if ending == "complete" else ():
        status = str(_first(part.get("status")).get("state") or part.get("status")).lower().removeprefix("task_state_")
        if status in _FILTERED or any(part.get(flag) is True for flag in FILTER_FLAGS):
            return "blocked"
        if status in _FAILED or part.get("success", part.get("ok")) is False:
            raise_unless_blocked(None, {name: part[name] for name in ("status", "success", "ok") if name in part}, sent)
        if part.get("truncated") is True:
            ending = "cut_off"
    return ending


def has_reason(body: dict[str, Any], envelopes: Sequence[Any]) -> bool:
    """Whether it says why the reply ended."""
    return any(_reasons(body, [*_parts(body, envelopes), *_beside(envelopes)]))


def finish_of(reason: str) -> Finish | None:
    return _FINISH_OF.get(reason.lower().replace("-", "_"))


def _beside(envelopes: Sequence[Any]) -> list[dict[str, Any]]:
    return [one[key] for one in envelopes if isinstance(one, dict) for key in _ABOUT if isinstance(one.get(key), dict)]


def _parts(body: dict[str, Any], envelopes: Sequence[Any]) -> list[dict[str, Any]]:
    objects = [one for one in envelopes if isinstance(one, dict)]
    return [body, *objects, _first(body.get("choices")), _first(body.get("candidates"))]


def is_provider_reply(body: dict[str, Any]) -> bool:
    """Whether it has the shape of OpenAI's, Gemini's, Bedrock's, Ollama's or Anthropic's replies."""
    return (
        bool(body.keys() & {"choices", "candidates", "usageMetadata", "stopReason", "done_reason"})
        or body.get("object") == "response"
        or body.keys() >= {"model", "created_at", "done"}
        or body.keys() >= {"model", "role", "stop_reason"}
    )


def _reasons(body: dict[str, Any], parts: Sequence[dict[str, Any]]) -> Iterator[str]:
    if (body.get("object") == "response" or "incomplete_details" in body) and body.get("status"):
        yield str(_first(body.get("incomplete_details")).get("reason") or body["status"])
    if body.get("done") is False and is_provider_reply(body):
        yield "incomplete"
    for part in parts:
        # litellm renames the reasons that it does not know to "stop", and keeps the original aside.
        original = _first(part.get("provider_specific_fields")).get("native_finish_reason")
        if reason := original or next((part[name] for name in REASON_FIELDS if name in part), None):
            yield str(reason)
        # OpenRouter passes on the words of many providers. Its own translation stands for those that are unknown.
        native = str(part.get("native_finish_reason"))
        if native.lower() in _FINISH_OF or _FAILURE.search(native.lower()):
            yield native


def _error(part: dict[str, Any]) -> Any:
    """Some endpoints always send the field, and leave it blank or give it the code 0."""
    error = (
        part.get("error")
        or part.get("errors")
        or part.get("errorMessage")
        or (part if part.get("object") == "error" else None)
    )
    is_blank = isinstance(error, dict) and (error.get("code") == 0 or not any(error.values()))
    return None if is_blank else error


def _first(value: Any) -> dict[str, Any]:
    """The object, or the first of a list of them; an empty one for anything else."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}
