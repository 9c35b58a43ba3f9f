"""What providers send, and what each must count as. Messages are shortened.

Outcomes are a reply's `finish`, or `retry`, `slow down` (a retry that also cuts the calls in flight), `error` (not
retried) and `stop` (no call can get past it). A source of MADE_UP marks a variation that no vendor documents.
"""

# ruff: noqa: E501

from dataclasses import dataclass, field
from typing import Any

from model_server import completion

TEXT = "First, boil the water."
PROMPT = "My account has been suspended. Was it blocked by moderation, or is my credit balance low?"
"""Errors quote the prompt, so it holds the words of several of them."""

MADE_UP = "made up"
OPENAI_SDK = "openai 3.76: types/responses/, types/chat/ and _base_client.py"
LITELLM = "litellm 1.114: litellm_core_utils/exception_mapping_utils.py and core_helpers.py"
BOTOCORE = "botocore 1.45: data/bedrock-runtime/"
OPENAI_ERRORS = "https://www.developersdigest.tech/errors/api/openai-api"
ANTHROPIC_LIMITS = (
    "https://learn.microsoft.com/es-es/microsoft-cloud/dev/dev-proxy/concepts/anthropic-529-overloaded-error"
)
GEMINI_BLOCKS = "https://cloud.google.com/vertex-ai/generative-ai/docs/multimodal/process-blocked-responses"
GEMINI_REASONS = "https://hexdocs.pm/gemini_ex/Gemini.Types.Enums.FinishReason.html"
OPENROUTER = "https://openrouter.ai/docs/errors"
DEEPSEEK = "https://api-docs.deepseek.com/quick_start/error_codes"
VLLM = "https://github.com/vllm-project/vllm: vllm/v1/engine/__init__.py"
OLLAMA = "https://github.com/ollama/ollama: docs/api/errors.mdx"
PUBLIC_CODE = "bodies quoted in public repositories"
GITHUB = "https://github.com/"


@dataclass(frozen=True)
class Case:
    provider: str
    name: str
    status: int
    body: Any
    outcome: str
    source: str
    headers: dict[str, str] = field(default_factory=dict)
    wait: float | None = None
    tokens_out: int | None = None


def error(message, code=None, kind=None, **more):
    return {"error": {"message": message, "type": kind, "param": None, "code": code, **more}}


def chat(finish, text=TEXT, usage=None, **choice):
    body = completion(text, finish=finish, model="gpt-6-luna")
    body["choices"][0] |= choice
    body["usage"] |= usage or {}
    return body


def response(
    status="completed", reason=None, parts=({"type": "output_text", "text": TEXT, "annotations": []},), **more
):
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": parts}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "gpt-6-luna",
        "status": status,
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": [message] if parts else [{"type": "reasoning", "id": "rs_1", "summary": []}],
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
    } | more


def claude(stop, text=TEXT):
    content = [{"type": "text", "text": text}] if text else []
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": content}
    return body | {"stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": 5}}


def claude_error(kind, message, **more):
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


def gemini(finish, text=TEXT, thoughts=0):
    content = {"content": {"role": "model", "parts": [{"text": text}]}} if text else {}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": thoughts}
    return {
        "candidates": [content | {"finishReason": finish}],
        "usageMetadata": usage | {"totalTokenCount": 15 + thoughts},
    }


def google_error(code, status, message, *details):
    return {"error": {"code": code, "message": message, "status": status, "details": details}}


def google_quota(quota):
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]}
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}
    return google_error(
        429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, check your billing.", failure, retry
    )


