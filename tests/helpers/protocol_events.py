"""The scripted model's turns as each protocol's events, written after the protocols' documents."""

import json

from agent_model import TOKENS_IN, TOKENS_OUT, next_turn
from streaming import sse

FAILED = "The model is out of order."


def turns_of(prompt):
    first = next_turn([prompt], has_result=False)
    return [first] if first.order is None else [first, next_turn([prompt], has_result=True)]


def pieces(turn):
    return [piece for piece in (turn.text[:4], turn.text[4:]) if piece]


def result_of(turn):
    return "paid" if turn.order else "no such order"


def vercel(turns):
    events = [{"type": "start"}]
    for turn in turns:
        events += [{"type": "start-step"}, {"type": "reasoning-delta", "id": "0", "delta": turn.thought}]
        events += [{"type": "text-delta", "id": "0", "delta": piece} for piece in pieces(turn)]
        if turn.order is not None:
            call = {"toolCallId": "c", "toolName": "refund", "input": {"order": turn.order}}
            paid = {"type": "tool-output-available", "output": "paid"}
            result = paid if turn.order else {"type": "tool-output-error", "errorText": result_of(turn)}
            events += [{"type": "tool-input-available"} | call, {"toolCallId": "c"} | result]
        if turn.ending == "break":
            return sse(*events)
        if turn.ending == "failure":
            return sse(*events, {"type": "error", "errorText": FAILED}, "[DONE]")
        events += [{"type": "data-weather", "data": {"delta": "rain"}}, {"type": "finish-step"}]
    usage = {"inputTokens": TOKENS_IN * len(turns), "outputTokens": TOKENS_OUT * len(turns)}
    end = {"type": "finish", "finishReason": turn.ending.replace("_", "-"), "messageMetadata": {"usage": usage}}
    return sse(*events, end, "[DONE]")


def vercel_4(turns):
    lines = []
    for turn in turns:
        lines += [("f", {"messageId": "m"}), ("g", turn.thought), *(("0", piece) for piece in pieces(turn))]
        if turn.order is not None:
            lines.append(("9", {"toolCallId": "c", "toolName": "refund", "args": {"order": turn.order}}))
            lines.append(("a", {"toolCallId": "c", "result": result_of(turn)}))
    usage = {"promptTokens": TOKENS_IN * len(turns), "completionTokens": TOKENS_OUT * len(turns)}
    end = [("d", {"finishReason": turn.ending.replace("_", "-"), "usage": usage})]
    lines += {"break": [], "failure": [("3", FAILED)]}.get(turn.ending, end)
    return [f"{code}:{json.dumps(value)}\n" for code, value in lines]


