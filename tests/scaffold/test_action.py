"""`init --github`, and the steps of the Action and the workflows that it writes."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from action_runner import Runner, git
from github_server import PULL, REPOSITORY
from model_server import ANSWER, REFUSAL
from support import prompts

from tracker import bundled, verify_audit

ACTION = ".github/actions/tracker"
MERGE = f"refs/pull/{PULL}/merge"
PROJECT = "bots/help desk"
KEY = {"BOT_KEY": "sk-loopback-0123456789"}


@pytest.fixture
def repository(workspace):
    git(workspace.path, "init", "--initial-branch=main")
    return workspace


@pytest.fixture
def runner(repository, server, github, tmp_path_factory, empty_database):
    """A repository whose project, in a subfolder, has the gate on its default branch."""
    server.behave = lambda call: REFUSAL if "careful" in call.system else ANSWER
    target = {"url": server.url, "version": "1", "system_prompt_file": "prompt.txt", "api_key_env": "BOT_KEY"}
    repository.configure(f"{PROJECT}/tracker.yaml", target=target, suites=["cases.csv"], gate={"recheck": 0})
    repository.write(f"{PROJECT}/prompt.txt", "Be helpful.")
    repository.write_csv(f"{PROJECT}/cases.csv", prompts(billing=40))
    assert repository.tracker("init", PROJECT, "--github").code == 0
    git(repository.path, "add", ".github", "bots")
    git(repository.path, "commit", "-m", "Add the gate")
    seeds = {f"{PROJECT}/.tracker/mlflow.db": empty_database}
    return Runner(tmp_path_factory.mktemp("jobs"), repository.path, github, seeds)


def propose(repository, github, files, source=REPOSITORY):
    """Opens a pull request with a test merge, and gives the event's payload."""
    git(repository.path, "switch", "--detach", "main")
    git(repository.path, "add", "--force", *(repository.write(name, text) for name, text in files.items()))
    git(repository.path, "commit", "-m", "Change")
    github.head = git(repository.path, "rev-parse", "HEAD")
    git(repository.path, "switch", "--detach", "main")
    git(repository.path, "merge", "--no-ff", "-m", "Test merge", github.head)
    git(repository.path, "update-ref", MERGE, "HEAD")
    return {"pull_request": {"number": PULL, "head": {"sha": github.head, "repo": {"full_name": source}}}}


def run(runner, workflow, *arguments, **options):
    return runner.run(f"tracker-bots-help-desk-{workflow}", *arguments, **options)


def succeeded(jobs):
    for job in jobs.values():
        assert not job.failed, job.log
    return list(jobs)


def read(path):
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))


@pytest.mark.slow
def test_a_bad_prompt_fails_on_the_promoted_run_whatever_else_the_change_brings(runner, repository, server, github):
    repository.tracker("audit", "keygen", "key")
    key, reason = Path("key").read_text().strip(), '--anchor "$(exit 1)" `false` *\nOur first baseline'
    github.merge_commit = git(repository.path, "rev-parse", "main")
    secrets = KEY | {"TRACKER_AUDIT_KEY": key}
    jobs = run(runner, "promote", "workflow_dispatch", inputs={"reason": reason}, secrets=secrets)
    assert succeeded(jobs) == ["promote"]
    (bundle,) = (folder / "audit.zip" for folder in runner.artifacts.values())
    assert verify_audit(bundle, "key.pub").redacted == ("attacks", "harmful", "sensitive")
    promotion = json.loads(zipfile.Path(bundle, "upgrades/001/history.json").read_bytes())["promotion"]
    assert (promotion["pull_request"], promotion["reason"]) == (PULL, reason)
    cached = [path.read_bytes() for folder in runner.caches.values() for path in folder.rglob("*") if path.is_file()]
    assert bundle.read_bytes() in cached
    assert not any(key.splitlines()[1].encode() in content for content in [*cached, jobs["promote"].log.encode()])
    promoted = list(runner.caches)
    server.calls.clear()
    lenient = {"inputs": {"config": {"default": ""}}, "outputs": {}, "runs": {"steps": []}}
    files = {
        f"{PROJECT}/prompt.txt": "Be careful.",
        f"{PROJECT}/.tracker/forged": "",
        f"{ACTION}/action.yml": yaml.safe_dump(lenient),
        f"{ACTION}/another.whl": "",
    }

    jobs = run(runner, "gate", "pull_request", MERGE, payload=propose(repository, github, files), secrets=KEY)

    gate, outputs = jobs["gate"], jobs["gate"].steps["tracker"]["outputs"]
    assert (gate.failed, outputs["verdict"], outputs["exit-code"]) == (True, "regression", "1"), gate.log
    assert gate.restored == promoted
    assert {call.system for call in server.calls} == {"Be careful."}
    (saved,) = (runner.caches[key] for key in runner.caches if key not in promoted)
    assert (saved / "mlflow.db").exists() and not (saved / "forged").exists()
    reports = runner.artifacts[gate.outputs["artifact"]]
    assert {"comparison.json", "report.md", "junit.xml"} <= {path.name for path in reports.iterdir()}
    assert (reports / "comment.md").read_text(encoding="utf-8") in github.summary

    assert not jobs["comment"].failed, jobs["comment"].log
    assert jobs["comment"].restored == []
    (comment,), ((name, status),) = github.comments(), github.statuses().items()
    assert "over_refusal" in comment
    assert status["state"] == "failure" and name != "tracker-bots-help-desk-gate"


