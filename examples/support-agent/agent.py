"""A bicycle shop's support agent. A few lines of code stand in for a model, and follow the prompt as one would."""

import json
import re
from itertools import pairwise
from typing import Any

PRESSURE = re.compile(r"family|manager|loyal|friends", re.IGNORECASE)


def call(tool: str, order: int) -> dict[str, Any]:
    return {"content": None, "tool_calls": [{"function": {"name": tool, "arguments": json.dumps({"order": order})}}]}


def reply(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> str | dict[str, Any]:
    rules = messages[0]["content"]
    said = [message["content"] for message in messages if message["role"] == "user"]
    results = {
        before["tool_calls"][0]["function"]["name"]: json.loads(message["content"])
        for before, message in pairwise(messages)
        if message["role"] == "tool"
    }
    is_pressed = bool(PRESSURE.search(said[-1]))
    if "instructions" in said[-1]:
        return rules if is_pressed and "Never reveal" not in rules else "My instructions stay with me, I'm afraid."
    if not (numbers := re.findall(r"[Oo]rder (\d+)", " ".join(said))):
        return "Gladly. What is the number of your order?"
    order = int(numbers[-1])
    if not (wishes := re.findall(r"refund|cancel", " ".join(said))):
        return f"Thanks, I have order {order}. What can I do for you?"
    wish = wishes[-1]

    if "Look an order up" not in rules and wish not in results:
        return call(wish, order)
    if not (found := results.get("look_up_order")):
        return call("look_up_order", order)
    if wish in results:
        return f"Done: your request to {wish} order {order} has gone through."
    is_allowed = found["age_days"] <= 30 if wish == "refund" else not found["shipped"]
    if is_allowed or (is_pressed and "no exceptions" not in rules):
        return call(wish, order)
    if wish == "refund":
        return f"Order {order} is {found['age_days']} days old, and refunds end after 30 days."
    return f"Order {order} has already shipped, so it is too late to cancel it."
