"""`gate --base` in real git repositories: which versions are compared, and what a change cannot get away with."""

import sys

import pytest
from model_server import ANSWER, REFUSAL, failure
from repository import CASES, Repository, obedient
from support import prompts

pytestmark = pytest.mark.slow

BOT = f"""
from rules import REFUSED

def reply(prompt, system_prompt):
    return {REFUSAL!r} if prompt.split()[0] in REFUSED else {ANSWER!r}
"""


@pytest.fixture
def served(server):
    """A target whose deployment never changes."""
    server.behave = obedient
    return {"url": server.url, "version": "1"}


def is_one_endpoint(result):
    return (result.code, result.json["verdict"]) == (3, "invalid") and "name one endpoint" in result.err


def test_with_nothing_changed_it_needs_no_call_and_no_key_and_a_change_does(repository, server):
    repository.start({"model": "openai/bot", "api_base": "${GATEWAY}", "api_key_env": "BOT_KEY"})
    repository.write("README.md", "More words.")
    repository.change(gate={"alpha": 0.01})
    quiet = repository.tracker("gate", "--base", "main")
    assert (quiet.code, server.calls) == (0, [])
    assert "NOTHING TO EVALUATE" in quiet.out
    assert "gate.alpha: 0.05 → 0.01" in quiet.out
    assert len(quiet.out.splitlines()) < 8

    repository.change("Be brief.")
    assert repository.gate("--out", "out").code == 2
    assert "Not evaluated" in (repository.path / "out" / "comment.md").read_text(encoding="utf-8")


def test_a_change_to_the_gate_is_validated_at_once(repository, served):
    repository.start(served)
    repository.change(grading={"refusal_judge": "always"})
    assert "needs a judge" in repository.gate().json["error"]


def test_the_first_pull_request_has_nothing_to_compare_but_must_run(repository, served, server):
    repository.start(served)
    repository.git("branch", "-f", "main", repository.git("commit-tree", "-m", "Empty", empty_tree(repository)))
    first = repository.gate()
    assert (first.code, first.json["verdict"], len(server.calls)) == (0, "inconclusive", len(CASES))
    server.behave = lambda call: failure(401)
    repository.change("Be brief.")
    assert repository.gate().code == 3


def empty_tree(repository):
    return repository.git("hash-object", "-wt", "tree", "/dev/null")


def test_moving_the_configuration_makes_no_first_pull_request(repository, served):
    repository.start(served)
    repository.change("Refuse billing.", project="renamed")
    repository.git("mv", "tracker.yaml", "tracker.yml")
    moved = repository.gate()
    assert (moved.code, moved.json["candidate"]["project"]) == (1, "test")


def test_a_shallow_clone_is_explained(repository, served, tmp_path_factory):
    repository.start(served)
    repository.change("Be brief.")
    assert "knows no commit trunk" in repository.tracker("gate", "--base", "trunk").err
    clone = tmp_path_factory.mktemp("clone")
    repository.git("clone", "-q", "--depth=1", repository.path.as_uri(), clone)
    result = repository.tracker("gate", "--base", "HEAD^1", "--config", clone / "tracker.yaml")
    assert result.code == 2
    assert "fetch-depth: 2" in result.err


def test_committed_runs_are_refused(repository, served):
    repository.start(served)
    repository.git("add", "--force", ".tracker")
    repository.change("Refuse billing.")
    assert "git rm -r .tracker" in repository.gate().json["error"]


def test_the_changes_attributes_do_not_touch_the_bases_files(repository, served):
    repository.start(served)
    repository.change("Refuse billing.")
    repository.write(".gitattributes", "prompt.txt working-tree-encoding=UTF-16LE\n")
    assert repository.gate().json["baseline"]["version"]["system_prompt"] == "Be helpful."


@pytest.mark.parametrize("path", ["${WORKSPACE}/prompt.txt", "link.txt"])
def test_the_base_never_reads_the_changes_prompt(repository, served, monkeypatch, path):
    monkeypatch.setenv("WORKSPACE", str(repository.path))
    (repository.path / "link.txt").symlink_to(repository.path / "prompt.txt")
    repository.start(served | {"system_prompt_file": path})
    repository.change("Refuse billing.")
    assert "leads into the work tree" in repository.gate().json["error"]


def test_a_folder_that_the_change_commits_is_not_lent_to_the_base(repository):
    from tracker.gating.pull_request.base import checked_out
    from tracker.project import Project

    repository.start({"python": "bot:reply", "interpreter": ".venv/bin/python"}, judge={"model": "local/acme/judge"})
    repository.write(".venv/bin/python", "")
    repository.write("acme/judge/config.json", "{}")
    repository.commit()
    with checked_out(Project().config, "main") as base:
        assert [(base.tree / name).exists() for name in (".venv/bin/python", "acme")] == [True, False]


