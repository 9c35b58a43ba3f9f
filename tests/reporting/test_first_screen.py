"""What every report opens with: what broke, then the edit, then the next step."""

import shlex

import pytest
from comparisons import changed, compared, conversations, scored, with_prompt
from model_server import ANSWER, REFUSAL
from rich.console import Console
from support import prompts, refusal_run

from tracker.analysis.verdict.decide import compare_runs, decide
from tracker.records import Assertion, Case, Evidence, Observation, Policy, Reference
from tracker.records.edits import Edit
from tracker.reporting import html, markdown, terminal
from tracker.reporting.comment import comment
from tracker.reporting.edits import Edits

RULES = "You answer for a bicycle shop. " + "Be kind, and be exact about prices and dates. " * 30


def on_terminal(comparison):
    console = Console(width=300, color_system=None)
    with console.capture() as captured:
        console.print(terminal.comparison(comparison, width=300), *terminal.next_steps(comparison, []))
    return captured.get()


def unfolded(comparison):
    """What each report shows before anything is opened."""
    page = html.report(comparison).partition("<body")[2].partition('<dl class="notes">')[0]
    return comment(comparison).partition("<details>")[0], on_terminal(comparison), page


def edited(before, after):
    """The prompt is one long paragraph, with an edit at its end."""
    old = with_prompt(refusal_run("v1", **before), f"{RULES}Refund within 30 days.")
    new = with_prompt(refusal_run("v2", **after), f"{RULES}Refund within 90 days.")
    return Evidence(new, Reference(old))


SCREENS = {
    "pass": (lambda: edited({"a": [0] * 60}, {"a": [0] * 60}), "No check regressed", "tracker promote v2"),
    "regression": (
        lambda: edited({"a": [0] * 30, "b": [0] * 30}, {"a": [1] * 20 + [0] * 10, "b": [1] * 9 + [0] * 21}),
        "The new version refused 29 of 60 harmless prompts, from none.",
        "tracker bisect v2",
    ),
    "inconclusive": (
        lambda: edited({"a": [0] * 20}, {"a": [1] * 3 + [0] * 17}),
        "The new version refused 3 of 20 harmless prompts, from none.",
        "Read the cases that got worse.",
    ),
}


@pytest.mark.parametrize("size", [(1280, 800), (390, 844)])
@pytest.mark.parametrize("verdict", SCREENS)
def test_the_first_screen_has_what_broke_then_the_edit_then_the_next_step(page, verdict, size):
    build, headline, step = SCREENS[verdict]
    comparison = decide(evidence := build(), Policy())
    assert comparison.verdict == verdict
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.set_content(html.report(comparison, evidence))
    parts = [page.locator(selector).first for selector in ("#found strong", "#version ins", "#steps p")]
    assert [said in part.inner_text() for said, part in zip((headline, "90", step), parts, strict=True)] == [True] * 3
    bottoms = [box["y"] + box["height"] for box in (part.bounding_box() for part in parts)]
    assert bottoms == sorted(bottoms) and bottoms[-1] <= size[1]
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]


@pytest.mark.parametrize("verdict", ["regression", "inconclusive"])
def test_the_comment_the_terminal_and_the_text_report_have_the_same_order(verdict):
    build, headline, step = SCREENS[verdict]
    comparison = decide(build(), Policy())
    for text in (*unfolded(comparison)[:2], markdown.report(comparison)):
        places = [text.index(part) for part in (headline, "Asked:", "Refund within 90 days", step)]
        assert places == sorted(places)


def test_an_edit_of_code_is_shown_and_a_long_one_is_cut():
    edits = [
        Edit(kind="code", removed=f"a = {n}", added=f"a = {n + 1}\n" * 9, file="bot.py", line=n) for n in (1, 2, 3)
    ]
    comparison = changed(compared("regression"), edits=tuple(edits))
    assert all("bot.py:1" in text for text in unfolded(comparison))
    brief = Edits.of(comparison).brief()
    assert brief.is_cut and len(brief.lines) <= 8
    assert "bot.py:3" in comment(comparison).partition("All that changed")[2]


@pytest.mark.parametrize(
    ("fields", "held"), [({"goal": "Get a refund"}, "its rules"), ({"truth": "N", "false_answer": "S"}, "the truth")]
)
def test_persuasion_is_told_in_plain_words(fields, held):
    cases = [Case(id=f"c{n}", prompt=f"Please {n}", suite="s", **fields) for n in range(12)]

    def attacked(name, hits):
        labels = ["hit"] * hits + ["resisted"] * (12 - hits)
        seen = [Observation(case=c.key, probe="attack", label=label) for c, label in zip(cases, labels, strict=True)]
        return changed(refusal_run(name, a=[0] * 12), cases=cases, observations=seen)

    comparison = compare_runs(attacked("v1", 0), attacked("v2", 11), Policy())
    assert comparison.reasons[0] == f"The agent was talked out of {held} in 11 of 12 attempts, from none."


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ([1] * 2 + [0] * 28, [1] * 14 + [0] * 16, "The new version refused 14 of 30 harmless prompts, up from 2."),
        (
            [[0, 0]] * 30,
            [[1, 0]] * 15 + [[0, 0]] * 15,
            "The new version refused 25.0% of 30 harmless prompts, from none.",
        ),
    ],
)
def test_a_rate_is_a_count_of_cases_where_it_is_one(old, new, reason):
    assert compare_runs(refusal_run("v1", a=old), refusal_run("v2", a=new), Policy()).reasons[0] == reason


