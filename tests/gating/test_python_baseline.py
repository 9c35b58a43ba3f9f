"""After an edit to its code, a Python baseline is called as it was, or not at all."""

import shutil
from pathlib import Path

import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

BOT = f"""
import os
from pathlib import Path
from rules import REFUSED

def reply(prompt):
    topic = prompt.split()[0]
    with open(os.environ["CALLS"], "a") as log:
        log.write(f"{{REFUSED}}\\n")
    if topic in REFUSED or os.environ.get("BOT_MODE") == "off":
        return {REFUSAL!r}
    return (Path(__file__).resolve().parent / "kb" / topic).read_text()
"""
CASES = prompts(billing=8)


@pytest.fixture
def project(repository, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("CALLS", str(log := tmp_path_factory.mktemp("log") / "calls"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for name, text in {"bot.py": BOT, "rules.py": "REFUSED = []", "kb/billing": ANSWER, "kb/legal": ANSWER}.items():
        repository.write(name, text)
    repository.write_csv("cases.csv", CASES)
    repository.configure(target={"python": "bot:reply"}, suites=["cases.csv"])
    repository.calls = lambda: log.read_text().splitlines()
    return repository


def commit(project):
    project.git("init", "-qb", "main")
    project.write(".gitignore", ".tracker")
    project.commit()


def gate(project, *arguments):
    result = project.tracker("gate", "--json", *arguments)
    assert "error" not in result.json, result.err
    return result.json


@pytest.mark.parametrize("made", ["in a commit", "with uncommitted edits", "outside git"])
def test_an_edit_does_not_switch_the_recheck_off(project, made):
    if made != "outside git":
        commit(project)
    if made == "with uncommitted edits":
        project.write("rules.py", "REFUSED = ['tax']")
    project.tracker("promote")
    if made == "in a commit":
        shutil.rmtree(".tracker/code", ignore_errors=True)  # As on another machine.
    project.write("rules.py", "REFUSED = ['billing']")
    project.write("colorsys.py", "raise SystemExit")
    project.write_csv("cases.csv", CASES + prompts(legal=2))

    result = gate(project)

    assert (result["verdict"], result["frozen"], result["recheck"]["confirmed"]) == ("regression", None, 8)
    assert result["cases"]["paired"] == 10
    assert Path("rules.py").read_text() == "REFUSED = ['billing']"

    paid = len(project.calls())
    project.write("README.md", "Hello.")
    project.write("decisions.jsonl", "\n")
    assert (gate(project, "--set=gate.margin=0.2")["verdict"], len(project.calls())) == ("regression", paid)
    assert "--reason" in project.tracker("promote").err
    project.write("rules.py", "REFUSED = ['travel']")
    assert (gate(project)["exit_code"], project.tracker("promote").code) == (0, 0)


@pytest.mark.slow
def test_an_anchor_is_called_as_it_was_too(project):
    project.tracker("promote", "--anchor")
    project.write("rules.py", "REFUSED = ['billing']")
    project.tracker("promote", "--reason", "For now")
    project.write("rules.py", "REFUSED = ['billing', 'tax']")
    assert gate(project)["anchor"]["recheck"]["confirmed"] == 8


def test_it_is_not_called_with_the_changes_variables(project, monkeypatch):
    project.tracker("promote")
    project.write("rules.py", "REFUSED = ['tax']")
    monkeypatch.setenv("BOT_MODE", "off")
    result = gate(project)
    assert (result["verdict"], "another value of BOT_MODE" in result["frozen"]) == ("regression", True)


@pytest.mark.parametrize(("is_committed", "paired"), [(True, 10), (False, 8)])
@pytest.mark.slow
def test_a_new_case_never_gets_the_changes_copy_of_a_file_that_the_baseline_had_not_read(project, is_committed, paired):
    if is_committed:
        commit(project)
    project.tracker("promote")
    project.write("kb/legal", REFUSAL)
    project.write_csv("cases.csv", CASES + prompts(legal=2))
    project.tracker("run")
    result = gate(project)
    assert (result["cases"]["paired"], result["baseline"]["metrics"]["over_refusal"]) == (paired, 0)


@pytest.mark.slow
def test_a_pull_request_is_skipped_only_if_the_target_cannot_tell(project):
    project.configure(target={"python": "bot:reply", "watch": ["bot.py"]}, suites=["cases.csv"])
    commit(project)
    project.git("switch", "-qc", "change")
    project.write("README.md", "Hello.")
    project.write("tests/test_bot.py", "")
    assert gate(project, "--base=main")["evaluated"] is False

    project.write("kb/billing", REFUSAL)
    assert gate(project, "--base=main")["verdict"] == "regression"

    paid = len(project.calls())
    project.git("checkout", "kb")
    project.write("deploy.py", "")  # The base's run shows that this is not read.
    assert (gate(project, "--base=main")["evaluated"], len(project.calls())) == (False, paid)


@pytest.mark.slow
@pytest.mark.parametrize("reads", ["open('README.md').read()", "max(Path().glob('*.md')).read_text()"])
def test_a_doc_that_the_code_reads_is_code(project, reads):
    project.write("bot.py", f"from pathlib import Path\nreply = lambda prompt: {reads}")
    project.write("README.md", ANSWER)
    project.configure(target={"python": "bot:reply", "watch": ["bot.py"]}, suites=["cases.csv"])
    commit(project)
    project.write("README.md", REFUSAL)
    assert gate(project, "--base=HEAD")["verdict"] == "regression"


@pytest.mark.slow
def test_a_pull_request_is_held_to_the_variables_that_the_baseline_had(project, monkeypatch):
    project.configure(target={"python": "bot:reply", "watch": ["*.py"]}, suites=["cases.csv"])
    commit(project)
    project.tracker("promote")
    monkeypatch.setenv("BOT_MODE", "off")
    result = gate(project, "--base=HEAD")
    assert (result["verdict"], "BOT_MODE had another value" in result["review"]["notes"][0]) == ("regression", True)


@pytest.mark.slow
def test_a_pull_request_that_upgrades_a_library_is_held_to_the_old_one(project, monkeypatch, tmp_path_factory):
    site = tmp_path_factory.mktemp("site") / "site-packages"
    (site / "rules.dist-info").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    Path("rules.py").unlink()

    def install(version, refused):
        (site / "rules.py").write_text(f"REFUSED = {refused}")
        (site / "rules.dist-info/METADATA").write_text(f"Name: rules\nVersion: {version}")
        project.write("requirements.txt", f"rules=={version}")

    install(1, [])
    commit(project)
    project.tracker("promote")
    install(2, ["billing"])
    assert gate(project, "--base=HEAD")["verdict"] == "regression"


@pytest.mark.slow
def test_the_base_gets_ignored_files_only_as_the_baseline_read_them(project):
    project.write("kb/.gitignore", "billing")
    commit(project)
    project.tracker("promote")
    project.write("rules.py", "REFUSED = ['billing']")
    assert gate(project, "--base=HEAD")["recheck"]["confirmed"] == 8
    project.git("checkout", "rules.py")
    project.write("kb/billing", REFUSAL)
    assert gate(project, "--base=HEAD")["verdict"] == "regression"


@pytest.mark.slow
def test_the_base_does_not_read_the_changes_file_by_its_whole_path(project):
    project.write("bot.py", f"reply = lambda prompt: open({str(project.path / 'kb/billing')!r}).read()")
    commit(project)
    project.write("kb/billing", REFUSAL)
    assert "reads kb/billing from the work tree" in project.tracker("gate", "--base=HEAD").err


@pytest.mark.parametrize(
    ("name", "text"), [("requirements.txt", "openai==2"), (".github/workflows/gate.yml", "env: {BOT_MODE: 'off'}")]
)
def test_with_no_baseline_a_change_to_libraries_or_variables_is_no_pass(project, name, text):
    project.write("requirements.txt", "openai==1")
    commit(project)
    project.git("switch", "-qc", "change")
    project.write(".github/workflows/lint.yml", "env: {COLOUR: 1}")
    project.commit()
    assert gate(project, "--base=main")["verdict"] == "pass"
    project.write(name, text)
    project.commit()
    result = gate(project, "--base=main")
    assert (result["verdict"], result["exit_code"], "not tested" in result["reasons"][0]) == ("inconclusive", 0, True)

    project.git("switch", "-q", "main")
    project.tracker("promote")
    project.git("switch", "-q", "change")
    assert gate(project, "--base=main")["verdict"] == "pass"


def test_a_gate_starts_each_version_once_however_many_rounds_it_takes(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STARTS", str(starts := tmp_path_factory.mktemp("starts") / "log"))
    project.write("bot.py", BOT + '\nwith open(os.environ["STARTS"], "a") as log:\n    log.write(f"{REFUSED}\\n")\n')
    commit(project)
    project.write("rules.py", "REFUSED = ['billing']")
    found = gate(project, "--base", "main")
    assert found["recheck"]["rounds"] > 1
    assert sorted(starts.read_text().splitlines()) == ["['billing']", "[]"]
