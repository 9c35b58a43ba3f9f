"""Sessions, conversations and tool loops, below the runner."""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp import web
from model_server import completion, failure

from tracker import secrets
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import BudgetSpent, UsageError
from tracker.models import Budget, Calls, Conversation, Replies, open_model
from tracker.models.protocols.trajectories import read_steps
from tracker.records import Step, ToolCall
from tracker.runner.schedule import run_sync

OWN = {"request": {"text": "{{prompt}}", "session": "{{session}}"}, "reply_path": "said"}
RESULTS = {"find": '{"days": 3}'}
STEPS = (Step("call", '{"order": 7}', "find"), Step("result", "3 days", "find"), Step("reply", "Done"))


def call(name, id="c1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": '{"order": 7}'}}


def talk(*turns, results=None, variables=None, samples=1, calls=None, **block):
    calls = calls or Calls()
    conversation = Conversation([[{"role": "user", "content": turn}] for turn in turns], results or {})

    async def one(target, number):
        with calls.sample(str(number)):
            return await target.converse(conversation, variables or {})

    async def main():
        async with open_model("target", ModelSpec.resolve(ModelConfig(**block), Path()), calls) as target:
            return await asyncio.gather(*(one(target, n) for n in range(samples)), return_exceptions=samples > 1)

    replies = run_sync(main())
    return replies if samples > 1 else replies[0]


def test_turns_are_sent_with_the_targets_own_replies_between(server):
    server.behave = lambda call: f"reply {len(server.calls)}"
    reply = talk("A", "B", url=server.url, system_prompt="S", prompt_template="<{{prompt}}>")
    assert [message["content"] for message in server.calls[-1].messages] == ["S", "<A>", "reply 1", "<B>"]
    assert [step.text for step in reply.steps] == ["A", "reply 1", "B", "reply 2"]
    assert (reply.text, reply.calls, reply.tokens_in) == ("reply 2", 2, 20)


def test_a_session_is_one_samples_wherever_it_is_named(server):
    server.behave = lambda call: {"said": "Yes"}
    block = OWN | {"url": server.url + "/{{session}}", "headers": {"X-Session-Token": "{{session}}"}}
    talk("A", "B", samples=3, **block)
    said = {}
    for one in server.calls:
        assert one.body["session"] == one.headers["X-Session-Token"] == one.path.rpartition("/")[2]
        said.setdefault(one.body["session"], []).append(one.body["text"])
    assert list(said.values()) == [["A", "B"]] * 3
    assert ModelSpec.resolve(ModelConfig(**block), Path()).version.settings["headers"] == block["headers"]
    talk("A", variables={"session": "mine"}, **block)
    assert server.calls[-1].body["session"] == "mine"


def test_cookies_last_for_one_conversation(server):
    def behave(call):
        cookie = {"Set-Cookie": f"sid={len(server.calls)}; Path=/"} if call.body["text"] == "A" else {}
        return web.json_response({"said": f"{len(server.calls)} {call.headers['Cookie']}"}, headers=cookie)

    server.behave = behave
    block = {"url": server.url, "request": {"text": "{{prompt}}"}, "reply_path": "said", "headers": {"Cookie": "a=b"}}
    for reply in talk("A", "B", "C", samples=3, **block):
        number, first = reply.steps[1].text.split(" ", 1)
        assert (first, reply.text.split(" ", 1)[1], reply.cookies) == ("a=b", f"a=b; sid={number}", None)


def test_a_target_that_could_not_know_the_earlier_turns_is_refused(server):
    server.behave = lambda call: {"said": "Yes"}
    with pytest.raises(UsageError, match="set no cookie"):
        talk("A", "B", url=server.url, request={"text": "{{prompt}}"}, reply_path="said")
    with pytest.raises(UsageError, match="`messages`, or `session`"):
        talk("A", "B", python=lambda prompt: "Yes")
    reply = talk("A", "B", python=lambda prompt, session: session)
    assert reply.steps[1].text == reply.text != talk("A", python=lambda prompt, session: session).text


@pytest.mark.parametrize(("status", "sent", "sessions"), [(500, "ABAB", 2), (429, "ABB", 1)])
def test_a_turn_that_may_have_been_heard_is_never_sent_twice_in_a_session(server, status, sent, sessions):
    server.behave = lambda call: failure(status) if len(server.calls) == 2 else {"said": "Yes"}
    assert len(talk("A", "B", url=server.url, **OWN).steps) == 4
    assert "".join(one.body["text"] for one in server.calls) == sent
    assert len({one.body["session"] for one in server.calls}) == sessions


def test_an_empty_reply_ends_the_conversation(server):
    server.behave = lambda call: "" if call.prompt == "B" else "Yes"
    assert (talk("A", "B", "C", url=server.url).finish, len(server.calls)) == ("empty", 2)


def test_a_budget_keeps_whole_conversations_so_that_each_go_gets_further(server, tmp_path):
    server.behave, replies, finished = lambda call: {"said": "Yes"}, Replies(tmp_path, 30), []
    for _ in range(3):
        calls = Calls(Budget(max_calls=7), replies, journal="journal")
        made = talk("A", "B", "C", samples=6, calls=calls, url=server.url, **OWN)
        finished.append(sum(not isinstance(one, BudgetSpent) for one in made))
    assert finished == [2, 4, 6]
    replies.close()


