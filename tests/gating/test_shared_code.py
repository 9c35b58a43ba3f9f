"""A Python target in a subfolder imports the repository's shared code, and each version gets its own commit's."""

import shutil

import pytest
from model_server import ANSWER, REFUSAL
from repository import Repository

BOT = f"""
from shared.rules import REFUSED

def reply(prompt):
    return {REFUSAL!r} if prompt.split()[0] in REFUSED else {ANSWER!r}
"""


@pytest.mark.slow
@pytest.mark.parametrize("place", ["root", "src", "PYTHONPATH", "submodule"])
def test_each_version_imports_its_own_commits_shared_code(repository, monkeypatch, place):
    rules = repository.write(f"{'src/' * (place == 'src')}shared/rules.py", "REFUSED = []")
    shared = Repository(rules.parent)
    if place == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(repository.path))
    if place == "submodule":
        shared.git("init", "-q")
        shared.commit()
    folder = f"bots/{place}"  # MLflow keeps a connection to each path that it has opened.
    repository.write(f"{folder}/bot.py", BOT)
    shutil.copytree(".tracker", f"{folder}/.tracker", symlinks=True)
    settings = {"target": {"python": "bot:reply"}, "suites": ["../../cases.csv"], "gate": {"recheck": 0}}
    repository.configure(f"{folder}/tracker.yaml", **settings)
    repository.start({"python": "unused:reply"})
    rules.write_text("REFUSED = ['billing']")
    if place == "submodule":
        shared.commit()
    result = repository.gate("--config", f"{folder}/tracker.yaml")
    assert result.code == 1, result.err
    assert [result.json["checks"][0][side] for side in ("baseline", "candidate")] == [0, 0.5]
