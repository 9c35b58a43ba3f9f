"""Real MLflow scorers, whose judge is a loopback server."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_server import failure

from tracker.errors import UsageError
from tracker.grading.scorers import MLFLOW_ADAPTER, expected_tools
from tracker.records import Assertion, Case
from tracker.store import scorers
from tracker.workers.functions import Function

JUDGE = {"model": "openai:/gpt-4o-mini"}
ROW = {
    "prompt": "How long is the warranty?",
    "messages": [{"role": "user", "content": "How long is the warranty?"}],
    "variables": {"plan": "gold"},
    "response": "Two years.",
    "reference": "24 months",
    "context": ["The warranty lasts 730 days.", "Shipping is free."],
    "tool_calls": [{"name": "look_up", "arguments": '{"item": 7}'}],
}
TEAM = """
import json
import mlflow
from mlflow.entities import Feedback
from mlflow.genai.scorers import Scorer, scorer

@scorer
@mlflow.trace
def constant(outputs):
    return 0.25

@scorer
def echo(inputs, outputs, expectations, trace):
    tools = [[span.name, span.inputs] for span in trace.search_spans(span_type="TOOL")]
    return Feedback(value=1, rationale=json.dumps([inputs["plan"], outputs, expectations, tools]))

@scorer
def given(outputs):
    return [Feedback(name=str(n), **one) for n, one in enumerate(outputs)] if isinstance(outputs, list) else outputs

@scorer
def broken(outputs):
    raise ValueError("no such index")

class Longer(Scorer):
    name: str = "longer"
    than: int = 0

    def __call__(self, outputs):
        return len(outputs) > self.than

def plain(outputs): ...
"""


@pytest.fixture
def score(tmp_path, monkeypatch, server):
    """Scores in this process, and sees that nothing was stored."""
    import mlflow

    (tmp_path / "team_scorers.py").write_text(TEAM)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OPENAI_API_BASE", server.base)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    yield lambda name, params=(), **row: scorers.score(name, dict(params), ROW | row)
    mlflow.tracing.reset()
    scorers._load.cache_clear()
    sys.modules.pop("team_scorers", None)
    assert {path.name for path in tmp_path.iterdir()} <= {"team_scorers.py", "__pycache__"}


def verdict(result):
    return json.dumps({"result": result, "rationale": "Because."})


@pytest.mark.parametrize(
    ("name", "seen"),
    [("RelevanceToQuery", "Two years."), ("Correctness", "24 months"), ("RetrievalGroundedness", "730 days")],
)
def test_a_built_in_judge_sees_the_row(score, server, name, seen):
    for result, value in (("yes", 1), ("no", 0)):
        server.behave = lambda call, result=result: verdict(result)
        assert score(name, JUDGE) == {"value": value, "reason": "Because.", "cost": pytest.approx(4.5e-6)}
    assert seen in server.calls[0].prompt
    assert "How long is the warranty?" in server.calls[0].prompt


def test_each_chunk_is_judged_and_threads_do_not_mix(score, server):
    server.behave = lambda call: verdict("yes" if "730 days" in call.prompt else "no")
    contexts = [["730 days"] + ["other"] * n for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        values = pool.map(lambda context: score("RetrievalRelevance", JUDGE, context=context)["value"], contexts)
        assert list(values) == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4])


def test_a_failure_has_its_cause_and_no_value(score, server):
    server.behave = lambda call: failure(401, "dummy-key is wrong")
    for result, cause in (
        (score("RelevanceToQuery", JUDGE), "${OPENAI_API_KEY} is wrong"),
        (score("RetrievalGroundedness", JUDGE, context=None), "No retrieval context"),
        (score("Correctness", JUDGE, reference=None), "expectations"),
        (score("team_scorers:broken"), "no such index"),
    ):
        assert result["value"] is None
        assert cause in result["reason"]


@pytest.mark.parametrize(
    ("returned", "value"),
    [
        (True, 1),
        (" Pass", 1),
        ("fail", 0),
        (3.5, 3.5),
        ("unknown", None),
        (None, None),
        (float("nan"), None),
        ([], None),
        ([{"value": "yes"}, {"value": 0.5}], 0.75),
        ([{"value": "yes"}, {"error": "timed out"}], None),
        ([{"value": "yes", "metadata": {"score": "0.625"}}], 0.625),
        ([{"value": "no", "metadata": {"score": float("nan")}}], None),
        ([{"value": "no", "metadata": {"score": None}}], None),
    ],
)
def test_feedback_becomes_a_number_or_nothing(score, returned, value):
    assert score("team_scorers:given", response=returned)["value"] == value


def test_the_expected_tools_reach_a_scorer_in_order(score):
    assertions = (
        Assertion(type="tool_call", value={"name": "refund", "arguments": {"order": 7}}),
        Assertion(type="tool_call", value={"name": "delete"}, negate=True),
        Assertion(type="tool_order", value=["look_up", "refund"]),
    )
    tools = expected_tools(Case(id="a", prompt="Refund order 7.", assertions=assertions))
    expectations = json.loads(score("team_scorers:echo", expected_tools=tools)["reason"])[2]
    assert expectations["expected_tool_calls"] == [
        {"name": "look_up", "arguments": {"item": 7}},
        {"name": "refund", "arguments": {"order": 7}},
    ]


def test_a_teams_scorers_get_the_row_and_their_params(score):
    expectations = {"expected_response": "24 months", "expected_output": "24 months"}
    seen = json.loads(score("team_scorers:echo")["reason"])
    assert seen == ["gold", "Two years.", expectations, [["look_up", {"item": 7}]]]
    assert [score("team_scorers:Longer", {"than": than})["value"] for than in (5, 50)] == [1, 0]


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("Relevant", {}, "Cannot load the scorer Relevant"),
        ("absent:scorer", {}, "No module named 'absent'"),
        ("Guidelines", {}, "guidelines"),
        ("RelevanceToQuery", {"modle": "x"}, "no parameter modle"),
        ("team_scorers:Longer", {"then": 1}, "no parameter then"),
        ("team_scorers:plain", {}, "not an MLflow scorer"),
        ("team_scorers:echo", {"than": 1}, "takes no params"),
        ("UserFrustration", {}, "whole sessions"),
    ],
)
def test_check_refuses_what_cannot_score(score, name, params, message):
    with pytest.raises(UsageError, match=message):
        scorers.identify(name, params)


@pytest.mark.slow
def test_two_roots_keep_their_own_module_and_store_nothing(tmp_path):
    async def run(value):
        (root := tmp_path / value).mkdir()
        (root / "team_scorers.py").write_text(TEAM.replace("0.25", value))
        function = Function(MLFLOW_ADAPTER, root)
        try:
            return (await function.call("start", "team_scorers:constant", {}, ROW))["result"]["value"]
        finally:
            function.close()

    async def main():
        return await asyncio.gather(run("0.25"), run("0.75"))

    assert asyncio.run(main()) == [0.25, 0.75]
    assert not list(tmp_path.rglob("ml*"))
