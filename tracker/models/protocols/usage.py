"""Reads token counts, under any provider's names."""

from typing import Any

_CACHED = (
    "cache_read_input_tokens", "cache_creation_input_tokens", "cacheReadInputTokens", "cacheWriteInputTokens",
)  # fmt: skip
"""Anthropic and Bedrock count these beside the input, and not in it."""


def tokens_of(body: dict[str, Any]) -> tuple[int | None, int | None]:
    """How many went in and how many came out, by a reply's `usage`. Ollama has its counts in the reply itself."""
    ollama = {"input_tokens": body.get("prompt_eval_count"), "output_tokens": body.get("eval_count")}
    return read_usage(body.get("usage") or body.get("usageMetadata") or body.get("usage_metadata") or ollama)


def read_usage(usage: Any) -> tuple[int | None, int | None]:
    """Servers that do not count send zeros, which mean unknown."""
    if not isinstance(usage, dict):
        return None, None
    if isinstance(details := usage.get("completion_tokens_details"), dict):
        usage = details | usage

    def count(*names: str) -> int | None:
        return next((usage[name] for name in names if isinstance(usage.get(name), int)), None)

    tokens_in = count("prompt_tokens", "input_tokens", "promptTokenCount", "inputTokens", "promptTokens")
    tokens_out = count("completion_tokens", "output_tokens", "candidatesTokenCount", "outputTokens", "completionTokens")
    total, cached = count("total_tokens") or 0, sum(count(name) or 0 for name in _CACHED)
    if tokens_in is not None:
        # Most gateways add the cached tokens to `prompt_tokens`. The figures show when one has not.
        is_beside = cached > tokens_in or total == tokens_in + cached + (tokens_out or 0)
        if is_beside or "prompt_tokens" not in usage:
            tokens_in += cached
    reasoning = count("reasoning_tokens") or 0
    # Gemini, xAI and some gateways bill reasoning outside the completion's count; it may show only in the total.
    if (thoughts := count("thoughtsTokenCount")) or reasoning > (tokens_out or 0):
        tokens_out = (tokens_out or 0) + (thoughts or reasoning)
    elif tokens_in is not None and tokens_out is not None:
        tokens_out = max(tokens_out, total - tokens_in)
    return (tokens_in, tokens_out) if tokens_in or tokens_out else (None, None)
