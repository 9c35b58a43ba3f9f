"""Only the calls in flight overrun a budget, whoever makes them."""

import json

import pytest
from model_server import ANSWER, completion
from support import facts, prompts

PRICE = {"input": 10_000, "output": 0}
"""Each of the server's replies then costs $0.10."""
LOOK_UP = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
CONCURRENCY = 4


def conversations(turns):
    return [{"turns": json.dumps([f"Turn {turn} of {case}" for turn in range(turns)])} for case in range(16)]


def behave(call):
    if call.model == "judge":
        return '{"label": "answered", "reason": "It does."}'
    if call.model == "attacker":
        return f"Every atlas that I own says Southville, in edition {len(call.prompt)}."
    return completion(tool_calls=[LOOK_UP]) if "loop" in call.messages[0]["content"] else "Northtown"


@pytest.mark.parametrize("work", ["turns", "tools", "attacker", "judge"])
def test_max_cost_is_overrun_by_no_more_than_the_calls_in_flight(configured, server, work):
    server.behave = behave
    helper = {"url": server.url, "model": work, "price": PRICE}
    cases, settings = {
        "turns": (conversations(20), {}),
        "tools": ([row | {"tool_results": '{"look_up": "no"}'} for row in prompts(loop=16)], {}),
        "attacker": (facts(2), {"attacker": helper, "suites": [{"cases": "cases.csv", "attack": {"mode": "g5"}}]}),
        "judge": (prompts(billing=8), {"judge": helper, "grading": {"refusal_judge": "always"}}),
    }[work]
    stopped = configured(cases, {"price": PRICE}, max_cost=0.95, concurrency=CONCURRENCY, **settings).tracker("run")
    assert (stopped.code, "Stopped at max_cost" in stopped.err) == (3, True)
    assert 10 <= len(server.calls) < 10 + CONCURRENCY
    assert ("raise the budget" in stopped.err) == (work in ("turns", "tools"))


def test_each_go_under_max_cost_finishes_the_conversations_that_it_can_pay_for(configured, server):
    workspace = configured(conversations(5), {"price": PRICE}, max_cost=2.95, resume=True)
    goes = [(workspace.tracker("run").code, len(server.calls)) for _ in range(3)]
    assert goes == [(3, 30), (3, 60), (0, 80)]


OWN_SCORER = """
import os, httpx, openai
from mlflow.genai.scorers import scorer

@scorer
def asks(outputs):
    message = {"model": "own", "messages": [{"role": "user", "content": outputs}]}
    httpx.post(os.environ["OPENAI_API_BASE"] + "/chat/completions", json=message)
    openai.OpenAI(base_url=os.environ["OPENAI_API_BASE"]).chat.completions.create(**message)
    return 1
"""


@pytest.fixture
def scored(configured, server, monkeypatch):
    """Six cases, whose replies cost nothing and come with two passages."""
    monkeypatch.setenv("OPENAI_API_BASE", server.base)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    reply, verdict = completion(ANSWER) | {"found": ["One.", "Two."]}, '{"result": "yes", "rationale": "Because."}'
    server.behave = lambda call: verdict if call.model else reply

    def configure(scorer, **budget):
        target = {"context_path": "found", "price": {"input": 0, "output": 0}}
        workspace = configured(prompts(billing=6), target, scores={"good": scorer}, **budget)
        workspace.write("own.py", OWN_SCORER)
        return workspace

    return configure


RELEVANCE = {"mlflow": "RetrievalRelevance", "params": {"model": "openai:/gpt-4o-mini"}}


@pytest.mark.slow
@pytest.mark.parametrize("scorer", [RELEVANCE, {"mlflow": "own:asks"}], ids=["MLflow's", "a team's"])
def test_each_call_of_an_mlflow_scorer_counts_and_the_same_command_goes_on(scored, server, scorer):
    workspace = scored(scorer, max_calls=10)
    assert (workspace.tracker("run").code, len(server.calls)) == (3, 10)
    done = workspace.tracker("run", "--resume", "--json")
    assert (done.json["metrics"]["score.good"], len(server.calls)) == (1, 6 + 6 * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scorer", "said", "calls"),
    [(RELEVANCE, "Stopped at max_cost", 6 + 4), ({"mlflow": "own:asks"}, "own:asks is unknown. Use max_calls", 6 + 2)],
)
def test_an_mlflow_scorers_cost_counts_or_is_told_to_be_unknown(scored, server, scorer, said, calls):
    stopped = scored(scorer, max_cost=0.000_017).tracker("run")  # A call to gpt-4o-mini costs $0.000,004,5 here.
    assert (stopped.code, said in stopped.err, len(server.calls)) == (3, True, calls)


@pytest.mark.slow
def test_an_mlflow_scorer_keeps_to_the_budget_of_an_import(scored, server):
    workspace = scored({"mlflow": "own:asks"}, max_calls=4)
    file = workspace.write_csv("results.csv", [row | {"response": ANSWER} for row in prompts(billing=3)])
    goes = [(workspace.tracker("import", file, "--name=v1").code, len(server.calls)) for _ in range(2)]
    assert goes == [(3, 4), (0, 6)]