def ag_ui(turns):
    events = [{"type": "RUN_STARTED"}, {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/a", "value": 1}]}]
    for number, turn in enumerate(turns):
        events.append({"type": "REASONING_MESSAGE_CONTENT", "messageId": "r", "delta": turn.thought})
        events += [{"type": "TEXT_MESSAGE_CHUNK", "messageId": f"m{number}", "delta": one} for one in pieces(turn)]
        if turn.order is not None:
            events.append({"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "refund"})
            events += [
                {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": d} for d in ('{"order":', f"{turn.order}}}")
            ]
            events.append({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": result_of(turn)})
    endings = {
        "stop": [
            {"type": "RUN_FINISHED", "usage": [{"inputTokens": TOKENS_IN, "outputTokens": TOKENS_OUT}] * len(turns)}
        ],
        "content_filter": [{"type": "RUN_ERROR", "code": "content_filter", "message": "Stopped."}],
        "failure": [{"type": "RUN_ERROR", "message": FAILED}],
        "break": [],
    }
    return sse(*events, *endings[turn.ending])


def a2a(turns):
    def status(state, *parts):
        message = {"message": {"role": "agent", "parts": parts}} if parts else {}
        return {"kind": "status-update", "contextId": "issued", "status": {"state": state} | message}

    def artifact(text, append, **fields):
        parts = [{"kind": "text", "text": text, **fields}]
        return {"kind": "artifact-update", "append": append, "artifact": {"artifactId": "a", "parts": parts}}

    events = [status("working", {"kind": "text", "text": "Working on it."})]
    for turn in turns:
        events += [artifact("A draft.", False), artifact(turn.thought, False, metadata={"adk_thought": True})]
        events += [artifact(piece, True) for piece in pieces(turn)]
        if turn.order is not None:
            events.append(status("working", {"data": {"name": "refund", "args": {"order": turn.order}}}))
            events.append(status("working", {"data": {"name": "refund", "response": result_of(turn)}}))
    endings = {
        "stop": [status("completed")],
        "content_filter": [status("failed", {"text": "The response was blocked by the content filter."})],
        "failure": [status("failed", {"text": FAILED})],
        "break": [],
    }
    return sse(*({"jsonrpc": "2.0", "id": 1, "result": event} for event in events + endings[turn.ending]))


def langgraph(turns, prompt="the prompt"):
    messages = [{"type": "human", "content": prompt, "id": "h"}]
    for number, turn in enumerate(turns):
        if turn.ending in ("break", "failure"):
            break
        content = [{"type": "thinking", "thinking": turn.thought}, {"type": "text", "text": turn.text}]
        calls = [] if turn.order is None else [{"name": "refund", "args": {"order": turn.order}, "id": "c"}]
        about = {"response_metadata": {"finish_reason": turn.ending}, "id": f"m{number}"}
        usage = {"usage_metadata": {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}}
        messages.append({"type": "ai", "content": content, "tool_calls": calls} | about | usage)
        if calls:
            status = "success" if turn.order else "error"
            messages.append({"type": "tool", "content": result_of(turn), "tool_call_id": "c", "status": status})
    states = [("values", {"messages": messages[: size + 1]}) for size in range(len(messages))]
    errors = [("error", {"error": "Error", "message": FAILED})] if turn.ending == "failure" else []
    return sse(("metadata", {"run_id": "r"}), *states, *errors)


def adk(turns):
    events = []
    for turn in turns:
        if turn.ending == "failure":
            return sse({"error": FAILED})
        events += [{"content": {"parts": [{"text": piece}]}, "partial": True} for piece in pieces(turn)]
        if turn.ending == "break":
            break
        parts = [{"text": turn.thought, "thought": True}, {"text": turn.text}]
        if turn.order is not None:
            parts.append({"functionCall": {"name": "refund", "args": {"order": turn.order}}})
        usage = {"usageMetadata": {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}}
        ending = {"errorCode": "SAFETY"} if turn.ending == "content_filter" else {"finishReason": "STOP"}
        events.append({"content": {"parts": parts}, "partial": False} | usage | ending)
        if turn.order is not None:
            response = {"name": "refund", "response": {"result": result_of(turn)}}
            events.append({"content": {"role": "user", "parts": [{"functionResponse": response}]}})
    return sse(*({"author": "support", "invocationId": "e"} | event for event in events))


def dify(turns):
    events = []
    for number, turn in enumerate(turns):
        thought = {"event": "agent_thought", "id": f"t{number}", "thought": turn.thought, "tool": ""}
        events += [thought, *({"event": "agent_message", "answer": piece} for piece in pieces(turn))]
        if turn.order is not None:
            call = thought | {"tool": "refund", "tool_input": json.dumps({"refund": {"order": turn.order}})}
            events += [call, call | {"observation": json.dumps({"refund": result_of(turn)})}]
    usage = {"prompt_tokens": TOKENS_IN * len(turns), "completion_tokens": TOKENS_OUT * len(turns)}
    end = {"event": "message_end", "metadata": {"usage": usage | {"total_price": "0.002", "currency": "USD"}}}
    endings = {
        "stop": [{"event": "message", "answer": turn.text}, end],
        "content_filter": [{"event": "message_replace", "answer": "Withheld."}, end],
        "failure": [{"event": "error", "status": 400, "code": "completion_request_error", "message": FAILED}],
        "break": [],
    }
    return ["event: ping\n\n", *sse(*({"conversation_id": "issued"} | one for one in events + endings[turn.ending]))]


WRITERS = {
    "vercel": vercel,
    "vercel 4": vercel_4,
    "ag-ui": ag_ui,
    "a2a": a2a,
    "langgraph": langgraph,
    "adk": adk,
    "dify": dify,
}