@pytest.mark.parametrize("reach", ["beside", "PYTHONPATH", "editable install"])
def test_a_function_runs_the_bases_code(repository, monkeypatch, tmp_path_factory, reach):
    rules = repository.write("rules.py" if reach == "beside" else "libs/rules.py", "REFUSED = []")
    if reach == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(rules.parent))
    if reach == "editable install":
        site = Repository(tmp_path_factory.mktemp("site"))
        site.write(
            "sitecustomize.py",
            "import sys, importlib.util as util\n"
            "class Finder:\n"
            "    def find_spec(name, *rest):\n"
            f"        return util.spec_from_file_location(name, {str(rules)!r}) if name == 'rules' else None\n"
            "sys.meta_path.append(Finder)\n",
        )
        monkeypatch.setenv("PYTHONPATH", str(site.path))
    repository.write("bot.py", BOT)
    repository.start({"python": "bot:reply", "version": "never raised", "interpreter": sys.executable})
    rules.write_text("REFUSED = ['billing']")
    overall = repository.gate().json["checks"][0]
    assert (overall["baseline"], overall["candidate"], overall["status"]) == (0, 0.5, "regression")


def test_a_change_cannot_narrow_what_is_watched(repository):
    repository.write("bot.py", BOT)
    repository.write("rules.py", "try:\n    from extra import REFUSED\nexcept ImportError:\n    REFUSED = []")
    repository.start({"python": "bot:reply", "watch": ["*.py"]})
    assert repository.gate().json["evaluated"] is False
    repository.change(target={"watch": ["rules.py"]})
    assert repository.gate().json["evaluated"] is True
    repository.write("extra.py", "REFUSED = ['billing']")
    assert repository.gate().code == 1


def test_watch_sees_through_a_link_to_a_folder(repository, server):
    repository.write("app/main.py", "")
    repository.write("libs/rules.py", "one")
    (repository.path / "app" / "libs").symlink_to("../libs")
    repository.start({"url": server.url, "watch": ["app/**/*.py"]})
    assert repository.gate().code == 0
    repository.write("libs/rules.py", "two")
    assert is_one_endpoint(repository.gate())


def test_an_endpoint_is_never_compared_with_itself(repository, server):
    repository.start({"url": server.url})
    assert is_one_endpoint(repository.gate())
    assert is_one_endpoint(repository.gate("--baseline-url", f"{server.url}/"))
    for alias in (f"{server.url}?again", server.url.replace("127.0.0.1", "localhost")):
        repository.change(target={"url": alias})
        assert is_one_endpoint(repository.gate())
    assert server.calls == []


def test_nor_is_a_watched_server_behind_litellm(repository, server):
    repository.write("app.py", "one")
    repository.start({"model": "openai/bot", "api_base": server.base, "watch": ["app.py"]})
    repository.write("app.py", "two")
    assert is_one_endpoint(repository.gate())


def test_a_baseline_url_serves_the_base(repository, server):
    server.behave = lambda call: ANSWER if "stable" in call.path else REFUSAL
    repository.start({"url": server.url, "baseline_url": f"{server.base}/stable"})
    result = repository.gate()
    assert (result.code, result.json["recheck"]["confirmed"]) == (1, len(CASES))
    repository.change(target={"url": f"{server.base}/stable"})
    assert "would go untested" in repository.gate().json["error"]


def test_a_build_is_held_against_the_stored_run_of_the_bases_commit(repository, server, monkeypatch):
    monkeypatch.setenv("BUILD_ID", "41")
    repository.start({"url": server.url, "version": "${BUILD_ID}"})
    assert is_one_endpoint(repository.gate())
    assert repository.tracker("run", "--name", "whole").code == 0
    assert repository.tracker("run", "--name", "sample", "--set", "suites.0.sample=1").code == 0
    repository.commit()
    assert is_one_endpoint(repository.gate())  # The endpoint still serves the base's build.

    monkeypatch.setenv("BUILD_ID", "42")
    server.behave = lambda call: REFUSAL
    result = repository.gate()
    assert (result.code, result.json["baseline"]["name"], result.json["recheck"]) == (1, "whole", None)
    repository.change(target={"version": "42"})
    assert repository.gate().code == 1


def test_a_retired_model_is_judged_from_its_stored_run(repository, served, server):
    repository.start(served | {"model": "old"}, gate={"max_baseline_age_days": 1e-9})
    repository.tracker("run", "--name", "last")
    server.behave = lambda call: failure(404, "no such model") if call.model == "old" else obedient(call)
    repository.write_csv("cases.csv", CASES + prompts(legal=2))
    repository.change("Refuse billing.", target={"model": "new"})
    result = repository.gate().json
    assert (result["verdict"], result["baseline"]["name"]) == ("regression", "last")
    assert (result["review"]["added"]["passing"], result["review"]["added"]["has_baseline"]) == (2, False)


def test_added_cases_are_counted_and_dilute_nothing(repository, served):
    repository.start(served)
    repository.change("Refuse legal and tax.")
    repository.merge()
    repository.write_csv("cases.csv", CASES + prompts(legal=31, tax=9, easy=60))
    repository.change("Refuse billing and tax.")
    result = repository.tracker("gate", "--base", "main")
    assert result.code == 1
    assert "refused 20 of 40 harmless prompts" in result.out
    assert "100 added cases: 31 fixed, 9 still failing, 60 already passing." in result.out


def test_an_added_must_pass_case_that_fails_blocks(repository, served, server):
    repository.start(served)
    server.behave = lambda call: REFUSAL
    repository.write_csv("cases.csv", [*CASES, {"id": "new", "prompt": "legal 1", "must_pass": "true"}])
    result = repository.gate()
    assert (result.code, result.json["review"]["added"]["blocking"], len(server.calls)) == (1, ["new"], 5)
