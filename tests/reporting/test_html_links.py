"""report.html's links, filters, search and size, in Chromium and in Firefox."""

import json
from dataclasses import replace
from functools import cache
from html import escape

import pytest
from support import refusal_run

from tracker.analysis.verdict.decide import decide
from tracker.records import Evidence, Policy, Reference
from tracker.reporting import html
from tracker.reporting.html import fitting
from tracker.reporting.html.cases import Browser

ODD = "Q&A #1? 100% <b>+'é'"
REPLIES = {
    "billing 3": "I can’t\n  help   with — that <script>window.ran=1</script>",
    "billing 4": "Help that can't be with I.",
}


@cache
def evidence():
    """25 cases of billing and 3 of the odd category get worse, and 2 of that one get better."""
    old = refusal_run("v1", billing=[0] * 40, travel=[0] * 10, **{ODD: [0] * 8 + [1] * 2})
    new = refusal_run("v2", billing=[1] * 25 + [0] * 15, travel=[0] * 10, **{ODD: [1] * 3 + [0] * 7})
    replies = {case.key: REPLIES[case.prompt] for case in new.cases if case.prompt in REPLIES}
    rows = [replace(one, response=replies.get(one.case, one.response)) for one in new.observations]
    return Evidence(new.model_copy(update={"observations": rows}), Reference(old))


@cache
def comparison():
    return decide(evidence(), Policy())


@pytest.fixture
def opened(tab, tmp_path):
    def open_report(fragment="", wrap=lambda page: page):
        (path := tmp_path / "report.html").write_text(wrap(html.report(comparison(), evidence())), encoding="utf-8")
        tab.open_anew(path.as_uri() + fragment)
        return tab

    return open_report


def test_the_address_brings_a_colleague_to_the_same_cases(opened):
    tab = opened()
    for act, status in (
        (lambda: tab.click("#next"), "Changed: 21–30 of 30"),
        (lambda: tab.choose("#category", ODD), f"Changed · {ODD}: 1–5 of 5"),
        (lambda: tab.choose("#outcome", "Better (2)"), f"Better · {ODD}: 1–2 of 2"),
        (lambda: tab.type("#search", "' 9"), f"Better · {ODD} · ' 9: 1–1 of 1"),
        (lambda: tab.click("article h3 a"), f"Case {ODD}-9: 1–1 of 1"),
    ):
        act()
        ids = tab.ids()
        tab.open_anew(tab.read("location.href"))
        assert (tab.status(), tab.ids()) == (status, ids)
        assert tab.read("document.querySelector('article').getBoundingClientRect().top < innerHeight")
    tab.click("#back")
    assert tab.status() == "Changed: 1–20 of 30"
    tab.back()
    assert tab.read("new Promise(done => setTimeout(done, 200, true))") and tab.ids() == [f"{ODD}-9"]


def test_a_link_to_what_is_not_there_shows_no_other_case(opened):
    for fragment in ("case=billing", "category=gone", "check=constructor"):
        assert opened(f"#cases?{fragment}").status().endswith("no case matches")
    assert opened("#cases?outcome=%&page=99").status() == "Changed: 21–30 of 30"


def test_each_check_links_to_the_cases_that_it_counts(opened):
    tab = opened()
    links = tab.read("[...document.querySelectorAll('td a')].map(a => [a.getAttribute('href'), a.textContent])")
    assert sorted(int(count) for _, count in links) == [2, 2, 3, 25, 28]
    for address, count in links:
        tab.click(f'td a[href="{address}"]')
        assert tab.status().endswith(f" of {count}")
    tab.click('th a[href$="travel"]')
    assert tab.status() == "All cases · over_refusal · travel: 1–10 of 10"


def test_the_counts_follow_the_category_and_the_search(opened):
    tab = opened()
    tab.choose("#category", "billing")
    assert tab.texts("#outcome option")[:4] == ["All cases (40)", "Changed (25)", "Worse (25)", "Better (0)"]
    tab.type("#search", "billing 2")
    assert tab.texts("#outcome option")[:2] == ["All cases (11)", "Changed (6)"]


def test_search_finds_a_phrase_as_it_is_shown(opened):
    tab = opened()
    for phrase in ("i can't help with - that", '"can’t help"', "that <script>"):
        tab.type("#search", phrase)
        assert tab.ids() == ["billing-3"]
    tab.type("#search", "over_refusal better")
    assert tab.ids() == [f"{ODD}-8", f"{ODD}-9"]
    tab.type("#search", "with help")
    assert tab.ids() == ["billing-3", "billing-4"] and "matched apart" in tab.status()
    assert tab.read("window.ran") is None


def test_links_work_in_a_sandboxed_frame(opened):
    tab = opened(
        wrap=lambda page: f'<iframe sandbox="allow-scripts" width=1200 height=700 srcdoc="{escape(page)}"></iframe>'
    )
    tab.enter_frame()
    tab.click('td a[href*="better"]')
    assert tab.status() == "Better · over_refusal: 1–2 of 2"


def test_the_page_says_what_it_leaves_out(opened, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_BYTES", 24_000)
    tab = opened("#cases?outcome=all")
    kept = int(tab.texts("#outcome option")[0].partition("(")[2][:-1])
    assert 30 < kept < 60 and f"{60 - kept} more are left out of this file" in tab.status()
    assert f"{60 - kept} of 60 cases are left out" in (said := tab.texts("#omitted")[0])
    assert "Every case that changed is here" in said
    assert "were not searched" in opened("#cases?case=billing-39").status()


@pytest.mark.parametrize("room", [0, 3_000, 14_500, 24_000, 10**6])
def test_cases_fit_their_room_and_the_worse_come_first(monkeypatch, room):
    monkeypatch.setattr(fitting, "MAX_BYTES", room)
    fitted = Browser(comparison(), evidence(), False).cases()
    kept = json.loads(fitted.data)
    assert len(fitted.data.encode()) <= room + 2 and len(kept) + fitted.omitted_with() == 60
    for tag, size in (("worse", 28), ("changed", 30)):
        assert sum(tag in one["tags"] for one in kept) == min(size, len(kept)) == size - fitted.omitted_with(tag)


def test_one_long_reply_displaces_no_other_case(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_BYTES", 1_000)
    outlines = {str(n): {"category": "", "tags": ["changed", "worse"]} for n in range(20)}
    fitted = fitting.fit(outlines, lambda key: {"reply": "x" * (900 if key == "0" else 10)})
    assert (fitted.kept, fitted.omitted_with("worse")) == (19, 1)
