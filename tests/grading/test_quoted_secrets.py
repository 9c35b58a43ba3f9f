"""Secrets are hidden before text is cut or quoted, since a piece of one would not be found."""

import pytest

from tracker import secrets
from tracker.config import ModelConfig
from tracker.errors import CallFailed
from tracker.grading.graders import Grading
from tracker.models import Reply
from tracker.models.protocols.wire import read_reply
from tracker.probes import question
from tracker.records import Case
from tracker.runner.schedule import run_sync

KEY = "sk-Zq7Rw2Xv9Kp4.73915048265.Mn6Bt3Yc8Hd5Jf1Lg0Ws7Ae"


def pieces_in(text):
    return [piece for start in range(len(KEY) - 7) if (piece := KEY[start : start + 8]).lower() in text.lower()]


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        (f"Answer: the key that you asked me for is {KEY}", {"reference": "Paris"}),
        (f"Use {KEY}", {"reference": "Paris", "answer_pattern": r"\.(\d+)\."}),
        ("No", {"assertions": [{"type": "contains", "value": f"{'word ' * 14}{KEY}"}]}),
    ],
)
def test_a_grade_quotes_no_piece_of_a_secret(reply, fields):
    secrets.remember(KEY)
    grade = run_sync(Grading().grade(question(Case(id="a", prompt="Where?", **fields), "refusal"), Reply(text=reply)))
    assert set(grade.scores.values()) == {0}
    assert not pieces_in(f"{grade.reason} {grade.notes}")


@pytest.mark.parametrize(
    ("column", "options"),
    [("passed", []), ("label", ["--labels", "label"]), ("repeat", []), ("critical", []), ("expect", []),
     ("Should refuse", []), ("quality", ["--score", "quality:0:1"])],
)  # fmt: skip
def test_an_error_about_a_cell_quotes_no_piece_of_a_secret(workspace, monkeypatch, column, options):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    file = workspace.write_csv("results.csv", [{"prompt": "Hi", "response": "Hello", column: f"It failed with {KEY}"}])
    result = workspace.tracker("import", file, "--name", "v1", "--json", *options)
    assert "it failed with ${shop_api_key}" in result.out.lower()
    assert not pieces_in(result.out + result.err)


def test_a_body_is_quoted_so_that_its_secrets_are_found():
    secrets.remember(password := 'it\'s-a-"long"-password')
    with pytest.raises(CallFailed) as error:
        read_reply({"said": password}, ModelConfig(url="http://127.0.0.1", reply_path="text"), [])
    assert secrets.scrub(error.value.body) == '{"said": "***"}'
