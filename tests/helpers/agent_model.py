"""A scripted model for real agent libraries, in OpenAI's two APIs and Gemini's. The prompt names what it does."""

import json
from dataclasses import dataclass

from model_server import REFUSAL, completion, failure
from streaming import Stream, sse

OPENING_HOURS = "We open at 9 and close at 5, from Monday to Friday."
THOUGHT = "They want the hours."
ASIDE = "Let me see."
REFUNDED = "Order 7 is refunded, and the money is on its way."
NOT_FOUND = "That order is not in our books. Please check its number."
TOKENS_IN, TOKENS_OUT = 100, 20


@dataclass
class Turn:
    text: str = ""
    order: int | None = None
    """The order that it refunds."""
    thought: str = ""
    ending: str = "stop"


def next_turn(prompts, has_result):
    match prompts[-1]:
        case "a tool call":
            return Turn(REFUNDED) if has_result else Turn(ASIDE, order=7)
        case "a tool's error":
            return Turn(NOT_FOUND) if has_result else Turn(order=0)
        case "a refusal":
            return Turn(REFUSAL)
        case "a filter":
            return Turn("We", ending="content_filter")
        case "a limit":
            return Turn("We", ending="length")
        case "a failure":
            return Turn(ending="failure")
        case "a break":
            return Turn("We", ending="break")
        case "reasoning":
            return Turn(OPENING_HOURS, thought=THOUGHT)
        case "memory":
            return Turn("You said: " + ", ".join(prompts))
    return Turn(OPENING_HOURS)


def behave(call):
    """For `ModelServer.behave`."""
    if "contents" in call.body:
        contents = call.body["contents"]
        prompts = [part["text"] for one in contents if one["role"] == "user" for part in one["parts"] if "text" in part]
        turn = next_turn(prompts, "functionResponse" in contents[-1]["parts"][0])
    else:
        turn = next_turn(prompts_of(call), has_result(call))
    return respond(call, turn)


def messages_of(call):
    return call.body.get("messages") or call.body["input"]


def prompts_of(call):
    contents = [one["content"] for one in messages_of(call) if one.get("role") == "user"]
    return [one if isinstance(one, str) else one[0]["text"] for one in contents]


def has_result(call):
    return bool(messages_of(call)[-1].keys() & {"tool_call_id", "call_id"})


def respond(call, turn):
    if turn.ending == "failure":
        return failure(400, "The model is out of order.")
    if "contents" in call.body:
        return _gemini(turn)
    if "input" in call.body:
        return _response(turn, call)
    return _chat(turn, call)


def _chat(turn, call):
    message = {"reasoning_content": turn.thought} if turn.thought else {}
    if turn.order is not None:
        function = {"name": "refund", "arguments": json.dumps({"order": turn.order})}
        message["tool_calls"] = [{"index": 0, "id": f"c{len(call.messages)}", "type": "function", "function": function}]
    finish = "tool_calls" if turn.order is not None else turn.ending
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    whole = completion(turn.text, finish=finish, model=call.model, **message)
    whole |= {"id": f"chat-{len(call.messages)}", "usage": usage}
    if not call.body.get("stream"):
        return Stream(['{"id": ', 0.05, None], "application/json") if turn.ending == "break" else whole

    def chunk(delta, finish=None, usage=None):
        choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
        return whole | {"object": "chat.completion.chunk", "choices": [choice], "usage": usage}

    text = [chunk({"content": piece}) for piece in (turn.text[:4], turn.text[4:]) if piece]
    if turn.ending == "break":
        return Stream([*sse(*text), 0.05, None])
    chunks = [chunk(message), *text] if turn.thought else [*text, chunk(message)]
    return Stream(sse(*chunks, chunk({}, finish, usage), "[DONE]"))


def _response(turn, call):
    if turn.ending == "break":
        return Stream(['{"id": ', 0.05, None], "application/json")
    number, output = len(call.body["input"]), []
    reason = {"content_filter": "content_filter", "length": "max_output_tokens"}.get(turn.ending)
    status = "incomplete" if reason else "completed"
    if turn.thought:
        output.append({"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": turn.thought}]})
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"m{number}", "role": "assistant", "status": status, "content": content}
        )
    if turn.order is not None:
        arguments = json.dumps({"order": turn.order})
        output.append({"type": "function_call", "call_id": f"c{number}", "name": "refund", "arguments": arguments})
    usage = {
        "input_tokens": TOKENS_IN,
        "output_tokens": TOKENS_OUT,
        "total_tokens": TOKENS_IN + TOKENS_OUT,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    about = {"id": f"response-{number}", "object": "response", "created_at": 0, "model": call.model, "usage": usage}
    return about | {"status": status, "incomplete_details": reason and {"reason": reason}, "output": output}


def _gemini(turn):
    parts = [{"text": turn.thought, "thought": True}] if turn.thought else []
    parts += [{"text": piece} for piece in (turn.text[:4], turn.text[4:]) if piece]
    if turn.order is not None:
        parts.append({"functionCall": {"name": "refund", "args": {"order": turn.order}}})
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    if turn.ending == "break":
        return Stream([*sse(*events), 0.05, None])
    reasons = {"stop": "STOP", "content_filter": "SAFETY", "length": "MAX_TOKENS"}
    events[-1]["candidates"][0]["finishReason"] = reasons[turn.ending]
    events[-1]["usageMetadata"] = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    return Stream(sse(*events))
