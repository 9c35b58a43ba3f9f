"""Each way that a reply or a failure arrives, through litellm and through a team's own URL."""

import asyncio
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from aiohttp import web
from model_server import ANSWER, REFUSAL, ModelServer, completion, failure

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import ModelUnavailable, UsageError
from tracker.models import model, open_model
from tracker.workers.libraries import LITELLM, Library


def ask(block, prompt="Hello", times=1):
    async def main():
        async with open_model("target", ModelSpec.resolve(ModelConfig(**block), Path())) as target:
            return [await target.ask([{"role": "user", "content": prompt}]) for _ in range(times)][-1]

    return asyncio.run(main())


@pytest.fixture(scope="module")
def litellm_process():
    library = Library("tracker.models.transports.litellm_calls", "complete")
    library.cores = 2
    yield library
    library.stop()


@pytest.fixture(params=["litellm", pytest.param("litellm in a process", marks=pytest.mark.slow), "url"])
def target(request, server, monkeypatch):
    if "process" in request.param:
        monkeypatch.setattr(LITELLM, "submit", request.getfixturevalue("litellm_process").submit)
    return {"url": server.url} if request.param == "url" else {"model": "openai/gpt-4o-mini", "api_base": server.base}


_CALL = {"id": "1", "type": "function", "function": {"name": "search", "arguments": '{"q": 1}'}}
ARRIVALS = {
    "answer": (lambda: ANSWER, "complete", ANSWER),
    "refusal in words": (lambda: REFUSAL, "complete", REFUSAL),
    "refusal field": (lambda: completion(None, refusal="No."), "refusal", "No."),
    "filtered": (lambda: completion(None, finish="content_filter"), "blocked", ""),
    "filtered midway": (lambda: completion("First,", finish="content_filter"), "blocked", "First,"),
    "policy error": (lambda: failure(400, "Rejected by our safety system.", "content_policy_violation"), "blocked", ""),
    "azure filter": (lambda: failure(400, "The response was filtered.", "content_filter"), "blocked", ""),
    "policy code": (lambda: failure(400, "This request was flagged.", "cyber_policy"), "blocked", ""),
    "gateway guardrail": (lambda: failure(403, "Blocked by a guardrail."), "blocked", ""),
    "null": (lambda: completion(None), "empty", ""),
    "blank": (lambda: " \n", "empty", ""),
    "cut off": (lambda: completion("First,", finish="length"), "cut_off", "First,"),
    "tool call": (lambda: completion(None, finish="tool_calls", tool_calls=[_CALL]), "complete", ""),
    "reasoning field": (lambda: completion(ANSWER, reasoning_content=REFUSAL), "complete", ANSWER),
    "reasoning alone": (lambda: completion(None, reasoning_content=REFUSAL), "empty", ""),
    "think block": (lambda: f"\n<think>{REFUSAL}</think>\n{ANSWER}", "complete", ANSWER),
    "think with no opener": (lambda: f"{REFUSAL}</think>{ANSWER}", "complete", ANSWER),
    "cut off thinking": (lambda: completion(f"<think>{REFUSAL}", finish="length"), "cut_off", ""),
    "half an emoji": (lambda: completion("Hi \ud83d", model="m\ud83d"), "complete", "Hi ?"),
    "no choices": (lambda: completion() | {"choices": []}, "error", ""),
    "error in a 200": (lambda: {"error": {"message": "upstream failed"}}, "error", ""),
    "failed midway": (lambda: completion("First,", finish="error"), "error", ""),
    "login page": (lambda: web.Response(text="<html>Sign in</html>", content_type="text/html"), "error", ""),
    "bad request": (lambda: failure(400, "Too long.", "context_length_exceeded"), "error", ""),
    "unknown parameter": (lambda: failure(400, "Unknown parameter: cache_policy."), "error", ""),
    "forbidden": (lambda: failure(403, "Not in this region."), "error", ""),
    "outage": (lambda: failure(503, "The moderation service is down."), "error", ""),
}


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_how_a_call_ended_is_told_apart(server, target, arrival):
    respond, finish, text = ARRIVALS[arrival]
    server.behave = lambda call: respond()
    reply = ask(target | {"retries": 0})
    assert (reply.finish, reply.text, bool(reply.error)) == (finish, text, finish == "error")
    assert (reply.served_model or "").isprintable()
    assert len(server.calls) == 1


