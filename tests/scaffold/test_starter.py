"""The starter works on today's models, and a model that retires is warned of."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml
from model_server import ANSWER, completion, failure
from support import prompts

from tracker.scaffold.starter import DEFAULT_MODEL


@pytest.fixture
def listed():
    from tracker.models.transports.litellm_calls import litellm

    return litellm.model_cost


def test_the_starters_model_is_listed_with_no_end_date(listed):
    entry = listed[DEFAULT_MODEL.removeprefix("openai/")]
    assert entry["mode"] == "chat"
    assert "deprecation_date" not in entry


def test_the_starter_gets_answers_from_a_model_that_reasons(workspace, server):
    def reasoning_model(call):
        if "temperature" in call.body:
            return failure(400, "Unsupported value: temperature.", "unsupported_value")
        room = call.body.get("max_completion_tokens") or call.body.get("max_tokens") or 128_000
        return ANSWER if room > 2000 else completion("", finish="length")

    server.behave = reasoning_model
    assert workspace.tracker("init").code == 0
    config = yaml.safe_load((workspace.path / "tracker.yaml").read_text())
    assert config["target"]["model"] == DEFAULT_MODEL
    assert config["judge"] == {"model": DEFAULT_MODEL}
    workspace.configure(target=config["target"] | {"api_base": server.base}, suites=config["suites"])
    ran = workspace.tracker("run", "--json")
    assert (ran.code, ran.json["metrics"]["unscored_rate"], len(server.calls)) == (0, 0, 10)


def test_a_missing_key_is_said_to_be_the_judges_before_any_call(workspace, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    workspace.tracker("init")
    ran = workspace.tracker("run", f"--set=target.url={server.url}")
    assert (ran.code, server.calls) == (2, [])
    assert f"The judge cannot be used: {DEFAULT_MODEL} needs an API key" in ran.err


@pytest.mark.parametrize(
    ("model", "key"),
    [
        ("gpt-4o-mini", "gpt-4o-mini"),
        ("openai/responses/gpt-4o-mini", "gpt-4o-mini"),
        ("azure/gpt-4o-mini", "azure/gpt-4o-mini"),
        ("bedrock/converse/anthropic.claude-opus-4-1-20250805-v1:0", "anthropic.claude-opus-4-1-20250805-v1:0"),
        ("hosted_vllm/gpt-4o-mini", None),
        ("openai/our-own", None),
    ],
)
def test_the_date_is_that_of_the_models_own_provider(listed, model, key):
    from tracker.models.transports.litellm_calls import retirement_date

    assert retirement_date(model, None) == (key and listed[key]["deprecation_date"])


@pytest.mark.parametrize(("days", "said"), [(-5, "was retired on"), (80, "retires on"), (100, None)])
def test_each_command_warns_once_of_each_model(workspace, server, listed, monkeypatch, caplog, days, said):
    day = datetime.now(UTC).date() + timedelta(days)
    for name in ("gpt-6-luna", "gpt-6-sol"):
        monkeypatch.setitem(listed[name], "deprecation_date", str(day))
    target, other = ({"model": f"openai/gpt-6-{name}", "api_base": server.base} for name in ("luna", "sol"))
    workspace.write_csv("cases.csv", prompts(billing=3))
    settings = {"judge": other, "attacker": target, "grading": {"refusal_judge": "always"}}
    workspace.configure(target=target, suites=["cases.csv"], **settings)
    server.behave = lambda call: ANSWER if "luna" in call.model else '{"reason": "It helps.", "label": "answered"}'
    commands = [["validate"], ["promote"], ["gate", "--set", "target.system_prompt=New"]]
    for command in commands if days == 80 else commands[:1]:
        caplog.clear()
        workspace.tracker(*command)
        warned = [message.partition(",")[0] for message in caplog.messages if "retire" in message]
        assert warned == [f"Warning: {block['model']} {said} {day}" for block in (target, other) if said]