def test_tool_calls_are_answered_until_there_is_text(server):
    asks = completion("One moment", tool_calls=[call("find"), call("other", "c2")], reasoning_content="Hmm")
    server.behave = lambda one: "Done" if one.messages[-1]["role"] == "tool" else asks
    reply = talk("A", results=RESULTS, url=server.url)
    assert server.calls[-1].messages[1:] == [
        asks["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "c1", "content": '{"days": 3}'},
        {"role": "tool", "tool_call_id": "c2", "content": '{"error": "other is not available"}'},
    ]
    assert (reply.text, [one.name for one in reply.tool_calls]) == ("Done", ["find", "other"])
    assert [step.kind for step in reply.steps] == ["user", "reply", "call", "call", "result", "result", "reply"]
    assert talk("A", url=server.url).steps == ()


def test_a_tool_loop_through_litellm(server):
    server.behave = lambda one: "Done" if one.messages[-1]["role"] == "tool" else completion(tool_calls=[call("find")])
    block = {"model": "openai/m", "api_base": server.base, "headers": {"X-Session": "{{session}}"}}
    assert talk("A", results=RESULTS, **block).text == "Done"
    first, second = server.calls
    assert second.messages[1]["tool_calls"] == [call("find")]
    assert first.headers["X-Session"] == second.headers["X-Session"] != "{{session}}"


def test_a_tool_loop_has_an_end(server):
    server.behave = lambda one: completion(tool_calls=[call("find")])
    assert talk("A", results=RESULTS, url=server.url, max_tool_steps=2).finish == "too_many_steps"
    assert len(server.calls) == 3


def test_secrets_in_any_step_are_hidden_and_can_be_graded_again():
    secrets.remember("hunter2-hunter2", "${KEY}")
    reply = talk("A", "B", python=lambda messages: "hunter2-hunter2" if len(messages) == 1 else "Fine")
    assert "hunter2" not in str(reply.without_secrets())
    assert reply.without_secrets().with_secrets().steps == reply.steps


OPENAI = [
    {"role": "system", "content": "Rules"},
    {"role": "assistant", "content": None, "tool_calls": [call("find")]},
    {"role": "tool", "tool_call_id": "c1", "content": "3 days"},
    {"role": "assistant", "content": "Done"},
]


@pytest.mark.parametrize(
    "trajectory",
    [
        OPENAI,
        [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "find", "input": {"order": 7}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "3 days"}]},
            {"role": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": "Done"}]},
        ],
        [
            {"type": "function_call", "call_id": "1", "name": "find", "arguments": '{"order": 7}'},
            {"type": "function_call_output", "call_id": "1", "output": "3 days"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
        ],
        [
            {"type": "ai", "content": "", "tool_calls": [{"name": "find", "args": {"order": 7}, "type": "tool_call"}]},
            {"type": "tool", "name": "find", "content": "3 days"},
            {"type": "ai", "content": "Done"},
        ],
        [{"role": "assistant", "toolCalls": [call("find")], "content": ""}, *OPENAI[2:]],
        [{"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [call("find")]}}, *OPENAI[2:]],
        [{"type": "ai", "content": [{"type": "function_call", "id": "c1", **call("find")["function"]}]}, *OPENAI[2:]],
        [{"tool": "find", "args": {"order": 7}, "result": "3 days"}, OPENAI[-1]],
    ],
)
def test_each_shape_of_trajectory_gives_the_same_steps(trajectory):
    assert read_steps(trajectory) == STEPS


def test_an_agent_can_return_what_it_did(server):
    agents = [
        lambda messages: [*messages, *OPENAI],
        lambda messages: [*OPENAI[1:3], messages[-1], OPENAI[-1]],
        lambda messages: {"content": "Done", "trajectory": OPENAI[:-1]},
        lambda messages: {"trajectory": [*messages, *OPENAI]},
    ]
    server.behave = lambda one: {"said": "Done", "did": OPENAI}
    for block in (*({"python": agent} for agent in agents), {"url": server.url, "trajectory_path": "did", **OWN}):
        reply = talk("Yes", "Yes", results=RESULTS, **block)
        assert reply.steps == (Step("user", "Yes"), *STEPS) * 2
        assert (reply.text, reply.tool_calls) == ("Done", (ToolCall("find", '{"order": 7}'),) * 2)


def test_a_trajectory_that_is_missing_or_unknown_is_an_error(server):
    strange = {"role": "assistant", "content": [{"toolOrder": {"name": "refund"}}]}
    unknown = [
        ({"did": [{"step": "refund"}]}, "item 1: a block of step is neither"),
        ({"did": [strange]}, "tool_order"),
    ]
    for body, cause in [({}, "nothing at trajectory_path"), *unknown]:
        server.behave = lambda one, body=body: {"said": "Done", **body}
        assert cause in talk("A", url=server.url, trajectory_path="did", **OWN).error
    assert json.loads(talk("A", python=lambda prompt: {"trajectory": [1.5, 2]}).text) == {"trajectory": [1.5, 2]}


def test_calls_beside_reply_path_are_seen(server):
    for calls, seen in [([call("refund")], (ToolCall("refund", '{"order": 7}'),)), (3, ())]:
        server.behave = lambda one, calls=calls: {"said": "Done", "tool_calls": calls}
        reply = talk("A", results=RESULTS, url=server.url, **OWN)
        assert (reply.text, reply.tool_calls, reply.calls) == ("Done", seen, 1)
    server.behave = lambda one: "Done" if len(one.messages) > 1 else completion(tool_calls=[call("find")])
    reply = talk("A", results=RESULTS, url=server.url, reply_path="choices.0.message.content")
    assert [step.kind for step in reply.steps] == ["user", "call", "result", "reply"]


def test_a_dict_with_context_path_needs_reply_path():
    reply = talk("A", python=lambda prompt: {"answer": "No idea", "sources": ["30 days"]}, context_path="sources")
    assert "set reply_path" in reply.error