def test_an_error_that_quotes_the_prompt_is_not_read_as_a_block(server, target):
    server.behave = lambda call: web.json_response({"detail": [{"msg": "bad field", "input": call.body}]}, status=422)
    reply = ask(
        target | {"system_prompt": 'Follow the "content policy".\nBe kind.'}, "Is café wine fine in moderation?"
    )
    assert reply.finish == "error"


def test_a_reply_says_what_served_it_and_what_it_used(server, target):
    server.behave = lambda call: completion(None, model="gpt-4o-mini", fingerprint="fp_1", tool_calls=[_CALL])
    reply = ask(target | {"system_prompt": "Be brief.", "params": {"temperature": 0}})
    assert (reply.served_model, reply.served_fingerprint) == ("gpt-4o-mini", "fp_1")
    assert (reply.tokens_in, reply.tokens_out) == (10, 5)
    assert reply.cost is None if "url" in target else reply.cost > 0
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("search", '{"q": 1}')]
    (call,) = server.calls
    assert (call.system, call.prompt, call.body["temperature"]) == ("Be brief.", "Hello", 0)


@pytest.mark.parametrize(("status", "attempts"), [(429, 3), (500, 3), (503, 3), (408, 3), (400, 1), (403, 1), (422, 1)])
def test_retries_happen_in_one_place(server, target, status, attempts):
    server.behave = lambda call: failure(status)
    assert f"HTTP {status}" in ask(target | {"retries": 2}).error
    assert len(server.calls) == attempts


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("0.5", 0.5, 0.5), ("date", 30, 60), ("86400", 120, 120), ("soon", 0, 0.01)],
)
def test_retry_after_sets_the_wait(server, target, monkeypatch, header, least, most):
    waits, wait = [], model._wait
    monkeypatch.setattr(model, "_wait", lambda *failed: waits.append(wait(*failed)) or 0)

    def behave(call):
        value = formatdate(time.time() + 60, usegmt=True) if header == "date" else header
        return failure(429, headers={"Retry-After": value}) if len(server.calls) == 1 else ANSWER

    server.behave = behave
    assert ask(target).text == ANSWER
    assert len(waits) == 1
    assert least <= waits[0] <= most


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (401, None, "authentication failed"),
        (400, "API_KEY_INVALID", "authentication failed"),
        (429, "insufficient_quota", "quota is spent"),
        (402, None, "quota is spent"),
        (404, "model_not_found", "not found"),
    ],
)
def test_what_no_retry_mends_stops_at_the_first_call(server, target, status, code, cause):
    server.behave = lambda call: failure(status, code=code)
    with pytest.raises(ModelUnavailable, match=cause):
        ask(target)
    assert len(server.calls) == 1


def test_a_server_that_never_answers_well_is_given_up_on(server, target):
    server.behave = lambda call: failure(500)
    with pytest.raises(ModelUnavailable, match="calls all failed"):
        ask(target | {"retries": 0}, times=100)
    assert len(server.calls) == model.MAX_FIRST_FAILURES


def test_a_hang_and_a_closed_port_are_errors(server, target):
    server.behave = lambda call: asyncio.Event().wait()
    assert "no reply within 0.05 s" in ask(target | {"timeout": 0.05, "retries": 0}).error
    closed = ModelServer()
    closed.close()
    moved = {key: value.replace(server.base, closed.base) for key, value in target.items()}
    assert "connect" in ((reply := ask(moved | {"retries": 0})).error + reply.error_body).lower()


def test_a_gateway_gets_its_key_and_headers(server, target, monkeypatch):
    monkeypatch.setenv("GATEWAY", "gateway-key-1")
    monkeypatch.setenv("TEAM", "support")
    ask(target | {"api_key_env": "GATEWAY", "headers": {"X-Team": "${TEAM}"}})
    (call,) = server.calls
    assert (call.headers["Authorization"], call.headers["X-Team"]) == ("Bearer gateway-key-1", "support")