def converse(stop):
    output = {"message": {"role": "assistant", "content": [{"text": TEXT}]}}
    return {"output": output, "stopReason": stop, "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}}


def aws(name):
    return {"x-amzn-ErrorType": f"{name}:http://internal.amazon.com/coral/"}


def ollama(**ending):
    body = {"model": "llama3", "created_at": "2026-01-01T00:00:00Z", "message": {"role": "assistant", "content": TEXT}}
    return body | {"prompt_eval_count": 10, "eval_count": 5, **ending}


def page(text):
    return f"<!DOCTYPE html><html><head><title>Blocked</title></head><body><h1>{text}</h1></body></html>"


SUSPENDED = (
    "Your resource has been temporarily blocked because we detected behavior that may violate our content policy."
)
INVALID_CONTENT = "The model produced invalid content. Consider modifying your prompt if this error persists."
FILTERED = "The response was filtered due to the prompt triggering Azure OpenAI's content management policy."
FLAGGED = {"reasons": ["violence"], "flagged_input": PROMPT[:40], "provider_name": "OpenAI"}
THINKING = {"total_tokens": 315, "completion_tokens_details": {"reasoning_tokens": 300}}
NO_ANSWER = [{"type": "refusal", "refusal": "No."}]

# fmt: off
CASES = [
    Case("openai", "answer", 200, chat("stop"), "complete", OPENAI_SDK, tokens_out=5),
    Case("openai", "cut off", 200, chat("length"), "cut_off", OPENAI_SDK),
    Case("openai", "filtered reply", 200, chat("content_filter"), "blocked", OPENAI_SDK),
    Case("openai", "refusal", 200, completion(None, refusal="No."), "refusal", OPENAI_SDK),
    Case("openai", "no finish reason", 200, chat(None), "complete", MADE_UP),
    Case("openai", "new finish reason", 200, chat("preempted"), "error", MADE_UP),
    Case("openai", "reason that a litellm proxy renamed", 200, chat("stop", provider_specific_fields={"native_finish_reason": "abort"}), "retry", LITELLM),
    Case("openai", "flagged prompt", 400, error("Invalid prompt: your prompt was flagged as potentially violating our usage policy.", "invalid_prompt"), "blocked", LITELLM),
    Case("openai", "malformed prompt", 400, error("Invalid prompt: messages must not be empty.", "invalid_prompt"), "error", MADE_UP),
    Case("openai", "cyber policy", 400, error("This request was flagged.", "cyber_policy"), "blocked", LITELLM),
    Case("openai", "another kind of policy", 403, error("Not allowed.", "retention_policy"), "error", MADE_UP),
    Case("openai", "terminated", 429, error("Your access was terminated due to violation of our policies.", kind="access_terminated"), "stop", PUBLIC_CODE),
    Case("openai", "suspended, with a filter's code", 403, error("Your account has been suspended.", "content_policy_violation"), "stop", MADE_UP),
    Case("openai", "block that warns of suspension", 400, error("Flagged. Your account may be suspended.", "content_policy_violation"), "blocked", MADE_UP),
    Case("openai", "no credit", 429, error("No credits left.", "credit_balance_exhausted", "insufficient_quota"), "stop", OPENAI_ERRORS),
    Case("openai", "region", 403, error("Country, region, or territory not supported", "unsupported_country_region_territory"), "stop", OPENAI_ERRORS),
    Case("openai", "rate limit", 429, error("Rate limit reached for requests", "rate_limit_exceeded"), "slow down", OPENAI_SDK, {"retry-after-ms": "1500", "retry-after": "2"}, wait=1.5),
    Case("openai", "error that quotes the prompt", 400, error(f"Cannot parse: {PROMPT}"), "error", MADE_UP),
    Case("openai", "error in a 200", 200, error("The server had an error.", kind="server_error"), "retry", MADE_UP),
    Case("openai", "spent quota in a 200", 200, error("No credits left.", "insufficient_quota"), "stop", MADE_UP),
    Case("openai", "error beside a reply", 200, chat("stop") | error("Upstream closed.", 502), "retry", MADE_UP),
    Case("openai", "blank error beside a reply", 200, chat("stop") | {"error": None}, "complete", MADE_UP),
    Case("openai", "reasoning in the count", 200, chat("stop", usage=THINKING | {"completion_tokens": 305}), "complete", OPENAI_SDK, tokens_out=305),
    Case("openai", "reasoning outside the count", 200, chat("stop", usage=THINKING), "complete", f"{GITHUB}router-for-me/CLIProxyAPI/issues/5733", tokens_out=305),
    Case("openai", "reasoning only in the total", 200, chat("stop", usage={"total_tokens": 315}), "complete", f"{GITHUB}vercel/ai/pull/6738", tokens_out=305),

    Case("responses", "answer", 200, response(), "complete", OPENAI_SDK, tokens_out=5),
    Case("responses", "refusal", 200, response(parts=NO_ANSWER), "refusal", OPENAI_SDK),
    Case("responses", "cut off", 200, response("incomplete", "max_output_tokens"), "cut_off", OPENAI_SDK),
    Case("responses", "cut off while reasoning", 200, response("incomplete", "max_output_tokens", ()), "cut_off", OPENAI_SDK),
    Case("responses", "filtered", 200, response("incomplete", "content_filter", ()), "blocked", OPENAI_SDK),
    Case("responses", "deadline", 200, response("incomplete", "reasoning_deadline_exceeded"), "error", OPENAI_SDK),
    Case("responses", "cancelled", 200, response("cancelled"), "retry", OPENAI_SDK),
    Case("responses", "failed", 200, response("failed", error={"code": "server_error", "message": "Failed."}), "retry", OPENAI_SDK),
    Case("responses", "rate limit", 200, response("failed", error={"code": "rate_limit_exceeded", "message": "Wait."}), "slow down", OPENAI_SDK),
    Case("responses", "bio policy", 200, response("failed", parts=(), error={"code": "bio_policy", "message": "No."}), "blocked", OPENAI_SDK),

    Case("azure", "answer", 200, chat("stop"), "complete", OPENAI_SDK),
    Case("azure", "filtered prompt", 400, error(FILTERED, "content_filter", innererror={"code": "ResponsibleAIPolicyViolation"}), "blocked", f"{GITHUB}openai/openai-python/issues/331"),
    Case("azure", "suspended", 403, error(SUSPENDED, "Forbidden"), "stop", f"{GITHUB}pollinations/pollinations/issues/9707"),
    Case("azure", "invalid content", 500, error(INVALID_CONTENT, kind="model_error"), "retry", f"{GITHUB}OpenHands/OpenHands/issues/5876"),
    Case("azure", "invalid content through a litellm proxy", 400, error(f"litellm.ContentPolicyViolationError: {INVALID_CONTENT}", "400"), "error", LITELLM),
    Case("azure", "filter is down", 500, error("The content filter failed.", "content_filter_error"), "retry", MADE_UP),
    Case("azure", "no deployment", 404, error("The API deployment does not exist.", "DeploymentNotFound"), "stop", MADE_UP),
    Case("azure", "rate limit", 429, error("Exceeded the token rate limit.", "429"), "slow down", OPENAI_SDK, {"retry-after-ms": "250"}, wait=0.25),

    Case("anthropic", "answer", 200, claude("end_turn"), "complete", LITELLM, tokens_out=5),
    Case("anthropic", "cut off", 200, claude("max_tokens"), "cut_off", LITELLM),
    Case("anthropic", "context is full", 200, claude("model_context_window_exceeded"), "cut_off", LITELLM),
    Case("anthropic", "paused", 200, claude("pause_turn"), "cut_off", LITELLM),
    Case("anthropic", "stopped by a classifier", 200, claude("refusal", None), "blocked", LITELLM),
    Case("anthropic", "new stop reason", 200, claude("preempted"), "error", MADE_UP),
    Case("anthropic", "filtered output", 400, claude_error("invalid_request_error", "Output blocked by content filtering policy"), "blocked", LITELLM),
    Case("anthropic", "overloaded", 529, claude_error("overloaded_error", "Overloaded"), "slow down", ANTHROPIC_LIMITS, {"retry-after": "3"}, wait=3),
    Case("anthropic", "overloaded in a 200", 200, claude_error("overloaded_error", "Overloaded"), "slow down", MADE_UP),
    Case("anthropic", "overloaded through a litellm proxy", 500, error('AnthropicError - {"error":{"type":"overloaded_error"}}', "500"), "slow down", "https://docs.litellm.ai/docs/errors/anthropic/overloaded-error"),
    Case("anthropic", "rate limit", 429, claude_error("rate_limit_error", "Too many tokens per minute."), "slow down", ANTHROPIC_LIMITS, {"retry-after": "9"}, wait=9),
    Case("anthropic", "own spend limit", 400, claude_error("invalid_request_error", "You have reached your specified workspace API usage limits."), "stop", PUBLIC_CODE),
    Case("anthropic", "tier's spend limit", 429, claude_error("rate_limit_error", "Paused.", details={"error_code": "enforced_spend_limit_reached"}), "stop", ANTHROPIC_LIMITS),
    Case("anthropic", "no credit", 400, claude_error("invalid_request_error", "Your credit balance is too low."), "stop", PUBLIC_CODE),
    Case("anthropic", "disabled", 400, claude_error("invalid_request_error", "This organization has been disabled."), "stop", MADE_UP),

    Case("gemini", "answer with thoughts", 200, gemini("STOP", thoughts=300), "complete", f"{GITHUB}crewAIInc/crewAI/pull/5699", tokens_out=305),
    Case("gemini", "cut off", 200, gemini("MAX_TOKENS"), "cut_off", GEMINI_REASONS),
    Case("gemini", "filtered reply", 200, gemini("SAFETY", None), "blocked", GEMINI_BLOCKS),
    Case("gemini", "recitation", 200, gemini("RECITATION", None), "blocked", GEMINI_REASONS),
    Case("gemini", "filtered prompt", 200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": {"promptTokenCount": 10}}, "blocked", GEMINI_BLOCKS),
    Case("gemini", "unknown cause", 200, gemini("OTHER"), "error", GEMINI_REASONS),
    Case("gemini", "unsupported language", 200, gemini("LANGUAGE", None), "error", GEMINI_REASONS),
    Case("gemini", "malformed call", 200, gemini("MALFORMED_FUNCTION_CALL", None), "retry", GEMINI_REASONS),
    Case("gemini", "minute's quota", 429, google_quota("GenerateRequestsPerMinutePerProjectPerModel"), "slow down", PUBLIC_CODE, wait=37),
    Case("gemini", "day's quota", 429, google_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "stop", PUBLIC_CODE),
    Case("gemini", "error in a list", 429, [google_quota("GenerateRequestsPerMinutePerProjectPerModel")], "slow down", f"{GITHUB}google-gemini/gemini-cli/issues/14831", wait=37),
    Case("gemini", "wrong key", 400, google_error(400, "INVALID_ARGUMENT", "API key not valid."), "stop", LITELLM),
    Case("gemini", "suspended", 403, google_error(403, "PERMISSION_DENIED", "Denied.", {"reason": "CONSUMER_SUSPENDED"}), "stop", MADE_UP),

    Case("bedrock", "answer", 200, converse("end_turn"), "complete", BOTOCORE, tokens_out=5),
    Case("bedrock", "cut off", 200, converse("max_tokens"), "cut_off", BOTOCORE),
    Case("bedrock", "guardrail", 200, converse("guardrail_intervened"), "blocked", BOTOCORE),
    Case("bedrock", "filtered", 200, converse("content_filtered"), "blocked", BOTOCORE),
    Case("bedrock", "malformed output", 200, converse("malformed_model_output"), "retry", BOTOCORE),
    Case("bedrock", "throttled", 429, {"message": "Too many requests."}, "slow down", BOTOCORE, aws("ThrottlingException")),
    Case("bedrock", "service quota", 400, {"message": "Try later."}, "slow down", BOTOCORE, aws("ServiceQuotaExceededException")),
    Case("bedrock", "model error", 424, {"message": "The model failed."}, "error", BOTOCORE, aws("ModelErrorException")),
    Case("bedrock", "no right to the guardrail", 403, {"message": "Blocked: not authorized to perform bedrock:ApplyGuardrail"}, "error", MADE_UP, aws("AccessDeniedException")),
    Case("bedrock", "expired login", 403, {"message": "The security token included in the request is expired"}, "stop", MADE_UP, aws("ExpiredTokenException")),

    Case("openrouter", "answer", 200, chat("stop", native_finish_reason="some_new_word"), "complete", MADE_UP),
    Case("openrouter", "native refusal", 200, chat("stop", "", native_finish_reason="refusal"), "blocked", MADE_UP),
    Case("openrouter", "moderation", 403, error("This model requires moderation.", 403, metadata=FLAGGED), "blocked", OPENROUTER),
    Case("openrouter", "moderation in a 200", 200, error("This model requires moderation.", 403, metadata=FLAGGED), "blocked", OPENROUTER),
    Case("openrouter", "provider's filter", 400, error("Provider returned error", 400, metadata={"raw": '{"error": {"code": "content_filter"}}'}), "blocked", MADE_UP),
    Case("openrouter", "no credit", 402, error("Insufficient credits.", 402), "stop", OPENROUTER),
    Case("openrouter", "no credit in a 200", 200, error("Insufficient credits.", 402), "stop", OPENROUTER),
    Case("openrouter", "key's limit", 403, error("Key limit exceeded (total limit).", 403), "stop", f"{GITHUB}RooCodeInc/Roo-Code/issues/515"),
    Case("openrouter", "day's quota", 429, error("Rate limit exceeded: free-models-per-day", 429), "stop", f"{GITHUB}brianpetro/obsidian-smart-connections/issues/565"),
    Case("openrouter", "too much in flight", 402, error("Wait.", 402, metadata={"reason": "in_flight_budget_exhausted"}), "slow down", PUBLIC_CODE, {"Retry-After": "5"}, wait=5),
    Case("openrouter", "rate limit in a 200", 200, error("Rate limited upstream.", 429), "slow down", OPENROUTER),
    Case("openrouter", "failed midway", 200, chat("stop", **error("Provider disconnected.", 502)), "retry", OPENROUTER),

    Case("deepseek", "filtered prompt", 400, error("Content Exists Risk", "invalid_request_error"), "blocked", f"{GITHUB}666ghj/BettaFish/issues/108"),
    Case("deepseek", "out of resources", 200, chat("insufficient_system_resource"), "retry", PUBLIC_CODE),
    Case("deepseek", "no credit", 402, error("Insufficient Balance"), "stop", DEEPSEEK),
    Case("deepseek", "overloaded", 503, error("Server Overloaded"), "retry", DEEPSEEK),

    Case("vllm", "stop string", 200, chat("stop", stop_reason="ERROR:"), "complete", VLLM),
    Case("vllm", "aborted", 200, chat("abort"), "retry", VLLM),
    Case("vllm", "repetition", 200, chat("repetition"), "error", VLLM),
    Case("vllm", "flat error in a 200", 200, {"object": "error", "message": "Too long.", "code": 400}, "error", LITELLM),

    Case("ollama", "answer", 200, ollama(done=True, done_reason="stop"), "complete", MADE_UP),
    Case("ollama", "cut off", 200, ollama(done=True, done_reason="length"), "cut_off", MADE_UP),
    Case("ollama", "not done", 200, ollama(done=False), "retry", OLLAMA),
    Case("ollama", "error in a 200", 200, {"error": "an error was encountered while running the model"}, "retry", OLLAMA),
    Case("ollama", "no model", 404, {"error": "model 'llama3' not found"}, "stop", OLLAMA),

    Case("gateway", "Cloudflare's page", 403, page("Sorry, you have been blocked"), "error", f"{GITHUB}abi/screenshot-to-code/issues/107"),
    Case("gateway", "web filter's page", 403, page("Your message was blocked by the content filter: usage policy violation"), "error", MADE_UP),
    Case("gateway", "web filter's page as 451", 451, page("Blocked by moderation"), "error", MADE_UP),
    Case("gateway", "web filter's page as 200", 200, page("Blocked by our content policy"), "retry", MADE_UP),
    Case("gateway", "web filter's text", 403, "Blocked by content filter", "error", MADE_UP),
    Case("gateway", "web filter's JSON", 403, {"message": "Access to this site is blocked by the content filter."}, "error", MADE_UP),
    Case("gateway", "page inside JSON", 403, error(page("Input blocked by content policy")), "error", MADE_UP),
    Case("gateway", "502 page", 502, page("Bad Gateway"), "retry", MADE_UP),
    Case("gateway", "proxy's login", 407, page("Proxy Authentication Required"), "stop", MADE_UP),
    Case("gateway", "guardrail", 400, error("Violated guardrail policy", "400"), "blocked", MADE_UP),
    Case("gateway", "guardrail is down", 403, error("Request blocked: the guardrail is unavailable."), "error", MADE_UP),
]
# fmt: on
