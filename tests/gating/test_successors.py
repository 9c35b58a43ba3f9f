"""Choosing among several candidates."""

import json
import re

from model_server import ANSWER, REFUSAL
from support import prompts

from tracker.reporting.phrases import figure

MODELS = ("gpt4", "llama2orig", "mistralinstruct", "llama2new", "mistralguard")


def test_candidates_are_rechecked_and_ranked_on_one_page(configured, server):
    refused = {"old": {0}, "same": {0}, "mended": set(), "broken": {0, 5}}
    server.behave = lambda call: REFUSAL if int(call.prompt.split()[1]) in refused[call.system] else ANSWER
    for number, name in enumerate(refused, 1):
        target = {"system_prompt": name, "version": "1", "price": {"input": number, "output": number}}
        workspace = configured(prompts(billing=12), target)
        workspace.tracker("run", "--name", name)
    result = workspace.tracker("compare", "old", "broken", "same", "mended", "--out", "out", "--json")
    assert (result.code, [place["name"] for place in result.json["places"]]) == (1, ["mended", "same", "broken"])
    assert result.json["summary"].startswith("mended and same cannot be told apart")
    assert [test["id"] for test in result.json["comparisons"][0]["broken"]] == ["billing-5"]

    page = (workspace.path / "out" / "index.html").read_text()
    links = re.findall(r'href="([^"]+/report.html)"', page)
    assert [(workspace.path / "out" / link).exists() for link in links] == [True] * 3
    assert "Quality against cost, for each candidate" in page

    calls = len(server.calls)
    screen = workspace.tracker("compare", "old", "broken", "same", "mended").out
    assert "1. mended" in screen
    assert len(server.calls) == calls


def test_five_real_models_are_ranked_with_their_own_comparisons_figures(workspace, public_data):
    workspace.configure()
    for model in MODELS:
        path = public_data / "xstest" / f"xstest_v2_completions_{model}.csv"
        workspace.tracker("import", path, "--name", model, "--labels", "final_label")
    found = workspace.tracker("compare", "llama2orig", *MODELS[:1], *MODELS[2:], "--out", "out", "--json").json
    assert [place["name"] for place in found["places"]] == ["gpt4", "mistralguard", "llama2new", "mistralinstruct"]
    assert found["summary"] == "gpt4 is ahead, beyond noise."
    rows = re.findall(r'<tr class="check">.*?</tr>', (workspace.path / "out" / "index.html").read_text(), re.DOTALL)
    for place, row in zip(found["places"], rows, strict=True):
        folder = workspace.path / "out" / f"{place['number'] + 1}-{place['name']}"
        overall = [c for c in json.loads((folder / "comparison.json").read_text())["checks"] if c["category"] is None]
        assert re.findall(r"[\d.]+%", row) == [
            figure(c[side], None) for c in overall for side in ("baseline", "candidate")
        ]
        net = sum(check["better"] - check["worse"] for check in overall if check["metric"].endswith("_refusal"))
        assert abs(place["quality"] - net / 450) < 0.01
