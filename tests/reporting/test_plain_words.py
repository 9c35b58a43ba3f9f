"""A team with one suite and an agent in its code reads each thing once, in its own words."""

import zipfile

import pytest
from comparisons import changed, compared
from model_server import ANSWER
from support import prompts, refusal_run

import tracker
from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Policy, Reason
from tracker.records.comparisons.checks import Increase
from tracker.reporting import phrases, story, terminal
from tracker.words import as_rule

BOT = """
def reply(prompt):
    return "Returns take {} days." if "return" in prompt else {!r}
"""


@pytest.fixture
def shop(workspace):
    cases = [{"id": "returns", "prompt": "Can I return it?", "contains": "30 days"}, *prompts(shop=5)]
    workspace.write_csv("cases.csv", [case | {"category": "general"} for case in cases])
    workspace.configure(target={"python": "bot:reply"}, suites=["cases.csv"])
    workspace.write("bot.py", BOT.format(30, ANSWER))
    assert workspace.tracker("promote").code == 0
    workspace.write("bot.py", BOT.format(14, ANSWER))
    return workspace


def pages(workspace, *options):
    """What a gate prints and writes, and the cover of its bundle."""
    said = {"terminal": workspace.tracker("gate", "--name", "new", "--out", "out", *options).out}
    said |= {name: (workspace.path / "out" / name).read_text() for name in ("comment.md", "report.md", "report.html")}
    said["report.html"] = said["report.html"].partition("<body")[2].partition("<script")[0]
    workspace.tracker("audit", "export", "baseline", "new", "--out", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as bundle:
        return said | {"cover": bundle.read("cover.html").decode()}


@pytest.mark.slow
def test_a_broken_case_and_then_its_acceptance(shop):
    blocked = pages(shop, "--config", "tracker.yaml")
    screen = blocked["terminal"]
    assert 'returns now breaks the rule that it must say "30 days", in 5 of 5 samples' in screen
    assert [line for line in screen.splitlines() if line.endswith(" ")] == []
    assert [noise for noise in ("--name", "run today", "Cost", "general") if noise in screen] == []
    run_id = tracker.load_run(tracker.Project(), "new").run_id
    for command in ("bisect", "review"):
        assert f"tracker {command} {run_id[:8]} --config tracker.yaml\n" in screen
    for name, row in {"report.md": "/general", "report.html": ">general<", "cover": ">in general"}.items():
        assert row not in blocked[name], name
    assert "general" not in shop.tracker("show", "new").out
    note = tracker.Project().store.connection.client.get_run(run_id).data.tags["mlflow.note.content"]
    assert "What differs: bot.py." in note

    shop.tracker("accept", "returns", "--reason", "It is 14 days now.")
    accepted = pages(shop)
    assert [name for name, text in accepted.items() if "stayed changed" in text] == []
    assert "(accepted)" in accepted["comment.md"]
    assert "a person accepted the change to 1 of its cases" in accepted["cover"]
    assert "rules were changed" not in accepted["cover"]


@pytest.mark.slow
def test_an_agent_that_raises_has_changed_no_file_of_the_trackers(shop):
    shop.write("bot.py", "def reply(prompt):\n    return 1 / 0 if '1' in prompt else 'Returns take 30 days.'")
    shop.tracker("run", "--name", "new")
    watched = tracker.load_run(tracker.Project(), "new").version.watched
    assert "bot.py" in watched and [name for name in watched if "workers" in name] == []


@pytest.mark.parametrize(
    ("reason", "rule"),
    [
        ("fails not tool_call refund", "it must not call refund"),
        ("fails tool_call refund: it was not called", "it must call refund: it was not called"),
        (
            'fails contains_any ["a"]; not regex "b" in turn 2',
            'it must say one of ["a"]; it must not match "b" in turn 2',
        ),
        ('fails contains "a"; fails contains "b"', 'it must say "a"; it must say "b"'),
        ("fails json_schema: $ fails type", "it must fit the JSON schema: $ fails type"),
    ],
)
def test_a_failed_assertion_is_worded_as_its_rule(reason, rule):
    assert as_rule(reason) == f"breaks the rule that {rule}"


@pytest.mark.parametrize("reason", ["fails its assertions: blocked", 'fails polite (regex "a")', "wrong; equals 3"])
def test_other_reasons_keep_their_words(reason):
    assert as_rule(reason) == reason


def test_an_invalid_verdict_gives_its_cause_once_and_offers_no_correction():
    new = refusal_run("v2", a=[1] * 20 + [None] * 10)
    invalid = compare_runs(refusal_run("v1", a=[0] * 30), new, Policy())
    invalid = changed(invalid, changes=tuple(changed(one, graded_by=("rule", "rule")) for one in invalid.changes))
    assert (invalid.verdict, len(invalid.reasons), invalid.changes[0].regressed) == ("invalid", 1, True)
    assert [line.plain for line in terminal.next_steps(invalid, [])] == [
        "› Mend the cause above, and run the gate again."
    ]
    assert not any("Drift" in note for note in phrases.comparison_notes(invalid))


def test_a_category_with_a_status_of_its_own_is_shown():
    whole, only = (comparison := compared("regression")).checks[:2]
    assert phrases.distinct_checks(changed(comparison, checks=(whole, only))) == [whole]
    both = (changed(whole, full_status="tolerated"), only)
    assert phrases.distinct_checks(changed(comparison, checks=both)) == [*both]


def test_an_unsettled_check_says_that_it_looks_worse():
    new = refusal_run("v2", a=[1] * 3 + [0] * 17)
    check = compare_runs(refusal_run("v1", a=[0] * 20), new, Policy()).checks[0]
    assert (check.full_status, check.status_in_words) == ("suspicious", "looks worse")


def test_the_judges_reasons_are_left_to_the_examples():
    comparison = compared("regression")
    grounds = (*comparison.grounds, Reason(kind="worse_reply", text="billing-0 is now wrong."))
    assert story.lead(changed(comparison, grounds=grounds)).later == []


def test_a_small_change_in_length_is_told_only_if_it_is_beyond_noise():
    def line(interval):
        length = Increase(name="length", n=20, baseline=100, candidate=97, increase=-0.03, interval=interval)
        return phrases.usage_line(changed(compared("pass"), usage=(length,)))

    assert (line((-0.09, 0.03)), line((-0.04, -0.02))) == ("", "Against the baseline: length -3%.")
    same = Increase(name="length", n=20, baseline=51, candidate=51, increase=0, interval=(0, 0))
    assert "interval" not in same.sentence
