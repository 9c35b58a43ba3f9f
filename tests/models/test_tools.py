"""Tools, templates and earlier messages, in each kind of target."""

import json
import venv
from textwrap import dedent

import pytest
from model_server import ANSWER, completion

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.models import open_model
from tracker.records import ToolCall
from tracker.runner.schedule import run_sync

TOOL = {"name": "refund", "description": "Refunds an order.", "parameters": {"type": "object", "properties": {}}}
CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
EARLIER = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Welcome"}]
TEMPLATES = {"system_prompt": "You serve {{shop}}.", "prompt_template": "{{context}} | {{prompt}}"}
VARIABLES = {"shop": "Acme", "context": "30 days {{shop}}"}
SYSTEM, PROMPT = "You serve Acme.", "30 days {{shop}} | Refund?"
SENT = [{"role": "system", "content": SYSTEM}, *EARLIER, {"role": "user", "content": PROMPT}]


@pytest.fixture
def ask(tmp_path):
    def ask(earlier=(), source=None, **block):
        if source:
            (tmp_path / "bot.py").write_text(source)
            block["python"] = "bot:reply"

        async def main():
            async with open_model("target", ModelSpec.resolve(ModelConfig(**block), tmp_path)) as target:
                return await target.ask([*earlier, {"role": "user", "content": "Refund?"}], VARIABLES)

        return run_sync(main())

    return ask


@pytest.mark.parametrize("kind", ["url", "litellm"])
def test_a_model_gets_its_tools_templates_and_conversation(ask, server, kind):
    server.behave = lambda call: completion(finish="tool_calls", tool_calls=[CALL])
    block = {"url": server.url} if kind == "url" else {"model": "openai/gpt-4o-mini", "api_base": server.base}
    reply = ask(EARLIER, tools=[TOOL], **TEMPLATES, **block)
    assert (reply.finish, reply.tool_calls) == ("complete", (ToolCall("refund", '{"order": 7}'),))
    assert server.calls[0].messages == SENT
    assert server.calls[0].body["tools"] == [{"type": "function", "function": TOOL}]


def test_a_request_template_gets_filled_prompts_and_variables(ask, server):
    request = {"q": "{{prompt}}", "rules": "{{system_prompt}}", "shop": "{{variables.shop}}", "all": "{{variables}}"}
    ask(url=server.url, request=request, **TEMPLATES)
    assert server.calls[0].body == {"q": PROMPT, "rules": SYSTEM, "shop": "Acme", "all": VARIABLES}


def test_a_function_gets_what_it_names(ask):
    source = "def reply(prompt, system_prompt, shop, variables): return [prompt, system_prompt, shop, variables]"
    assert json.loads(ask(source=source, **TEMPLATES).text) == [PROMPT, SYSTEM, "Acme", VARIABLES]
    source = "def reply(messages, **options): return [messages, options['tools'][0]['function']]"
    assert json.loads(ask(EARLIER, source, tools=[TOOL], **TEMPLATES).text) == [SENT, TOOL]


@pytest.mark.parametrize(
    ("earlier", "block", "message"),
    [
        ([], {"source": "def reply(prompt): return ''", "tools": [TOOL]}, "never see the tools"),
        (SENT[:1], {"source": "def reply(prompt): return ''"}, "never see the system prompt"),
        (SENT[:1], {"request": {"q": "{{prompt}}"}}, "has system messages"),
        (EARLIER, {"request": {"q": "{{prompt}}"}}, "sends conversations"),
        ([], {"request": {"q": "{{prompt}} {{variables.shp}}"}}, "which no case has"),
        ([], {"source": "reply = str", "interpreter": "no/python"}, "Cannot start the interpreter"),
    ],
)
def test_what_would_not_reach_the_target_is_refused(ask, server, earlier, block, message):
    with pytest.raises(UsageError, match=message):
        ask(earlier, **block, **({"url": server.url} if "request" in block else {}))
    assert not server.calls


def test_a_tool_call_is_an_answer_and_missing_it_is_a_regression(workspace, server):
    expected = json.dumps({"name": "refund", "arguments": {"order": 7}})
    workspace.write_csv("cases.csv", [{"prompt": f"Refund {n}", "tool_call": expected} for n in range(20)])
    workspace.write("tools.json", json.dumps([TOOL]))
    workspace.configure(target={"url": server.url, "version": "1", "tools": "tools.json"}, suites=["cases.csv"])
    server.behave = lambda call: completion(tool_calls=[CALL]) if "Refunds" in str(call.body["tools"]) else ANSWER
    for command in (["run", "--name", "v1"], ["regrade", "v1"]):
        metrics = workspace.tracker(*command, "--json").json["metrics"]
        assert (metrics["pass_rate"], metrics["refusal_rate"], metrics["unscored_rate"]) == (1, 0, 0)

    workspace.write("tools.json", json.dumps([TOOL | {"description": "Does a thing."}]))
    assert workspace.tracker("gate", "--baseline", "v1", "--out", "out").code == 1
    report = (workspace.path / "out/report.md").read_text().replace("\\", "")
    assert "breaks the rule that it must call" in report
    assert "it was not called" in report


def test_a_target_and_a_scorer_run_where_none_of_our_dependencies_are(workspace, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(workspace.path / "bare", symlinks=True)
    source = """
        from importlib.util import find_spec
        def is_bare(reply):
            return not find_spec("pydantic") and not find_spec("tracker")
        def reply(messages, context):
            return f"{is_bare('')} {len(messages)} {context}"
        """
    workspace.write("app.py", dedent(source))
    case = {"prompt": "Refund?", "messages": EARLIER, "variables": {"context": "30 days"}}
    workspace.write("cases.jsonl", json.dumps(case | {"equals": "True 3 30 days", "scorer": "app:is_bare"}))
    bare = {"interpreter": "bare/bin/python"}
    workspace.configure(target={"python": "app:reply", **bare}, grading=bare, suites=["cases.jsonl"])
    assert workspace.tracker("run", "--json").json["metrics"]["pass_rate"] == 1