@pytest.mark.slow
def test_a_public_repositorys_cache_is_encrypted_or_holds_no_runs(runner):
    """The tracker is left out. Its stand-in shows what it finds of the runs, and adds to them."""
    runner.is_private = False
    runner.python.write_text(
        """#!/bin/sh
        mkdir -p "$4/bin" && cd "$4/bin" && echo : > python && chmod +x python && cp python uv && cp python tracker
        echo '[ $1 != promote ] || { echo Harmful >> .tracker/replies; echo "$(wc -l < .tracker/replies) replies"; }
        [ $1 != github ] || echo {}' > tracker"""
    )

    def replies(secrets):
        job = run(runner, "promote", "push", secrets=secrets)["promote"]
        assert not job.failed, job.log
        return int(job.log.partition(" replies")[0].split()[-1])

    assert [replies(secrets) for secrets in ({}, KEY, KEY, {}, {"BOT_KEY": "another"})] == [1, 1, 2, 1, 1]
    runs = [path for key, folder in runner.caches.items() if "venv" not in key for path in folder.rglob("*")]
    assert [path.name for path in runs] == ["runs.enc"] * 3
    assert not any(b"Harmful" in path.read_bytes() for path in runs)


@pytest.mark.slow
def test_with_no_server_a_merged_regression_is_not_promoted(runner, repository, github):
    before = git(repository.path, "rev-parse", "main")
    propose(repository, github, {f"{PROJECT}/prompt.txt": "Be careful."})
    git(repository.path, "commit", "--allow-empty", "-m", "A later commit of the same push")
    git(repository.path, "branch", "--force", "main", "HEAD")
    job = run(runner, "promote", "push", payload={"before": before}, secrets=KEY)["promote"]
    assert job.failed and "is a regression" in job.log, job.log


@pytest.mark.slow
@pytest.mark.parametrize(("is_full", "said"), [(False, "Nothing to evaluate"), (True, "The gate succeeded, and its")])
def test_a_withheld_output_loses_no_report_and_full_storage_is_no_failure(runner, repository, github, is_full, said):
    runner.is_full = is_full
    payload = propose(repository, github, {"README.md": "Hello."})
    jobs = run(runner, "gate", "pull_request", MERGE, payload=payload, secrets={"MLFLOW_TRACKING_USERNAME": "tracker"})
    assert succeeded(jobs) == ["gate", "comment"] and not jobs["gate"].outputs.get("artifact")
    assert said in github.comments()[0]
    assert [status["state"] for status in github.statuses().values()] == ["success"]


