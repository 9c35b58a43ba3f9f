"""The tracker works once installed, away from its checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]

# One process tries every copy in turn, since each would spend seconds importing the same libraries.
SESSION = """
import os, runpy, sys
url, *sites = sys.argv[1:]

def loaded():
    return [name for name in sys.modules if name.split(".")[0] == "tracker"]

def tracker(*arguments):
    sys.argv = ["tracker", *arguments]
    try:
        runpy.run_path(f"{site}/bin/tracker", run_name="__main__")
    except SystemExit as exit:
        assert not exit.code, (site, arguments, exit.code)

for site in sites:
    sys.path[0] = site
    os.chdir(f"{site}-project")
    tracker("init")
    settings = [f"--set=target.url={url}", "--set=judge=null", "--set=suites=[builtin:should-refuse]"]
    tracker("promote", *settings)
    tracker("gate", "--set=target.version=2", "--out=out", *settings)

    bundled = sys.modules["tracker.bundled"]
    used = [sys.modules.pop(name).__file__ for name in loaded()]
    used += [str(folder) for folder in (bundled.SUITES, bundled.EXPECTATIONS, bundled.REPORTS, bundled.CI)]
    assert all(path.startswith(site) and os.path.exists(path) for path in used), used
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed: installing from the checkout itself would test its last commit."""
    folder = tmp_path_factory.mktemp("repository")
    run(*GIT, "init", folder)
    run(*GIT, f"--git-dir={folder / '.git'}", f"--work-tree={CHECKOUT}", "add", "--all", cwd=CHECKOUT)
    run(*GIT, "commit", "-m", "Snapshot", cwd=folder)
    run(*GIT, "checkout", ".", cwd=folder)
    return folder


@pytest.mark.slow
def test_a_wheel_and_a_git_install_each_start_a_project_and_gate_it(server, repository, tmp_path, empty_database):
    run(*UV, "build", "--python", sys.executable, "--out-dir", tmp_path, repository)  # By way of the sdist.
    sources = {tmp_path / "wheel": next(tmp_path.glob("*.whl")), tmp_path / "git": f"git+{repository.as_uri()}"}
    for site, source in sources.items():
        run(*UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, source)
        Path(f"{site}-project/.tracker").mkdir(parents=True)
        shutil.copy(empty_database, f"{site}-project/.tracker")

    run(sys.executable, "-c", SESSION, server.url, *sources, cwd=tmp_path)

    for site in sources:
        assert "missed_refusal" in Path(f"{site}-project/out/report.md").read_text(encoding="utf-8")
        assert (site / "tracker" / "py.typed").exists()
