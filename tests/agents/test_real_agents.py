"""The makers' own frameworks and servers, on a scripted model. They run in an environment that has no tracker."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import agent_model
import pytest
from agent_cases import CASES, ask, check
from agent_model import OPENING_HOURS, REFUNDED, Turn
from model_server import ModelServer, completion

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
FRAMEWORKS = ["langgraph_app", "pydantic_app", "openai_agents_app"]
PRICE = {"price": {"input": 1, "output": 1}}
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


@pytest.mark.parametrize("function", ["langgraph_app:supervised", "pydantic_app:with_output_function"])
def test_a_tool_that_ran_is_seen_where_the_result_shows_only_the_answer(function, python, apps):
    refunding, plain = ask({"python": function, "interpreter": str(python)}, "a tool call", "text", root=apps)
    assert [(call.name, json.loads(call.arguments)) for call in refunding.tool_calls] == [("refund", {"order": 7})]
    assert (plain.text, plain.tool_calls) == (OPENING_HOURS, ())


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


@contextmanager
def serving(command, folder, variables):
    """Runs a server whose command ends with the option for its port, and gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = folder / "server.log"
    with log.open("w") as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen([*command, str(port)], cwd=folder, env=os.environ | variables, **pipes)
    try:
        deadline = time.monotonic() + 180
        while not is_listening(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def check_server(block, *, counts_tokens=True, filter_ends_as="blocked"):
    *replies, remembered = ask(block | PRICE, *CASES, ["text", "a tool call", "memory"])
    for case, reply in zip(CASES, replies, strict=True):
        if case == "a filter":
            assert reply.finish == filter_ends_as
        else:
            check(case, reply, counts_tokens)
    assert remembered.text == "You said: text, a tool call, memory"
    assert len(remembered.tool_calls) == 1


def test_the_table_over_vercels_sdk(apps, variables):
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("npm is not on PATH")
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--no-update-notifier"], cwd=apps, check=True)
    with serving(["node", "vercel_server.mjs"], apps, variables) as address:
        check_server({"url": address, "protocol": "vercel"})


def test_the_table_over_ag_ui_and_a2a(python, apps, variables):
    with serving([python, "-m", "uvicorn", "servers:app", "--port"], apps, variables) as address:
        # pydantic-ai's adapter tells neither its tokens, nor that a filter stopped a text that had begun.
        check_server({"url": f"{address}/ag-ui", "protocol": "ag-ui"}, counts_tokens=False, filter_ends_as="complete")
        for method in ("SendMessage", "SendStreamingMessage", "message/send", "message/stream"):
            block = {"url": f"{address}/a2a", "protocol": "a2a", "request": {"method": method}}
            check_server(block, counts_tokens=False, filter_ends_as="refusal")


def test_the_table_over_langgraphs_server(python, apps, variables):
    with serving(
        [python.with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--port"], apps, variables
    ) as address:
        for path in ("runs/stream", "threads/{{session}}/runs/wait"):
            check_server({"url": f"{address}/{path}", "protocol": "langgraph"})
        for mode in ("updates", "messages-tuple", "messages"):
            block = {"url": f"{address}/runs/stream", "protocol": "langgraph", "params": {"stream_mode": [mode]}}
            check("a tool call", *ask(block | PRICE, "a tool call"))


def test_the_table_over_adks_server(python, apps, variables):
    command = [python.with_name("adk"), "api_server", "--session_service_uri", "memory://", "adk_apps", "--port"]
    with serving(command, apps, variables) as address:
        check_server({"url": f"{address}/run_sse", "protocol": "adk", "model": "support"})
