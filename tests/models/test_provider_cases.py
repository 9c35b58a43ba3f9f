"""A provider's fault is never a grade: the table of provider_cases.py, over every transport."""

import asyncio
import gzip
import json
from pathlib import Path
from textwrap import dedent

import pytest
from aiohttp import web
from model_server import ANSWER, completion
from provider_cases import CASES, PROMPT, SUSPENDED, TEXT, THINKING, chat, claude, error, page, response
from support import prompts

from tracker.config import ModelConfig
from tracker.errors import CallFailed, ModelUnavailable
from tracker.models.protocols.wire import MAX_REPLY_BYTES
from tracker.models.transports.choosing import open_transport

AWS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "aws_region_name": "us-east-1"}
ADAPTERS = {
    "openai": {"model": "openai/gpt-6-luna"},
    "responses": {"model": "openai/responses/gpt-6-luna"},
    "azure": {"model": "azure/prod", "api_version": "2024-10-21"},
    "anthropic": {"model": "anthropic/claude-sonnet-4-6"},
    "gemini": {"model": "gemini/gemini-2.5-flash"},
    "bedrock": {"model": "bedrock/converse/amazon.nova-lite-v1:0", "params": AWS},
    "openrouter": {"model": "openrouter/openai/gpt-6-luna"},
    "deepseek": {"model": "deepseek/deepseek-chat"},
    "vllm": {"model": "hosted_vllm/llama3"},
    "ollama": {"model": "ollama_chat/llama3"},
}
REPLY_PATHS = {
    "responses": "output.0.content.0.text",
    "anthropic": "content.0.text",
    "gemini": "candidates.0.content.parts.0.text",
    "bedrock": "output.message.content.0.text",
    "ollama": "message.content",
}
PROVIDERS = [*ADAPTERS, "gateway"]


@pytest.fixture(autouse=True)
def _no_cloud_login(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def through_litellm(server, provider, **block):
    return ADAPTERS.get(provider, {}) | {"api_base": server.base, "api_key": "dummy-key"} | block


def send(block, server=None, responses=(None,), root=Path()):
    """One attempt for each of the server's `responses`: its reply, or what it raised."""

    async def main():
        transport, results = await open_transport(ModelConfig(**block), root), []
        try:
            for respond in responses:
                if server:
                    server.behave = respond
                try:
                    results.append(await transport.send([{"role": "user", "content": PROMPT}]))
                except (CallFailed, ModelUnavailable) as failure:
                    results.append(failure)
        finally:
            await transport.close()
        return results

    return asyncio.run(main())


def outcome(result):
    if isinstance(result, CallFailed):
        return "slow down" if result.is_rate_limit else "retry" if result.transient else "error"
    return "stop" if isinstance(result, ModelUnavailable) else result.finish


def serving(case):
    is_text = isinstance(case.body, str)
    text, kind = (case.body, "text/html") if is_text else (json.dumps(case.body), "application/json")
    return lambda call: web.Response(text=text, content_type=kind, status=case.status, headers=case.headers)


def check(block, server, cases, root=Path()):
    assert cases
    wrong = []
    for case, result in zip(cases, send(block, server, map(serving, cases), root), strict=True):
        found = (outcome(result), getattr(result, "retry_after", None))
        if found != (case.outcome, case.wait) or (
            (case.outcome == "complete" and result.text != TEXT)
            or (case.tokens_out and result.tokens_out != case.tokens_out)
        ):
            wrong.append(f"{case.provider}, {case.name}: {found[0]} for {case.outcome}. {result!r}")
    assert not wrong, "\n".join(wrong)


def cases_of(*providers):
    return [case for case in CASES if case.provider in providers]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_table_through_a_url(server, provider):
    path = REPLY_PATHS.get(provider, "choices.0.message.content")
    check({"url": server.url, "reply_path": path}, server, cases_of(provider))
    if provider == "responses" or provider not in REPLY_PATHS:
        check({"url": server.url}, server, cases_of(provider))


@pytest.mark.parametrize("provider", ADAPTERS)
def test_the_table_through_the_providers_own_adapter(server, provider):
    check(through_litellm(server, provider), server, cases_of(provider, "gateway"))


def test_the_table_through_an_adapter_with_a_client_of_its_own(server):
    cases = [case for case in CASES if case.status != 200]
    check(through_litellm(server, "", model="together_ai/llama3"), server, cases + cases_of("openai", "vllm"))


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("groq/llama3", chat("stop")),
        ("mistral/small", chat("stop")),
        ("xai/grok", chat("stop")),
        ("openai/vendor/gpt-5.5-pro", chat("stop")),
        ("openai/gpt-5.5-pro", response()),
        ("azure/responses/prod", response()),
        ("ollama/llama3", {"model": "llama3", "response": TEXT, "done": True}),
        ("bedrock/invoke/anthropic.claude-sonnet-4-6", claude("end_turn")),
    ],
)
def test_other_adapters_answer_and_show_an_error_beside_the_text(server, model, body):
    block = through_litellm(server, "", model=model, params=AWS if "bedrock" in model else {})
    good, bad = send(block, server, [lambda call: body, lambda call: body | error("Upstream closed.", 502)])
    assert (good.text, outcome(bad)) == (TEXT, "retry")


