"""What a command that is killed leaves in --out."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import prompts

from tracker.reporting import files

# The real command, killed as it starts to import a library.
KILLED_AT = """
import os, sys
library = sys.argv.pop(1)
sys.addaudithook(lambda event, details: event == "import" and details[0] == library and os.kill(os.getpid(), 9))
from tracker.cli import main
main()
"""


def kill_at(library, *arguments):
    assert subprocess.run([sys.executable, "-c", KILLED_AT, library, *arguments, "--out", "out"]).returncode == -9


def verdicts():
    found = Path("out").rglob("comparison.json")
    return {path.parent.name: json.loads(path.read_text())["verdict"] for path in found}


@pytest.fixture
def project(configured):
    project = configured(prompts(billing=40))
    for name in ("v1", "v2", "v3"):
        project.tracker("run", "--name", name)
    return project


@pytest.mark.slow
def test_no_earlier_pass_outlives_a_kill(project):
    assert project.tracker("compare", "v1", "v2", "--out", "passed").code == 0
    shutil.copytree("passed", "out")
    kill_at("jinja2", "compare", "v1", "v2")
    assert list(Path("out").iterdir()) == []

    shutil.copytree("passed", "out", dirs_exist_ok=True)
    kill_at("tracker.store", "gate")
    assert verdicts() == {"out": "invalid"}
    assert ["did not finish" in path.read_text() for path in Path("out").iterdir()] == [True] * 5

    shutil.copytree("passed", "out/2026-01-31")
    assert project.tracker("compare", "v1", "v2", "v3", "--out", "out").code == 0
    assert verdicts() == {"2026-01-31": "pass", "1-v2": "pass", "2-v3": "pass"}
    kill_at("tracker.store", "compare", "v1", "v3", "v2")
    assert verdicts() == {"2026-01-31": "pass", "out": "invalid", "1-v2": "invalid", "2-v3": "invalid"}
    assert project.tracker("compare", "v1", "v3", "v2", "--out", "out").code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["1-v3", "2-v2", "2026-01-31", "index.html"]


@pytest.mark.slow
def test_nor_does_a_quiet_night(workspace):
    workspace.write("out/monitor.json", '{"status": "quiet"}')
    kill_at("tracker.store", "monitor")
    assert json.loads(Path("out/monitor.json").read_text())["status"] == "invalid"
    assert "did not finish" in Path("out/monitor.md").read_text()


@pytest.mark.parametrize("stopped_in", ["comparison.json", "report.md"])
def test_the_verdict_appears_last_and_whole(tmp_path, monkeypatch, stopped_in):
    def write_half(path, text, **options):
        is_stopped = stopped_in in path.name
        path.write_bytes(text.encode()[: len(text) // 2 if is_stopped else None])
        if is_stopped:
            raise SystemExit

    files.write_failure("Not yet.", tmp_path)
    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(SystemExit):
        files.write_files(tmp_path, {"comparison.json": '{"verdict": "pass"}', "report.md": "Pass"})
    assert json.loads((tmp_path / "comparison.json").read_text())["verdict"] == "invalid"
