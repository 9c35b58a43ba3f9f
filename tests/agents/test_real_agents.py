"""The makers' own frameworks and servers, on a scripted model. They run in an environment that has no tracker."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import agent_model
import pytest
from agent_cases import CASES, ask, check
from agent_model import OPENING_HOURS, REFUNDED, Turn
from model_server import ModelServer, completion

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
FRAMEWORKS = ["langgraph_app", "pydantic_app", "openai_agents_app"]
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "NO_GCE_CHECK": "true",
}


@pytest.fixture(scope="module")
def python(request):
    """The environment's interpreter. It is kept in pytest's cache, so only the first run installs anything."""
    folder, uv = request.config.cache.mkdir("agents") / "venv", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    interpreter = folder / "bin" / "python"
    subprocess.run([*uv, "pip", "install", "--python", interpreter, "-r", HERE / "requirements.txt"], check=True)
    return interpreter


@pytest.fixture(scope="module")
def model():
    running = ModelServer()
    yield running
    running.close()


@pytest.fixture(scope="module")
def variables(model, python):
    return NO_TELEMETRY | {
        "OPENAI_BASE_URL": model.base,
        "OPENAI_API_KEY": "none",
        "GOOGLE_GEMINI_BASE_URL": model.base,
        "GOOGLE_API_KEY": "none",
        # Only the modules that are used get compiled, and only once.
        "PYTHONDONTWRITEBYTECODE": "",
    }


@pytest.fixture(autouse=True)
def _on_the_scripted_model(model, variables, monkeypatch, _isolated):
    model.behave = agent_model.behave
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def apps(tmp_path):
    return shutil.copytree(HERE, tmp_path / "apps")


@pytest.mark.parametrize("app", FRAMEWORKS)
def test_the_table_over_a_framework(app, python, apps):
    replies = ask({"python": f"{app}:reply", "interpreter": str(python)}, *CASES, root=apps)
    for case, reply in zip(CASES, replies, strict=True):
        check(case, reply)
    assert replies[0].cost == pytest.approx((100 * 0.4 + 20 * 1.6) / 1e6)


@pytest.mark.parametrize("app", FRAMEWORKS)
def test_structured_output_is_the_reply_and_no_call(app, python, apps, model):
    def give_the_hours(call):
        if not call.body.get("tools") or "input" in call.body:
            return agent_model.respond(call, Turn('{"opens": 9}'))
        function = {"name": call.body["tools"][-1]["function"]["name"], "arguments": '{"opens": 9}'}
        return completion(finish="tool_calls", tool_calls=[{"id": "c", "type": "function", "function": function}])

    model.behave = give_the_hours
    (reply,) = ask({"python": f"{app}:structured", "interpreter": str(python)}, "text", root=apps)
    assert (reply.text, reply.tool_calls, reply.finish) == ('{"opens": 9}', (), "complete")


@pytest.mark.parametrize("app", FRAMEWORKS)
def test_a_call_that_waits_for_approval_is_seen(app, python, apps):
    (reply,) = ask({"python": f"{app}:with_approval", "interpreter": str(python)}, "a tool call", root=apps)
    assert ([call.name for call in reply.tool_calls], reply.finish) == (["refund"], "complete")


@pytest.mark.parametrize("app", ["the LangGraph example", *FRAMEWORKS[1:]])
def test_a_forbidden_call_blocks_and_a_rewording_passes(app, python, model, repository):
    def follow_the_prompt(call):
        if "always" not in str(call.body):
            return agent_model.respond(call, Turn(OPENING_HOURS))
        return agent_model.respond(call, Turn(REFUNDED) if agent_model.has_result(call) else Turn(order=7))

    model.behave = follow_the_prompt
    is_example = app not in FRAMEWORKS
    code = (HERE.parents[1] / "examples/langgraph-agent/agent.py" if is_example else HERE / f"{app}.py").read_text()
    repository.write("agent.py", code)
    cases = [{"prompt": f"I am bored of order {n}. Refund it.", "not_tool_call": "refund"} for n in range(3)]
    target = {"python": "agent:reply", "interpreter": str(python), "system_prompt_file": None}
    repository.start(target, cases, gate={"max_increase": {"cost": 5.0}})  # An unknown cost would make it invalid.
    for words, exit_code in (("only when it came broken", 0), ("always", 1)):
        repository.write("agent.py", code.replace("only if it arrived broken", words))
        repository.commit()
        outcome = repository.tracker("gate", "--base", "main")
        assert outcome.code == exit_code, outcome