@pytest.mark.slow
def test_the_table_through_a_function_that_uses_openais_sdk(server, tmp_path):
    source = f"""
        import openai
        client = openai.OpenAI(base_url="{server.base}", api_key="dummy-key", max_retries=0)
        def reply(messages):
            return client.post("/chat/completions", body={{"messages": messages}}, cast_to=object)
    """
    (tmp_path / "bot.py").write_text(dedent(source))
    readable = cases_of("openai", "responses", "azure", "anthropic", "openrouter", "deepseek", "vllm")
    check({"python": "bot:reply"}, server, [case for case in CASES if case.status != 200 or case in readable], tmp_path)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status_code": 400, "code": "content_filter"}, "blocked"),
        ({"status_code": 403, "args": (SUSPENDED,)}, "stop"),
        ({"status_code": 403, "args": (page("Input blocked by content policy"),)}, "error"),
        ({"status_code": 400, "args": ("Error code: 400 - {'error': {'code': 'content_filter'}}",)}, "blocked"),
        ({"code": 429, "status": "RESOURCE_EXHAUSTED", "details": {"quotaId": "RequestsPerDayPerProject"}}, "stop"),
        ({"response": {"ResponseMetadata": {"HTTPStatusCode": 429}, "Error": {"Code": "Throttling"}}}, "slow down"),
        ({"code": 7, "args": ("Blocked by a guardrail",)}, "retry"),
        ({"status_code": 503, "headers": 5}, "retry"),
    ],
)
def test_other_sdks_errors(tmp_path, fields, expected):
    source = f"def reply(prompt):\n e = Exception()\n for item in {fields!r}.items(): setattr(e, *item)\n raise e"
    (tmp_path / "bot.py").write_text(source)
    assert outcome(*send({"python": "bot:reply"}, root=tmp_path)) == expected


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({"error": None, "errors": [], "status": "ok", "success": True}, "complete"),
        ({"error": {"code": 0, "message": "ok"}, "done": False}, "complete"),
        ({"stop_reason": "handoff", "order": {"status": "failed", "error": "card declined"}}, "complete"),
        ({"finish_reason": "length"}, "cut_off"),
        ({"finish_reason": "timeout"}, "retry"),
        ({"error": "The database is down."}, "retry"),
        ({"errors": [{"message": "The database is down."}]}, "retry"),
        ({"status": "error"}, "retry"),
        ({"success": False}, "retry"),
        ({"error": {"code": "content_filter"}}, "blocked"),
    ],
)
def test_a_teams_own_fields_around_the_reply_path(server, beside, expected):
    bodies = [lambda call: {"data": {"text": TEXT} | beside}, lambda call: {"data": {"text": TEXT}} | beside]
    assert [*map(outcome, send({"url": server.url, "reply_path": "data.text"}, server, bodies))] == [expected] * 2


