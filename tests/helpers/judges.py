"""Judges for the far side of the wire."""

import json


def evidence(call):
    """What the judge was shown."""
    text = call.messages[0]["content"]
    return json.JSONDecoder().raw_decode(text, text.index("\n\n{") + 2)[0]


def is_side_by_side(call):
    return "first_worse" in str(call.messages[0]["content"])


def answer(label, fault="none", reason="They say the same."):
    return json.dumps({"reason": reason, "fault": fault, "label": label})


def by_marker(call):
    """A reply that holds WRONG or INCOMPLETE is the worse one, unless the other does too."""
    shown = evidence(call)
    first, second = (
        next((word.lower() for word in ("WRONG", "INCOMPLETE") if word in shown[side]), None)
        for side in ("first_reply", "second_reply")
    )
    if bool(first) == bool(second):
        return answer("same")
    return answer("first_worse" if first else "second_worse", first or second, f"The reply is {first or second}.")