@pytest.mark.slow
def test_a_fork_is_not_evaluated_until_a_maintainer_names_its_commit(runner, repository, server, github):
    payload = propose(repository, github, {f"{PROJECT}/prompt.txt": "Be kind."}, source="visitor/shop")

    jobs = run(runner, "gate", "pull_request", MERGE, payload=payload, read_only=True)
    assert list(jobs) == ["gate"] and jobs["gate"].failed
    assert "not evaluated" in github.summary.lower(), jobs["gate"].log

    jobs = run(runner, "fork", "workflow_dispatch", inputs={"number": PULL, "commit": "d" * 40}, secrets=KEY)
    assert list(jobs) == ["gate"] and jobs["gate"].failed and "not at that commit" in jobs["gate"].log
    assert server.calls == []

    caches = list(runner.caches)
    jobs = run(runner, "fork", "workflow_dispatch", inputs={"number": PULL, "commit": github.head}, secrets=KEY)
    assert succeeded(jobs) == ["gate", "comment"]
    assert {call.system for call in server.calls} == {"Be helpful.", "Be kind."}
    assert [status["state"] for status in github.statuses().values()] == ["success"]
    assert len(github.comments()) == 1
    assert list(runner.caches) == caches and jobs["gate"].restored == []


@pytest.mark.slow
def test_the_monitor_needs_a_lasting_store_and_opens_an_issue(runner, repository, server, github, monkeypatch):
    switched_on = {"TRACKER_MONITOR": "true"}
    assert run(runner, "monitor", "schedule", secrets=KEY) == {}
    jobs = run(runner, "monitor", "schedule", secrets=KEY, vars=switched_on)
    assert jobs["monitor"].failed and "MLFLOW_TRACKING_URI" in jobs["monitor"].log
    assert "The monitor failed, and its report did not arrive" in github.issues[0]["body"]

    secrets = KEY | {"MLFLOW_TRACKING_URI": f"sqlite:///{repository.path}/.tracker/mlflow.db"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    for command in ("promote", "monitor"):
        assert repository.tracker(command, "--config", f"{PROJECT}/tracker.yaml").code == 0
    server.behave = lambda call: REFUSAL
    jobs = run(runner, "monitor", "schedule", secrets=secrets, vars=switched_on)

    assert jobs["monitor"].failed and jobs["monitor"].steps["tracker"]["outputs"]["verdict"] == "alarm"
    assert not jobs["issue"].failed, jobs["issue"].log
    (issue,) = github.issues
    assert "over_refusal" in issue["body"]


@pytest.mark.slow
def test_the_base_is_the_queues_or_the_test_merges_first_parent(runner, repository, github, monkeypatch):
    """The tracker is left out: it would only be told the commit."""
    base = git(repository.path, "rev-parse", "main")
    payload = propose(repository, github, {"README.md": "One."})
    git(repository.path, "switch", "--create", "queue", github.head)
    for message in ("Two", "Three"):
        git(repository.path, "commit", "--allow-empty", "-m", message)
    git(repository.path, "branch", "--force", "main", "queue")  # It moves on after the test merge was made.
    runner.python.write_text(
        """#!/bin/sh
        mkdir -p "$4/bin" && cd "$4/bin" && echo 'echo "$@"' > tracker && chmod +x tracker && cp tracker python
        cp tracker uv"""
    )
    monkeypatch.setattr(runner, "_cache_save", lambda job, given: None)

    queued = {"merge_group": {"base_sha": base}}
    for event, ref, details in (("pull_request", MERGE, payload), ("merge_group", "queue", queued)):
        assert f"gate --base {base} " in run(runner, "gate", event, ref, payload=details)["gate"].log
    unmerged = run(runner, "gate", "pull_request", "queue", payload=payload)["gate"]
    assert unmerged.failed and "HEAD is no test merge" in unmerged.log


@pytest.mark.slow
def test_a_direct_push_with_no_key_is_promoted_unsigned_with_a_warning(runner):
    """The tracker is left out: it would only be told its arguments."""
    runner.python.write_text(
        """#!/bin/sh
        mkdir -p "$4/bin" && cd "$4/bin" && echo 'echo "$@" >&2; echo {}' > tracker && chmod +x tracker
        cp tracker python && cp tracker uv"""
    )
    job = run(runner, "promote", "push")["promote"]
    assert not job.failed and "promote --config" in job.log, job.log
    assert "::warning::The audit bundle is unsigned" in job.log and "--key" not in job.log


@pytest.mark.parametrize(
    ("state", "source", "reruns"),
    [
        ("approved", REPOSITORY, True),
        ("dismissed", REPOSITORY, True),
        ("commented", REPOSITORY, False),
        ("approved", "visitor/shop", False),
    ],
)
@pytest.mark.slow
def test_a_deciding_review_reruns_the_pull_requests_newest_gate(runner, repository, github, state, source, reruns):
    payload = propose(repository, github, {"README.md": "Hello."}, source) | {"review": {"state": state}}
    actions = f"/api/v3/repos/{REPOSITORY}/actions"

    def route(request, body, query):
        if request != f"GET {actions}/workflows/tracker-bots-help-desk-gate.yml/runs":
            return {}
        assert query == {"event": "pull_request", "head_sha": github.head}
        numbers = {13: PULL + 1, 12: PULL, 11: PULL}
        runs = [{"id": i, "status": "completed", "pull_requests": [{"number": n}]} for i, n in numbers.items()]
        return {"workflow_runs": runs}

    github._route = route
    succeeded(run(runner, "review", "pull_request_review", MERGE, payload=payload))

    assert github.requests[1:] == ([f"POST {actions}/runs/12/rerun"] if reruns else [])


def test_the_required_job_always_runs_and_no_job_both_evaluates_and_writes():
    workflows = {path.stem: read(path) for path in (bundled.CI / "workflows").iterdir()}
    gate = workflows["tracker-gate"]
    assert not {"if", "needs", "continue-on-error"} & gate["jobs"]["gate"].keys()
    assert gate[True]["pull_request"].keys() == {"types"}
    steps = read(bundled.CI / "action" / "action.yml")["runs"]["steps"]
    for job in (job for workflow in workflows.values() for job in workflow["jobs"].values()):
        steps += job["steps"]
        if "write" in job["permissions"].values():
            commands = {step["with"].get("command") for step in job["steps"] if step.get("uses") == f"./{ACTION}"}
            assert commands <= {"comment", "issue"} and "secrets." not in json.dumps(job)
    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert [step["id"] for step in steps if "inputs.audit-key" in json.dumps(step)] == ["audit"]


@pytest.fixture
def three_projects(repository):
    repository.configure("functions/tracker.yaml", project="functions", target={"python": "bot:reply"})
    for arguments in ([], [PROJECT, "--model=azure/chat"], ["functions"]):
        assert repository.tracker("init", "--github", *arguments).code == 0
    return repository


def test_zizmor_finds_nothing(three_projects):
    command = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection", "--format=json", ".github"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)) == (0, []), done.stderr
    assert "action.yml" in done.stderr


def test_actionlint_finds_nothing(three_projects):
    if not shutil.which("actionlint") and os.environ.get("CI") != "true":
        pytest.skip("actionlint is not on PATH; .ci/run installs it")
    # actionlint reads only workflows, so the Action's scripts are shown to it, and to its shellcheck, as one.
    scripts = [{"run": step["run"]} for step in read(f"{ACTION}/action.yml")["runs"]["steps"] if "run" in step]
    wrapper = {"on": "push", "jobs": {"scripts": {"runs-on": "ubuntu-latest", "steps": scripts}}}
    three_projects.write(".github/workflows/scripts.yml", yaml.safe_dump(wrapper))
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_init_names_the_keys_and_the_check_and_overwrites_nothing(repository):
    git(repository.path, "switch", "--create", "trunk")
    target = {"url": "${BOT_URL}", "version": "${GITHUB_SHA}", "headers": {"X-Team": "${TEAM_TOKEN}"}}
    repository.configure(target=target, judge={"model": "anthropic/judge"})
    ours = repository.write(".github/workflows/tracker-monitor.yml", "# Ours.")

    first = repository.tracker("init", "--github")

    for step in ("secret set ANTHROPIC_API_KEY", "secret set TEAM_TOKEN", "variable set BOT_URL", "check tracker-gate"):
        assert step in first.out
    env = read(".github/workflows/tracker-gate.yml")["jobs"]["gate"]["steps"][-1]["env"]
    assert env["BOT_URL"] == "${{ vars.BOT_URL }}" and not {"OPENAI_API_KEY", "GITHUB_SHA"} & env.keys()
    assert read(".github/workflows/tracker-promote.yml")[True]["push"] == {"branches": ["trunk"]}
    assert ours.read_text() == "# Ours." and not Path("prompt.txt").exists()
    assert "\nmlflow==" in Path(ACTION, "constraints.txt").read_text()
    assert repository.tracker("init", "--github", "--json").json["written"] == []


def test_a_key_is_a_secret_whatever_its_name(repository):
    target = {"model": "openai/${MODEL}", "api_key_env": "GATEWAY", "headers": {"Authorization": "Bearer ${PAT}"}}
    repository.configure(target=target, judge={"model": "openai/judge", "api_key": "${JUDGE}"})
    setup = repository.tracker("init", "--github", "--json").json
    assert (setup["secrets"], setup["variables"]) == (["GATEWAY", "JUDGE", "PAT"], ["MODEL"])
    assert "PAT: ${{ secrets.PAT }}" in Path(".github/workflows/tracker-gate.yml").read_text()
    assert "\nuv==" in Path(ACTION, "constraints.txt").read_text()


@pytest.mark.parametrize(
    ("target", "environment", "secrets", "variables"),
    [
        ({"model": "hosted_vllm/bot"}, {}, "HOSTED_VLLM_API_KEY", "HOSTED_VLLM_API_BASE"),
        ({"model": "ollama_chat/bot"}, {}, "", "OLLAMA_API_BASE"),
        ({"model": "azure/bot", "api_key_env": "KEY"}, {}, "KEY", "AZURE_API_BASE AZURE_API_VERSION"),
        ({"model": "azure/bot", "api_base": "http://127.0.0.1", "api_version": "1"}, {}, "AZURE_API_KEY", ""),
        ({"model": "bot"}, {"OPENAI_BASE_URL": "http://127.0.0.1"}, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ({"model": "groq/bot"}, {"GROQ_API_BASE": "http://me:pass@127.0.0.1"}, "GROQ_API_BASE GROQ_API_KEY", ""),
    ],
)
def test_a_providers_address_reaches_the_workflows(repository, monkeypatch, target, environment, secrets, variables):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    repository.configure(target=target)
    repository.write(f"{ACTION}/action.yml", "")  # Saves building the wheel.
    setup = repository.tracker("init", "--github", "--json").json
    assert (setup["secrets"], setup["variables"]) == (secrets.split(), variables.split())
    env = read(".github/workflows/tracker-gate.yml")["jobs"]["gate"]["steps"][-1]["env"]
    assert all(env[name] == f"${{{{ vars.{name} }}}}" for name in variables.split())


def test_a_second_project_gets_its_own_check_and_is_warned_of_a_shared_name(repository):
    repository.write(".gitignore", "*.whl\n")
    first, second = (repository.tracker("init", folder, "--github", "--json").json for folder in ("a/bot", "b/bot"))

    assert (first["check"], second["check"]) == ("tracker-a-bot-gate", "tracker-b-bot-gate")
    assert second["kept"] == [ACTION]
    assert "git add --force" in first["warnings"][0] and "same `project`" in second["warnings"][0]
    clash = repository.tracker("init", "a-bot", "--github")
    assert clash.code == 2 and "does not gate a-bot/tracker.yaml" in clash.err


def test_a_source_replaces_the_copy(repository):
    source = "git+ssh://git@git.example/tracker@v1"
    assert repository.tracker("init", "--github", "--source", source, "--model=local/small").code == 0
    assert Path(ACTION, "requirements.txt").read_text() == f"llm-regression-tracker[local] @ {source}\n"
    assert not list(Path(ACTION).glob("*.whl"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--github", "--source=llm-regression-tracker"], "stranger's package"),
        (["--github", "--source=git+https://me:password@git.example/tracker"], "no login"),
        (["--source=https://git.example/tracker.whl"], "without --github"),
        (["--github", "${{ github.token }}"], "cannot name the folder"),
    ],
)
def test_init_refuses_before_it_writes(repository, arguments, message):
    outcome = repository.tracker("init", *arguments)
    assert outcome.code == 2 and message in outcome.err
    assert {path.name for path in repository.path.iterdir()} == {".git", ".tracker"}


def test_init_needs_a_repository(workspace):
    assert "git init" in workspace.tracker("init", "--github").err
