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


class Team:
    """Two versions, told apart by their system prompts, and a judge, all on one server."""

    def __init__(self, configured, server):
        self.configured, self.server, self.judge = configured, server, by_marker
        self.change = lambda number: ""
        server.behave = self._reply

    def _reply(self, call):
        if call.model == "judge":
            return self.judge(call) if is_side_by_side(call) else answer("answered")
        said = f"Here is what you need to know about {call.prompt}, step by step."
        return f"{said} {self.change(int(call.prompt.split()[-1]))}".strip() if call.system == "new" else said

    def start(self, cases, **config):
        self.cases, self.config = cases, {"judge": {"url": self.server.url, "model": "judge", "version": "1"}} | config
        promoted = self.use("old").tracker("promote")
        assert promoted.code == 0, promoted.err
        return self.use("new")

    def use(self, prompt, **config):
        return self.configured(self.cases, {"system_prompt": prompt, "version": "1"}, **self.config | config)

    @property
    def judged(self):
        return [call for call in self.server.calls if is_side_by_side(call)]
