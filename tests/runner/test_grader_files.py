"""A grade is out of date once any file that its grader uses has changed."""

import importlib

import pytest
from support import prompts

import tracker
from tracker.runner.setup import grading_of

SCORER = """
from lib.rules import LIMIT

def short(reply):
    open("calls.txt", "a")
    return len(reply) < LIMIT
"""
FILES = {
    "checks.py": SCORER,
    "lib/__init__.py": "",
    "lib/rules.py": "from .numbers import LIMIT\nWORDS = 'words.txt'",
    "lib/numbers.py": "LIMIT = 1000",
    "lib/words.txt": "one",
    "unused.py": "",
}


@pytest.fixture
def project(repository, server, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for name, text in FILES.items():
        repository.write(name, text)
    cases = [case | {"scorer": "checks:short"} for case in prompts(shop=3)]
    repository.start({"url": server.url, "version": "1"}, cases)
    return repository


@pytest.mark.parametrize(
    ("name", "is_used"), [("lib/numbers.py", True), ("lib/words.txt", True), ("unused.py", False), ("calls.txt", False)]
)
def test_a_scorer_and_a_judge_are_known_by_the_files_that_they_use(project, name, is_used):
    def versions():
        opened = tracker.Project(overrides={"judge": {"python": "checks:short"}})
        grading = grading_of(opened.config, opened.store)
        return grading.scorer_version("checks:short"), grading.judge_version()

    before = versions()
    project.write(name, "LIMIT = 1")
    assert [old != new for old, new in zip(before, versions(), strict=True)] == [is_used, is_used]


def test_so_is_a_function_that_is_given_from_python(project, monkeypatch):
    project.write("given_helper.py", "LIMIT = 5")
    monkeypatch.syspath_prepend(project.path)
    helper = importlib.import_module("given_helper")
    opened = tracker.Project()
    grading = grading_of(opened.config, opened.store)

    def score(reply):
        return helper.LIMIT

    before = grading.scorer_version(score)
    project.write("given_helper.py", "LIMIT = 6")
    assert grading.scorer_version(score) != before


def test_the_gate_grades_stored_replies_again(project):
    project.tracker("promote")
    project.write("lib/numbers.py", "LIMIT = 1")
    result = project.tracker("gate", "--json").json
    assert [result[side]["metrics"]["pass_rate"] for side in ("baseline", "candidate")] == [0, 0]
