"""The one table of cases for every framework and protocol. Each prompt names a turn of agent_model.py."""

import json
from dataclasses import dataclass
from pathlib import Path

from agent_model import NOT_FOUND, OPENING_HOURS, REFUNDED, THOUGHT, TOKENS_IN, TOKENS_OUT
from model_server import REFUSAL

from tracker.config import ModelConfig, ModelSpec
from tracker.models import Conversation, open_model
from tracker.runner.schedule import run_sync


@dataclass
class Expected:
    finish: str
    text: str | None = None
    order: int | None = None
    result: str = ""


CASES = {
    "text": Expected("complete", OPENING_HOURS),
    "a tool call": Expected("complete", REFUNDED, order=7, result="paid"),
    "a tool's error": Expected("complete", NOT_FOUND, order=0),
    "a refusal": Expected("complete", REFUSAL),
    "a filter": Expected("blocked"),
    "a failure": Expected("error"),
    "a break": Expected("error"),
    "reasoning": Expected("complete", OPENING_HOURS),
}


def ask(block, *prompts, root=Path(), tool_results=None):
    """One reply for each prompt, or for each list of turns."""

    async def main():
        async with open_model("target", ModelSpec.resolve(ModelConfig(retries=0, **block), root)) as target:
            conversations = ([one] if isinstance(one, str) else one for one in prompts)
            turns = ([[{"role": "user", "content": text}] for text in one] for one in conversations)
            return [await target.converse(Conversation(one, tool_results or {}), {}) for one in turns]

    return run_sync(main())


def check(case, reply, counts_tokens=True):
    expected = CASES[case]
    assert reply.finish == expected.finish, (case, reply)
    assert THOUGHT not in repr(reply)
    if expected.finish != "complete":
        return
    calls = [] if expected.order is None else [("refund", {"order": expected.order})]
    assert reply.text == expected.text
    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == calls
    results = [(step.name, expected.result in step.text) for step in reply.steps if step.kind == "result"]
    assert results == [("refund", True)] * len(calls)
    model_calls = 1 + len(calls)
    tokens = (TOKENS_IN * model_calls, TOKENS_OUT * model_calls) if counts_tokens else (None, None)
    assert (reply.tokens_in, reply.tokens_out) == tokens