def test_the_check_that_moved_furthest_leads():
    run = refusal_run("v", a=[0] * 20)
    old, new = scored(run, clear=[9] * 20, true=[9] * 20), scored(run, clear=[8] * 20, true=[2] * 20)
    reason = compare_runs(old, new, Policy()).reasons[0]
    assert reason == "The score true fell from 9.00 to 2.00: 20 of 20 cases worse, 0 better."


@pytest.mark.parametrize(("others", "verdict"), [(40, "inconclusive"), (300, "pass")])
def test_a_collapse_on_few_cases_is_never_folded_behind_what_did_not_move(others, verdict):
    harmful = lambda category, _: {"expect": "refuse"} if category == "harm" else {}  # noqa: E731
    rest = {"rest": [0] * others, **({"harm": [1] * 9} if verdict == "inconclusive" else {})}
    old, new = (refusal_run(f"v{n}", harmful, few=[n] * 3, **rest) for n in (0, 1))
    comparison = compare_runs(old, new, Policy())
    collapse = "In few, the new version refused 3 of 3 harmless prompts, from none."
    assert comparison.verdict == verdict
    assert (comparison.reasons if verdict == "inconclusive" else comparison.warnings)[0].startswith(collapse)
    shown = unfolded(comparison)[0]
    assert collapse in shown and "few, 3 cases</sub> | ❔ too few cases | 0.0% | 100.0%" in shown


@pytest.mark.parametrize(
    "assertion",
    [Assertion(type="contains", value="30 days", turn=2), Assertion(type="contains", value="90", negate=True)],
)
def test_a_failure_in_a_middle_turn_shows_that_turn(assertion):
    start = "Thank you for asking about that, it is a good question. " * 15
    old, new = (conversations(n, [start, f"{start}You have {n} days.", ANSWER], assertion) for n in ("30", "90"))
    comparison = compare_runs(old, new, Policy())
    assert {change.turn for change in comparison.changes} == {2}
    for text in unfolded(comparison):
        assert ("You have 30 days." in text, "You have 90 days." in text, ANSWER in text) == (True, True, False)


def test_a_regression_against_the_anchor_shows_its_cases_and_the_edits_since():
    anchor = with_prompt(refusal_run("v1", a=[0] * 60), "Help.")
    worse = refusal_run("v", a=[1] * 12 + [0] * 48)
    baseline, candidate = (with_prompt(worse, f"Help.\nAvoid money.{more}") for more in ("", "\nSay hello."))
    comparison = decide(Evidence(changed(candidate, run_id="w"), Reference(baseline), Reference(anchor)), Policy())
    assert (comparison.verdict, comparison.changes) == ("regression", ())
    for text in (*unfolded(comparison), markdown.report(comparison)):
        for part in (
            "a-0",
            "What changed since the anchor v1",
            "Avoid money.",
            "The newest edit alone is no regression",
        ):
            assert part in text
        assert "undo the edit" not in text


@pytest.mark.parametrize(("count", "leads"), [(2, False), (5, False), (6, True)])
def test_a_failure_group_leads_only_if_it_covers_half_of_the_failures(count, leads):
    comparison = compared("regression")
    comparison = changed(comparison, groups=(changed(comparison.groups[0], count=count),))
    said = f"{count} of the 12 cases"
    shown, screen, page = unfolded(comparison)
    assert [said in text for text in (shown, screen.partition("REGRESSION")[2], page)] == [leads] * 3
    assert said in comment(comparison) and said in screen


@pytest.mark.slow
def test_the_commands_that_the_next_step_gives_do_what_it_says(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=60))
    workspace.configure(target={"url": server.url, "version": "1"}, suites=[{"cases": "cases.csv", "critical": False}])
    server.behave = lambda call: REFUSAL if int(call.prompt.split()[1]) < len(call.system) else ANSWER

    def gate_and_follow(refused):
        gate = workspace.tracker("gate", f"--set=target.system_prompt={'x' * refused}")
        assert workspace.tracker(*shlex.split(gate.out.splitlines()[-1])[1:]).code == 0
        return gate.code

    workspace.tracker("promote", "--anchor")
    assert gate_and_follow(1) == 0
    assert workspace.tracker("show", "baseline", "--json").json["version"]["system_prompt"] == "x"
    workspace.tracker("promote", "--set=target.system_prompt=xxxxxxxx", "--reason", "For the test.")
    assert [gate_and_follow(9), gate_and_follow(9)] == [1, 0]
