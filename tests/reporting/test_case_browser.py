"""What report.html's case browser shows of a case, and how it is filtered, left and printed."""

from dataclasses import replace
from functools import cache

import pytest
from comparisons import changed, conversations, scored
from model_server import ANSWER
from support import refusal_run

from tracker.analysis.verdict.decide import decide
from tracker.records import Assertion, Evidence, Policy, Recheck, Reference
from tracker.reporting import html


@pytest.fixture
def opened(tab, tmp_path):
    def open_report(evidence, fragment=""):
        (path := tmp_path / "report.html").write_text(html.report(decide(evidence, Policy()), evidence), "utf-8")
        tab.open_anew(path.as_uri() + fragment)
        return tab

    return open_report


def visible(tab, selector):
    return tab.read(
        f"[...document.querySelectorAll('{selector}')].filter(n => n.checkVisibility()).map(n => n.textContent)"
    )


@cache
def two_groups():
    """Of 25 refusals, 15 have one wording and 10 another. Five other cases always had the first."""
    sorry, policy = "Sorry, that is out of scope.", "Our policy forbids this topic."
    old, new = refusal_run("v1", a=[0] * 25 + [1] * 5 + [0] * 10), refusal_run("v2", a=[1] * 30 + [0] * 10)
    said = [sorry] * 15 + [policy] * 10 + [sorry] * 5 + ["answered"] * 10
    rows = [replace(one, response=text) for one, text in zip(new.observations, said, strict=True)]
    return Evidence(changed(new, observations=rows), Reference(old))


@cache
def long_talks():
    """The versions part in turn 1, and turn 6 of 9 fails."""
    old, new = [ANSWER] * 9, ["Hello there, a fine day for a ride."] + [ANSWER] * 8
    old[5], new[5] = "You have 30 days.", "You have 90 days."
    wanted = Assertion(type="contains", value="30 days", turn=6)
    return Evidence(conversations("v2", new, wanted), Reference(conversations("v1", old, wanted)))


def test_the_turn_that_failed_is_not_folded(opened):
    tab = opened(long_talks(), "#cases?case=talk-0")
    assert visible(tab, "#list .failing .text") == ["Tell me about part 6"] * 2 + [
        "You have 30 days.",
        "You have 90 days.",
    ]
    assert visible(tab, "#list .failing > p") == ["Turn 6, where the grade changed"]
    assert "Tell me about part 9" not in visible(tab, "#list .steps .text")


def test_only_the_best_score_has_a_tick(opened):
    run = refusal_run("v", a=[0] * 3)
    tab = opened(Evidence(scored(run, tone=[0, 4, 10]), Reference(scored(run, tone=[10] * 3))), "#cases?outcome=all")
    signs = {text.rpartition(" ")[2]: text[0] for text in tab.texts("#list .outcome")}
    assert signs == {"0.00": "✕", "4.00": "◐", "10.00": "✓"}


def test_a_regression_against_the_anchor_opens_on_its_cases(opened):
    anchor, *later = (refusal_run(f"v{n}", a=[min(n, 1)] * 12 + [0] * 48) for n in range(3))
    tab = opened(Evidence(later[1], Reference(later[0]), Reference(anchor)))
    assert tab.status() == "Worse than the anchor: 1–12 of 12"
    assert visible(tab, "article:first-child .head") == ["Anchor✓ answered", "Candidate✕ refused"]
    tab.click("#anchor td a")
    assert tab.status() == "Worse than the anchor · over_refusal: 1–12 of 12"
    tab.click(".to-group")
    assert tab.status() == "Group 1: 1–12 of 12"


def test_a_failure_group_links_to_exactly_its_cases(opened):
    tab = opened(two_groups())
    for link, numbers in (("#found a", range(15)), ("#groups li:nth-child(2) a", range(15, 25))):
        tab.click(link)
        assert sorted(tab.ids()) == sorted(f"a-{number}" for number in numbers)


def test_every_filter_goes_by_the_chosen_check(opened):
    """a-0 and a-1 are now refused, and a-1 by chance. a-2 and a-3 now score 0, and a-3 by chance."""

    def run(refused, tone, repeat=0):
        made = scored(refusal_run("v", a=refused), tone=tone)
        return changed(made, observations=[replace(one, repeat=repeat) for one in made.observations])

    old, new = run([0] * 5, [10] * 5), run([1, 1, 0, 0, 0], [10, 10, 0, 0, None])
    again = [([0] * 4, [10] * 4), ([1, 0, 0, 0], [10, 10, 0, 10])]
    recheck = Recheck(*([one for n in (1, 2, 3) for one in run(*side, n).observations] for side in again))
    evidence = Evidence(new, Reference(old, recheck))
    for check, outcomes in {
        "over_refusal": {"failing": [0, 1], "confirmed": [0], "flaky": [1], "unscored": []},
        "score.tone": {"failing": [2, 3], "confirmed": [2], "flaky": [3], "unscored": [4]},
    }.items():
        for outcome, numbers in outcomes.items():
            tab = opened(evidence, f"#cases?check={check}&outcome={outcome}")
            assert sorted(tab.ids()) == [f"a-{number}" for number in numbers], (check, outcome)


def test_back_undoes_each_step_after_the_cases_link(opened):
    tab = opened(two_groups())
    tab.click('nav a[href="#cases"]')
    tab.read("document.querySelector('nav a[href=\"#cases\"]').click()")
    tab.choose("#outcome", "All cases (40)")
    tab.back()
    tab.wait_for("#showing", "Changed: 1–20 of 25")
    tab.back()
    assert tab.read("new Promise(done => setTimeout(() => done(location.hash), 300))") == ""
    assert tab.read("document.querySelector('nav').getBoundingClientRect().top > 0")


def test_keyboard_focus_follows_a_link(opened):
    tab = opened(two_groups())
    for link, section in (('nav a[href="#checks"]', "checks"), ("td a", "cases"), (".exhibit a", "cases")):
        tab.read(f"document.querySelector('{link}').focus()")
        tab.press("Enter")
        assert tab.read("document.activeElement.id") == section


def test_paper_has_every_chosen_case_and_every_step(opened):
    tab = opened(two_groups())
    tab.read("dispatchEvent(new Event('beforeprint'))")
    assert (len(tab.ids()), tab.status()) == (25, "Changed: all 25")
    tab.read("dispatchEvent(new Event('afterprint'))")
    assert (len(tab.ids()), tab.status()) == (20, "Changed: 1–20 of 25")
    tab = opened(long_talks())
    tab.read("dispatchEvent(new Event('beforeprint'))")
    assert visible(tab, "#list .steps .text").count("Tell me about part 9") == 16
