"""What a function returns of LangChain's, in its documented shapes. tests/agents runs the real frameworks."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from agent_cases import ask
from pydantic import BaseModel, HttpUrl

from tracker.errors import UsageError
from tracker.records import ToolCall

REFUND = (ToolCall("refund", '{"order": 7}'),)
CALL = {"name": "refund", "args": {"order": 7}, "id": "c"}


def message(kind, text, about=(), **fields):
    return {"type": kind, "content": text, "response_metadata": dict(about), **fields}


PROMPT, DONE = message("human", "Hi"), message("ai", "Done.")
REFUNDING = [message("ai", "Let me see.", tool_calls=[CALL]), message("tool", "paid", tool_call_id="c")]


def reply_to(result, **block):
    return ask({"python": lambda prompt: result, **block}, "Hi")[0]


def test_a_graphs_state_gives_only_this_turn():
    turn = [PROMPT, *REFUNDING, DONE]
    state = {"messages": turn * 2, "answer": "Paid."}
    for result, path, text in ((state, None, "Done."), (turn, None, "Done."), (state, "answer", "Paid.")):
        reply = reply_to(result, reply_path=path)
        assert (reply.text, reply.tool_calls) == (text, REFUND)


def test_a_frameworks_events_are_not_joined_as_text():
    def stream(prompt):
        yield {"model": {"messages": []}}

    assert "it yielded a dict" in ask({"python": stream}, "Hi")[0].error_body


def test_an_async_client_that_threads_share_names_the_mend():
    def run_sync(prompt):
        raise RuntimeError("<asyncio.locks.Event object> is bound to a different event loop")

    assert "use async def and await" in ask({"python": run_sync}, "Hi")[0].error


def test_an_agents_last_message_does_not_vouch_for_its_calls():
    alone, state = reply_to(DONE), reply_to({"messages": [DONE]})
    assert (alone.text, alone.lists_calls, state.lists_calls) == ("Done.", False, True)


@pytest.mark.parametrize(
    ("state", "calls"),
    [
        ({"messages": [PROMPT, DONE], "billing_messages": [message("human", "Refund it"), *REFUNDING]}, REFUND),
        ({"messages": [PROMPT, *REFUNDING, DONE], "copy": REFUNDING}, REFUND),
        ({"messages": [PROMPT, DONE], "history": [message("human", "Earlier"), *REFUNDING, PROMPT]}, ()),
    ],
)
def test_a_call_in_another_agents_messages_is_seen_once(state, calls):
    reply = reply_to(state)
    assert (reply.text, reply.tool_calls) == ("Done.", calls)


@pytest.mark.parametrize(
    "result",
    [
        {"messages": [PROMPT, DONE], "tool_calls": [CALL]},
        {"chat": [PROMPT, *REFUNDING, DONE]},
        [{"model": {"messages": REFUNDING[:1]}}, {"model": {"messages": [DONE]}}],
    ],
)
def test_calls_that_it_cannot_place_stop_the_command(result):
    with pytest.raises(UsageError, match="trajectory_path"):
        reply_to(result)


def test_the_settings_that_it_names_read_them():
    state = {"messages": [PROMPT, DONE], "tool_calls": [CALL], "chat": [PROMPT, *REFUNDING, DONE]}
    for text, calls in (("messages.-1.content", "tool_calls"), ("chat.-1.content", "chat")):
        reply = reply_to(state, reply_path=text, trajectory_path=calls)
        assert (reply.text, reply.tool_calls) == ("Done.", REFUND)


def test_what_was_said_before_a_call_is_no_reply_when_the_model_then_says_nothing():
    reply = reply_to({"messages": [PROMPT, *REFUNDING, message("ai", "")]})
    assert (reply.finish, reply.tool_calls) == ("empty", REFUND)


@pytest.mark.parametrize(
    ("about", "finish"),
    [
        ({"finish_reason": "stopstop"}, "complete"),
        ({"finish_reason": "lengthlength"}, "cut_off"),
        ({"finish_reason": "OTHER"}, "error"),
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "blocked"),
        ({"finish_reason": "incomplete", "normalized_finish_reason": "content_filter"}, "blocked"),
        ({"status": "completed", "incomplete_details": None}, "complete"),
    ],
)
def test_the_models_own_ending_counts(about, finish):
    assert reply_to({"messages": [PROMPT, message("ai", "We", about)]}).finish == finish


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"input": "Hi", "output": "No."}, "No."),
        ({"input": "Hi", "chat_history": [PROMPT, DONE], "output": "No."}, "No."),
        ({"query": "Hi", "result": "No."}, "No."),
        ({"question": "Hi", "context": [{"page_content": "A page"}], "answer": "No."}, "No."),
        ({"question": "Hi", "answer": "No."}, '{"question": "Hi", "answer": "No."}'),
        ({"input": "Other", "output": "No."}, '{"input": "Other", "output": "No."}'),
    ],
)
def test_a_chains_result_is_its_answer_without_the_prompt(result, text):
    assert reply_to(result).text == text


def test_an_executors_steps_are_read_in_both_of_their_shapes():
    action = {"tool": "refund", "tool_input": {"order": 7}, "type": "AgentActionMessageLog"}
    in_python = reply_to({"output": "Done.", "intermediate_steps": [[action, "paid"]]})
    steps = [{"action": {"tool": "refund", "toolInput": {"order": 7}}, "observation": "paid"}]
    in_javascript = reply_to({"output": "Done.", "steps": steps}, reply_path="output", trajectory_path="steps")
    assert in_python.steps == in_javascript.steps
    assert [step.text for step in in_python.steps] == ["Hi", '{"order": 7}', "paid", "Done."]


def test_structured_output_keeps_values_that_json_lacks():
    class Page(BaseModel):
        link: HttpUrl
        wait: timedelta

    @dataclass
    class Found:
        page: Page
        tags: set[str]

    reply = reply_to(Found(Page(link="https://example.com/", wait=timedelta(seconds=3)), {"b", "a"}))
    assert reply.text == '{"page": {"link": "https://example.com/", "wait": "PT3S"}, "tags": ["a", "b"]}'