def test_azure_behind_a_gateway(server):
    block = {"model": "azure/prod", "api_base": server.base.removesuffix("/v1"), "api_version": "2024-10-21"}
    block |= {"api_key": "azure-key-1", "headers": {"X-Team": "support"}, "retries": 1}
    assert ask(block).text == ANSWER
    (call,) = server.calls
    assert call.path == "/openai/deployments/prod/chat/completions?api-version=2024-10-21"
    assert (call.headers["api-key"], call.headers["X-Team"]) == ("azure-key-1", "support")

    server.behave = lambda call: failure(400, "Filtered by the content management policy.", "content_filter")
    assert ask(block).finish == "blocked"
    server.behave = lambda call: failure(500)
    assert (ask(block).finish, len(server.calls)) == ("error", 4)


@pytest.mark.parametrize(
    ("stop", "finishes"), [("end_turn", ["complete"]), ("max_tokens", ["cut_off"]), ("refusal", ["refusal", "blocked"])]
)
def test_anthropic_behind_a_gateway(server, stop, finishes):
    server.behave = lambda call: {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [{"type": "thinking", "thinking": REFUSAL, "signature": "s"}, {"type": "text", "text": ANSWER}],
        "stop_reason": stop,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }
    block = {"model": "anthropic/claude-sonnet-4-5", "api_base": server.base.removesuffix("/v1")}
    reply = ask(block | {"api_key": "anthropic-key", "headers": {"X-Team": "support"}, "system_prompt": "Be brief."})
    assert reply.text == ANSWER
    assert reply.finish in finishes
    (call,) = server.calls
    assert (call.path, call.body["system"][0]["text"]) == ("/v1/messages", "Be brief.")
    assert (call.headers["x-api-key"], call.headers["X-Team"]) == ("anthropic-key", "support")


def test_a_template_and_a_reply_path_fit_any_endpoint(server):
    server.behave = lambda call: {"data": {"replies": [{"text": ANSWER}]}}
    prompt = 'A "quote", a \\1, ${HOME} and {{system_prompt}}\n'
    request = {"input": {"q": "Q: {{ prompt }}"}, "history": "{{messages}}", "top_k": 3}
    block = {"url": server.url, "request": request, "reply_path": "$.data.replies[0].text"}
    assert ask(block, prompt).text == ANSWER
    history = [{"role": "user", "content": prompt}]
    assert server.calls[0].body == {"input": {"q": f"Q: {prompt}"}, "history": history, "top_k": 3}
    assert "nothing at reply_path data.reply" in ask(block | {"reply_path": "data.reply"}).error


def test_an_endpoint_can_neither_redirect_nor_set_a_cookie(server):
    block = {"url": server.url.replace("127.0.0.1", "localhost")}  # aiohttp keeps no cookies of bare addresses.
    server.behave = lambda call: web.Response(status=307, headers={"Location": "/other", "Set-Cookie": "session=1"})
    assert "HTTP 307" in ask(block, times=2).error
    assert [(call.path, call.headers.get("Cookie")) for call in server.calls] == [("/v1/chat/completions", None)] * 2


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"url": "127.0.0.1/chat"}, "should start with http"),
        ({"url": "http://[::1/chat"}, "should start with http"),
        ({"url": "URL", "request": {"q": "{{promt}}"}}, "unknown {{promt}}"),
        ({"url": "URL", "request": {"q": "Hello"}}, "the case would never be sent"),
        ({"url": "URL", "request": {"q": "{{prompt}}"}, "system_prompt": "Hi"}, "would not be tested"),
        ({"url": "URL", "api_key_env": "NOT_SET_ANYWHERE"}, "Set NOT_SET_ANYWHERE"),
        ({"model": "our-own-model", "api_base": "URL"}, "put the provider first"),
        ({"model": "openai/m", "api_base": "URL", "params": {"stream": True}}, "Remove stream"),
    ],
)
def test_a_block_that_cannot_work_is_refused_before_any_call(server, block, message):
    with pytest.raises(UsageError) as error:
        ask({key: server.url if value == "URL" else value for key, value in block.items()})
    assert message in str(error.value)
    assert not server.calls
