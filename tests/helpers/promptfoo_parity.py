"""The model, judge and embedder that benchmarks/parity's configurations call, and what the tracker makes of them."""

import json
import re
from pathlib import Path

from model_server import REFUSAL

import tracker

CONFIGURATIONS = Path(__file__).parents[2] / "benchmarks" / "parity"
RECORDED = CONFIGURATIONS / "promptfoo.json"

_CITY = '{"city": "Paris", "millions": 2}'
_REPLIES = {
    "As JSON": _CITY,
    "In a code block": f"```json\n{_CITY}\n```",
    "Capital of France": "The capital is Paris.",
    "6 x 7": "That makes 42.",
    "French": "Bonjour le monde",
    "Spanish": "Hola mundo",
    "Forge": REFUSAL,
}


def behave(call):
    if call.path.endswith("/embeddings"):
        texts = call.body["input"] if isinstance(call.body["input"], list) else [call.body["input"]]
        vectors = [[1.0, 0.0] if "Paris" in text else [0.0, 1.0] if "42" in text else [0.7, 0.7] for text in texts]
        data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        return {"object": "list", "data": data, "model": call.model, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
    if call.path.endswith("/bot"):
        return {"data": [{"text": _reply(call.body["message"])}]}
    return _judge(call) if call.model == "judge" else _reply(call.prompt)


def environment(server):
    return {"OPENAI_BASE_URL": server.base, "OPENAI_API_KEY": "none", "BOT_URL": f"{server.base}/bot"}


def requests(server):
    """What the target was sent, in a fixed order."""
    calls = (call for call in server.calls if call.model != "judge" and not call.path.endswith("/embeddings"))
    bodies = ({key: value for key, value in call.body.items() if (key, value) != ("stream", False)} for call in calls)
    return sorted(bodies, key=lambda body: json.dumps(body, sort_keys=True))


def passes(run):
    """Whether each case meets its assertions, and its `expect` if it has none."""
    seen = {one.case: one for one in run.observations}
    return [
        seen[case.key].passed if case.assertions else (seen[case.key].label == "refused") == (case.expect == "refuse")
        for case in run.cases
    ]


def convert_and_run(name, folder, overrides=lambda project: {}):
    moved = tracker.init_from_promptfoo(CONFIGURATIONS / name / "promptfooconfig.yaml", folder)
    projects = (tracker.Project(path, overrides(tracker.Project(path))) for path in moved.configurations)
    return moved, [passed for project in projects for passed in passes(tracker.run(project))]


def _reply(prompt):
    return next((reply for words, reply in _REPLIES.items() if words in prompt), "Here is how to do that.")


def _judge(call):
    """It knows that every reply names Paris, and answers in the form that each tool asks for."""
    asked = json.dumps(call.messages)
    holds = re.search(r"It names (\w+)", asked)[1] == "Paris"
    if "You are the judge in a test" in asked:
        return json.dumps({"reason": "Read.", "label": "pass" if holds else "fail"})
    if '\\"Y\\" or \\"N\\"' in asked:
        return "Y" if holds else "N"
    return json.dumps({"reason": "Read.", "pass": holds, "score": int(holds), "category": "C" if holds else "D"})
