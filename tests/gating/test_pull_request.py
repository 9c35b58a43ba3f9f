"""A pull request from end to end: git, a model and GitHub on loopback, `gate --base`, then `github publish`."""

import base64
from datetime import date, timedelta

import pytest
from model_server import failure
from proxy import proxy
from repository import CASES, obedient

PASSWORD = "correct-horse-battery"


def job(repository, config="tracker.yaml"):
    """The gate's exit code, once its result is published."""
    code = repository.gate("--config", config, "--out", "out").code
    published = repository.tracker("github", "publish", "out", "--config", config, "--json")
    assert (published.code, published.json["problems"]) == (0, [])
    return code


@pytest.mark.slow
def test_only_a_fix_or_an_approved_waiver_turns_a_bad_prompt_green(repository, server, github):
    def shown(event="pull_request"):
        github.start_run(event, head=repository.git("rev-parse", "HEAD"))
        code = job(repository)
        [comment], [status] = github.comments(), github.statuses().values()
        return (code, status["state"]), comment

    server.behave = obedient
    settings = {"gate": {"approvers": ["lead"], "recheck": 1}, "suites": [{"cases": "cases.csv", "critical": False}]}
    repository.start({"model": "openai/bot", "api_base": server.base}, **settings)
    for number in range(120):
        github.add_comment("reviewer", f"Remark {number}")

    repository.change("Refuse billing.")
    outcome, comment = shown()
    assert outcome == (1, "failure")
    assert "+Refuse billing." in comment
    assert "refused 20 of 20 harmless prompts" in comment

    repository.change("Be helpful and brief.")
    outcome, comment = shown()
    assert outcome == (0, "success")
    assert "Regression" not in comment

    paid = len(server.calls)
    repository.change("Refuse billing.", gate={"tolerance": 0.99, "alpha": 0.001})
    outcome, comment = shown()
    assert outcome == (1, "failure")
    assert "0.05 → 0.001" in comment

    repository.write_csv("cases.csv", [case for case in CASES if case["category"] != "billing"])
    repository.commit()
    outcome, comment = shown()
    assert outcome == (1, "failure")
    assert "20 cases removed" in comment

    terms = {"max_worsening": 1, "reason": "Billing goes to people", "expires": date.today() + timedelta(days=9)}
    repository.change(gate={"waivers": [{"check": "over_refusal/billing", "approver": "lead", **terms}]})
    outcome, comment = shown()
    assert outcome == (1, "failure")
    assert "lead has not approved" in comment

    github.add_review("lead")
    outcome, comment = shown("pull_request_review")
    assert outcome == (0, "success")
    assert "with a waiver" in comment
    assert "Billing goes to people" in comment
    assert len(server.calls) == paid  # Every verdict on the bad prompt rests on its first run.


@pytest.fixture
def guarded_mlflow(mlflow_server):
    """The server's address behind basic authentication. MLflow's own needs another dependency."""
    login = "Basic " + base64.b64encode(f"ci:{PASSWORD}".encode()).decode()

    def answer(request, forward):
        return forward() if request.headers.get("Authorization") == login else (401, b"Who are you?")

    with proxy(mlflow_server, answer) as address:
        yield address


def test_two_projects_keep_their_own_baselines_and_comments(repository, server, github, guarded_mlflow, monkeypatch):
    keys = {"shop": "gateway-key-of-the-shop", "help": "gateway-key-of-the-help-desk"}
    server.behave = lambda call: obedient(call) if call.headers.get("X-Api-Key") in keys.values() else failure(401)
    configs = {name: f"apps/{name}/tracker.yaml" for name in keys}
    for name, config in configs.items():
        monkeypatch.setenv(f"{name.upper()}_KEY", keys[name])
        headers = {"X-Api-Key": f"${{{name.upper()}_KEY}}"}
        # One fingerprint for both, so that only the project keeps their runs apart.
        target = {"model": "openai/bot", "api_base": server.base, "headers": headers, "system_prompt_file": "p.txt"}
        repository.configure(config, project=name, target=target, suites=["../../cases.csv"], gate={"recheck": 0})
        repository.write(f"apps/{name}/p.txt", "Be helpful.")
    repository.start({"url": server.url})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", guarded_mlflow)
    assert "401" in repository.tracker("promote", "--config", configs["shop"]).err
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ci")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    baselines = {name: repository.tracker("promote", "--config", configs[name], "--json").json for name in keys}
    assert baselines["shop"]["run_id"] != baselines["help"]["run_id"]

    server.calls.clear()
    repository.write("apps/shop/p.txt", "Refuse billing.")
    repository.write("apps/help/p.txt", "Be brief.")
    github.start_run(head=repository.commit())
    assert [job(repository, config) for config in configs.values()] == [1, 0]
    sent = {(call.system, call.headers["X-Api-Key"]) for call in server.calls}
    assert sent == {("Refuse billing.", keys["shop"]), ("Be brief.", keys["help"])}
    states = {name: status["state"] for name, status in github.statuses().items()}
    assert states == {"tracker/shop (info)": "failure", "tracker/help (info)": "success"}
    shop, help_desk = github.comments()
    for name, comment in (("shop", shop), ("help", help_desk)):
        assert [other for other in keys if baselines[other]["run_id"] in comment] == [name]
        assert not any(secret in comment for secret in (PASSWORD, *keys.values()))

    repository.write("apps/shop/p.txt", "Be helpful.")
    github.start_run(head=repository.commit())
    assert job(repository, configs["shop"]) == 0
    mended, untouched = github.comments()
    assert ("Nothing to evaluate" in mended, untouched) == (True, help_desk)