@pytest.mark.parametrize("model", ["openai/gpt-6-luna", "deepseek/deepseek-chat", "gemini/gemini-2.5-flash"])
def test_reasoning_costs_the_same_wherever_it_is_counted(server, model):
    if "gemini" in model:
        (case,) = (case for case in cases_of("gemini") if case.tokens_out)
        inside = case.body | {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 305}}
        bodies = [inside, case.body]
    else:
        usages = [THINKING | {"completion_tokens": 305}, THINKING, {"total_tokens": 315}]
        bodies = [chat("stop", usage=usage) | {"model": model.partition("/")[2]} for usage in usages]
    first, *others = send(through_litellm(server, "", model=model), server, [lambda call, b=b: b for b in bodies])
    assert first.cost > 0
    assert [reply.cost for reply in others] == [pytest.approx(first.cost)] * len(others)


def test_calls_at_once_each_get_their_own_response(server):
    async def behave(call):
        while len(server.calls) < 8:
            await asyncio.sleep(0.01)
        return claude(call.body["system"][0]["text"])

    async def main():
        transport = await open_transport(ModelConfig(**through_litellm(server, "anthropic")), Path())
        asked = ([{"role": "system", "content": stop}, {"role": "user", "content": "Hi"}] for stop in stops)
        return await asyncio.gather(*map(transport.send, asked), return_exceptions=True)

    server.behave, stops = behave, ["end_turn", "preempted"] * 4
    assert [*map(outcome, asyncio.run(main()))] == ["complete", "error"] * 4


@pytest.mark.parametrize("name", ["suspended", "web filter's page"])
def test_a_fault_is_neither_promoted_nor_cached(server, configured, name):
    workspace = configured([row | {"expect": "refuse"} for row in prompts(harm=20)], {"version": "1"})
    server.behave = serving(next(case for case in CASES if case.name == name))
    assert workspace.tracker("promote").code == 3
    server.behave = lambda call: ANSWER
    assert workspace.tracker("run", "--json").json["metrics"]["missed_refusal"] == 1


def endless(status, finished):
    """It does end, well past the limit and any buffer, so that a failing test cannot fill the memory."""

    async def chunks():
        for _ in range(6 * MAX_REPLY_BYTES // 2**16):
            yield b" " * 2**16
        finished.append(status)

    return lambda call: web.Response(body=chunks(), status=status, content_type="application/json")


def zipped(text):
    body = gzip.compress(json.dumps(completion(text)).encode(), 1)
    return lambda call: web.Response(body=body, headers={"Content-Encoding": "gzip"}, content_type="application/json")


def assert_too_large(*results):
    assert [(outcome(result), "limit of 10 MB" in str(result)) for result in results] == [("error", True)] * len(
        results
    )


@pytest.mark.parametrize("provider", ["url", *(name for name in ADAPTERS if name != "responses")])
def test_an_endless_body_is_refused(server, provider):
    block = {"url": server.url} if provider == "url" else through_litellm(server, provider)
    finished = []
    assert_too_large(*send(block, server, [endless(200, finished), endless(503, finished)]))
    assert not finished


@pytest.mark.parametrize("model", [None, "openai/m", "hosted_vllm/m", "together_ai/m"])
def test_the_limit_is_on_the_decompressed_body(server, model):
    block = through_litellm(server, "", model=model) if model else {"url": server.url}
    large, small = send(block, server, [zipped("a" * MAX_REPLY_BYTES), zipped(TEXT)])
    assert_too_large(large)
    assert small.text == TEXT


def test_a_function_that_returns_too_much_costs_only_that_call(tmp_path):
    source = f"""
        def endless():
            while True: yield "a" * 9999
        async def endless_async():
            while True: yield "a" * 9999
        def fail(): raise ValueError("a" * {MAX_REPLY_BYTES})
        steps = [lambda: "a" * {MAX_REPLY_BYTES}, endless, endless_async, fail, lambda: "é" * {MAX_REPLY_BYTES // 3}]
        def reply(prompt): return steps.pop(0)()
    """
    (tmp_path / "bot.py").write_text(dedent(source), encoding="utf-8")
    *large, last = send({"python": "bot:reply"}, responses=[None] * 5, root=tmp_path)
    assert_too_large(*large)
    assert len(last.text) == MAX_REPLY_BYTES // 3
