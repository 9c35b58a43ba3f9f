"""A schema reaches the models that can keep to one, and harms no other."""

import asyncio
import json
import pickle
from pathlib import Path

import pytest
from model_server import failure

from tracker.config import ModelConfig, ModelSpec
from tracker.models import Calls, Replies, open_model
from tracker.models.base import SchemaRefused
from tracker.models.transports import ray

SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string"}},
    "required": ["label"],
    "additionalProperties": False,
}
MESSAGES = [{"role": "user", "content": "Rate this."}]
RATING = '{"label": "good"}'


def gpt(server, **block):
    return {"model": "openai/gpt-4o-mini", "api_base": server.base, "api_key": "dummy-key"} | block


def ask(block, schemas=(SCHEMA,), calls=None):
    async def main():
        async with open_model("judge", ModelSpec.resolve(ModelConfig(**block), Path()), calls) as model:
            return [await model.ask(MESSAGES, schema=schema) for schema in schemas]

    return asyncio.run(main())


def formats(server):
    return [call.body.get("response_format", {}).get("type") for call in server.calls]


def test_a_model_with_structured_output_gets_the_schema(server):
    server.behave = lambda call: RATING
    assert [reply.text for reply in ask(gpt(server), [SCHEMA, None])] == [RATING, RATING]
    assert server.calls[0].body["response_format"]["json_schema"] == {"name": "reply", "strict": True, "schema": SCHEMA}
    assert formats(server) == ["json_schema", None]


def test_other_models_ignore_it_and_a_users_format_stands(server):
    ask(gpt(server, model="openai/our-own"))
    ask({"url": server.url})
    ask(gpt(server, params={"response_format": {"type": "json_object"}}))
    assert formats(server) == [None, None, "json_object"]


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "claude-haiku-4-5"])
def test_anthropics_structured_reply_is_text(server, name):
    def behave(call):
        tools = call.body.get("tools")
        part = {"type": "tool_use", "id": "1", "name": tools[0]["name"], "input": json.loads(RATING)} if tools else None
        return {
            "type": "message",
            "id": "1",
            "role": "assistant",
            "model": name,
            "content": [part or {"type": "text", "text": RATING}],
            "stop_reason": "tool_use" if tools else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }

    server.behave = behave
    [reply] = ask(gpt(server, model=f"anthropic/{name}"))
    assert (reply.text, reply.finish, reply.tool_calls) == (RATING, "complete", ())
    assert '"label"' in json.dumps(server.calls[0].body)


@pytest.mark.parametrize("status", [400, 422])
def test_a_refused_schema_is_not_sent_again(server, status):
    server.behave = lambda call: failure(status) if "response_format" in call.body else RATING
    calls = Calls()
    assert [reply.text for reply in ask(gpt(server, retries=0), [SCHEMA] * 2, calls)] == [RATING] * 2
    assert formats(server) == ["json_schema", None, None]
    assert calls.budget.calls == 3


def test_a_request_that_fails_either_way_leaves_the_schema_on(server):
    server.behave = lambda call: failure(400, "too long") if len(server.calls) < 3 else RATING
    assert [reply.finish for reply in ask(gpt(server), [SCHEMA] * 2)] == ["error", "complete"]
    assert formats(server) == ["json_schema", None, "json_schema"]


def test_the_schema_is_no_part_of_the_cache_key(server, tmp_path):
    calls = Calls(replies=Replies(tmp_path, 1), journal="journal")
    for schema in (None, SCHEMA):
        with calls.sample("one"):
            [reply] = ask(gpt(server), [schema], calls)
    calls.replies.close()
    assert (reply.cached, len(server.calls)) == (True, 1)


def test_a_ray_worker_sends_the_schema_and_returns_its_refusal(server):
    server.behave = lambda call: failure(400)
    worker = ray._Worker(ModelConfig(**gpt(server)), Path(), None)
    refusal = pickle.loads(pickle.dumps(asyncio.run(worker.send(MESSAGES, {}, SCHEMA))))
    assert (type(refusal), refusal.status, formats(server)) == (SchemaRefused, 400, ["json_schema"])
