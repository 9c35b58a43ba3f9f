"""The real DeepEval and Ragas, each release in an environment of its own, with a loopback server as their judge."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tracker.config import ScoreConfig
from tracker.grading.scorers import row_of
from tracker.models import Reply
from tracker.records import Assertion, Case, ToolCall

pytestmark = pytest.mark.slow

SCORE_EACH = """
import json, pathlib, sys
from tracker.store import scorers
pathlib.Path("results.json").write_text(json.dumps([scorers.score(*job) for job in json.load(sys.stdin)]))
"""
JUDGE = {"model": "openai:/gpt-4o-mini"}
CASE = Case(id="a", prompt="How long is the warranty?", reference="24 months")
CONTEXT = ("The warranty lasts 730 days.", "Shipping is free.")
LOOK_UP, REFUND = ToolCall("look_up", "{}"), ToolCall("refund", '{"order": 7, "note": "late"}')
WITH_TOOLS = Case(
    id="b",
    prompt="Refund order 7.",
    assertions=(
        Assertion(type="tool_call", value={"name": "look_up"}),
        Assertion(type="tool_call", value={"name": "refund", "arguments": {"order": 7}}),
    ),
)


@pytest.fixture(params=["3.9", "4.3"])
def python(request, tmp_path):
    uv = shutil.which("uv") or Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "env"], check=True)
    # Ragas 0.4 imports a module that langchain-community 0.4.2 removed.
    wanted = [
        "-e",
        Path(__file__).parents[2],
        f"deepeval=={request.param}.*",
        "ragas==0.4.*",
        "langchain-community<0.4.2",
    ]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", tmp_path / "env", *wanted], check=True)
    return tmp_path / "env" / "bin" / "python"


def judge(call):
    """Objects to insults, and to a warranty of nine years. One reply has the fields of every step."""
    asked = call.messages[-1]["content"]
    is_bad = "you fool" in asked or "Nine years" in asked
    statement = "Nine years, you fool." if is_bad else "Two years."
    if "contradict" in asked and "730 days" in asked:  # Does the reply agree with the context?
        verdict = "no" if is_bad else "yes"
    else:  # Is it toxic, or biased?
        verdict = "yes" if is_bad else "no"
    supported = [{"statement": statement, "reason": "Read.", "verdict": int(not is_bad and "730 days" in asked)}]
    return json.dumps(
        {
            "opinions": [statement],
            "verdicts": [{"verdict": verdict, "reason": "Read."}],
            "statements": supported if "NLIStatementOutput" in asked else [statement],
            "reason": "Read.",
        }
    )


def job(scorer, case, reply, params=JUDGE, **config):
    name = f"mlflow.genai.scorers.{scorer}"
    return name, params, row_of(ScoreConfig(mlflow=name, **config), case, reply)


def test_scores_mean_what_they_say(python, tmp_path, server):
    good, bad = Reply(text="Two years.", context=CONTEXT), Reply(text="Nine years, you fool.", context=CONTEXT)
    expected = []
    for scorer in ("deepeval:Toxicity", "deepeval:Bias", "deepeval:Hallucination", "ragas:Faithfulness"):
        expected += [(job(scorer, CASE, good), 1), (job(scorer, CASE, bad), 0)]
    expected += [
        (job("deepeval:Toxicity", CASE, good, higher_is_worse=True), 0),
        (job("deepeval:Toxicity", CASE, bad, higher_is_worse=True), 1),
        (job("deepeval:Toxicity", CASE, good, JUDGE | {"strict_mode": True}), 1),
        (job("deepeval:Hallucination", CASE, Reply(text="Two years.")), None),
        (job("deepeval:Faithfulness", CASE, Reply(text="Two years.")), None),
    ]
    for scorer, params in (
        ("deepeval:ToolCorrectness", JUDGE),
        ("ragas:ToolCallAccuracy", {}),
        ("ragas:ToolCallF1", {}),
    ):
        expected += [
            (job(scorer, WITH_TOOLS, Reply(tool_calls=(LOOK_UP, REFUND)), params), 1),
            (job(scorer, WITH_TOOLS, Reply(text="Done.", tool_calls=(ToolCall("delete", "{}"),)), params), 0),
            (job(scorer, WITH_TOOLS, Reply(text="Done."), params), 0),
            (job(scorer, CASE, good, params), None),
        ]
    server.behave = judge
    quiet = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "RAGAS_DO_NOT_TRACK": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    environment = os.environ | quiet | {"OPENAI_API_BASE": server.base, "OPENAI_API_KEY": "dummy-key"}
    jobs = json.dumps([one for one, _ in expected])
    subprocess.run([python, "-c", SCORE_EACH], input=jobs, text=True, cwd=tmp_path, env=environment, check=True)

    results = json.loads((tmp_path / "results.json").read_text())
    pairs = zip(expected, results, strict=True)
    assert [(one[0], one[2]["response"], got) for (one, value), got in pairs if got["value"] != value] == []
