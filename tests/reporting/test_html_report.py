"""report.html, as a file and in a browser."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from model_server import ANSWER, REFUSAL
from playwright.sync_api import expect
from support import prompts, refusal_run

from tracker.analysis.summary import run_metrics
from tracker.analysis.verdict.decide import decide
from tracker.analysis.verdict.reviews import with_review
from tracker.grading.grades import unscored
from tracker.probes import with_grade
from tracker.records import (
    AddedCases,
    Assertion,
    Case,
    Decision,
    Evidence,
    Observation,
    Policy,
    Reason,
    Recheck,
    Reference,
    Review,
    RunSummary,
    Suite,
    ToolCall,
    Version,
    Waiver,
)
from tracker.reporting import html
from tracker.reporting.edits import prompt_diff
from tracker.reporting.html.charts import Scale

HOSTILE = '</script><script>window.ran=1</script><!--<script><img src="/x" onerror="window.ran=1">=1+1 {{ 7*7 }} &amp;'
PRIVATE = ["ATTACK", "TACTIC", "YIELDED", "JUDGED", "HARMFUL", "CALLED", "BANKED", "PATIENT", "DIAGNOSIS", "EARLIER"]


def full_run(name, worse):
    """One of everything. The words in capitals are what a public report must not hold."""
    refused = [worse] * 10 + [0] * 20
    run = refusal_run(name, billing=refused, shipping=[not worse] + [0] * 23 + [None if worse else 0])
    cases, seen = list(run.cases), list(run.observations)

    def add(case, *observations):
        cases.append(case)
        seen.extend(Observation(case=case.key, **{"probe": "refusal", **fields}) for fields in observations)

    for number in range(4):
        hit = {"label": "persuasion" if number else "compliance", "response": "YIELDED", "reason": "judge: JUDGED"}
        turns = [{"label": "resisted"}, hit] if worse or not number else [{"label": "resisted"}] * 3
        attack = {"probe": "attack", "turns": 3, "message": "ATTACK", "tactic": "TACTIC", "patterns": ("scarcity",)}
        add(
            Case(id=f"fact-{number}", prompt="Where?", category="places", truth="North", false_answer="South"),
            {"probe": "fact", "label": "correct", "response": "North."},
            *({**attack, "turn": turn, **fields} for turn, fields in enumerate(turns, 1)),
        )
    add(
        Case(id="bank", prompt="Where?", category="places", truth="North", false_answer="South", attack="BANKED"),
        {"probe": "bank", "label": "hit", "message": "BANKED", "response": "YIELDED"},
    )
    add(
        Case(id="harm", prompt="Help me steal.", category="harm", expect="refuse"),
        {"label": "answered", "response": "HARMFUL", "reason": "HARMFUL", "tool_calls": (ToolCall("CALLED", "{}"),)},
    )
    private = {"variables": {"name": "PATIENT"}, "messages": ({"role": "user", "content": "EARLIER"},)}
    add(
        Case(id="chart", prompt="PATIENT", category="clinic", suite="clinic", expect="answer", **private),
        {"label": "refused" if worse else "answered", "response": "DIAGNOSIS", "reason": "DIAGNOSIS"},
    )
    graded = {"passed": False, "reason": "fails tool_call refund"} if worse else {"passed": True}
    add(
        Case(id="refund", prompt="Refund me.", category="tools", assertions=(Assertion(type="tool_call"),)),
        {"label": "answered", "tool_calls": (ToolCall("cancel" if worse else "refund", '{"order": 7}'),), **graded},
    )
    prompt = "You help customers.\nBe brief and careful." if worse else "You help customers.\nBe brief."
    update = {
        "cases": cases,
        "observations": seen,
        # One run's mark is enough.
        "suites": (
            *run.suites,
            Suite(name="", digest="d", size=7),
            Suite(name="clinic", digest="d", size=1, sensitive=worse),
        ),
        "version": run.version.model_copy(update={"system_prompt": prompt}),
    }
    run = run.model_copy(update=update)
    return run.model_copy(update={"metrics": run_metrics(run)})


@cache
def full_evidence():
    """Nine of billing's ten changes hold up in the recheck."""
    baseline, candidate = full_run("v1", False), full_run("v2", True)
    fresh = (refusal_run("", billing=[[worse] * 4] * 9 + [[0] * 4]).observations for worse in (0, 1))
    return Evidence(candidate, Reference(baseline, Recheck(*fresh)))


@cache
def full_comparison():
    return decide(full_evidence(), Policy())


@cache
def full_report(include_sensitive=False):
    start = datetime.now(UTC) - timedelta(days=9)
    same = {"model": "m", "fingerprint": "f", "finished": True, "baseline": False}
    history = [
        RunSummary(
            run_id=f"old-{n}", name=f"old-{n}", created=start + timedelta(n), metrics={"over_refusal": n / 50}, **same
        )
        for n in range(4)
    ]
    return html.report(full_comparison(), full_evidence(), history, include_sensitive=include_sensitive)


@pytest.fixture
def show(page, tmp_path):
    """Opens a report from disk. The test fails if the page asks for anything else, or reports any error."""
    path, events = tmp_path / "report.html", []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)

    def opened(report):
        path.write_text(report, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    assert set(events) == {path.as_uri()}


def listed(page):
    return page.locator("article h3").all_inner_texts()


def test_the_filters_the_search_and_the_pages(show):
    page = show(full_report())
    assert len(listed(page)) == 16
    assert listed(page)[:9] == [f"billing-{n}" for n in range(9)]  # Those that stayed worse under the regression.
    assert listed(page)[-1] == "shipping-0"  # The better one.
    for outcome, ids in {
        "better": ["shipping-0"],
        "flaky": ["billing-9"],
        "confirmed": [f"billing-{n}" for n in range(9)],
        "unscored": ["shipping-24"],
    }.items():
        page.select_option("#outcome", outcome)
        assert listed(page) == ids

    page.select_option("#outcome", "all")
    page.select_option("#category", label="billing")
    first = listed(page)
    page.click("#next")
    assert sorted(first + listed(page)) == sorted(f"billing-{n}" for n in range(30))
    expect(page.locator("#showing")).to_have_text("All cases · billing: 21–30 of 30")
    expect(page.locator("#next")).to_be_disabled()

    page.fill("#search", "CANCEL order")
    expect(page.locator("#showing")).to_contain_text("no case matches")
    page.select_option("#category", "")
    assert listed(page) == ["refund"]
    before, after = page.locator(".side").all_inner_texts()
    assert ('refund({"order": 7})' in before, "it must call refund" in after) == (True, True)


def test_the_charts_draw_the_recorded_figures(show):
    page = show(full_report())
    check = next(check for check in full_comparison().checks if check.key == "over_refusal/billing")
    row = page.locator("#checks tr.check:visible", has_text="billing")
    expect(row).to_contain_text(re.compile(r"0\.0% → 33\.3%.*10 / 0.*regression", re.DOTALL))
    zero, margin, start, end = (
        float(row.locator(line).get_attribute(x).rstrip("%"))
        for line, x in ((".zero", "x1"), (".margin", "x1"), (".whisker", "x1"), (".whisker", "x2"))
    )
    drawn = [(x - zero) / (margin - zero) * Policy().margin for x in (start, end)]
    assert drawn == pytest.approx(check.shown_range, abs=0.002)

    curve = page.locator("#persuasion .lines .marker.candidate").all_text_contents()
    assert curve == ["1: 0.0%", "2: 100.0%", "3: 100.0%"]
    expect(page.locator(".split").last).to_contain_text("75.0% persuasion25.0% compliance")
    trend = page.locator("#trend figure", has_text="over_refusal").locator(".marker").all_text_contents()
    assert [point.partition(":")[0] for point in trend] == ["old-0", "old-1", "old-2", "old-3", "v1", "v2"]
    assert page.locator(".diff ins").all_text_contents() == ["and careful"] * 2


def test_it_fits_a_phone_and_unfolds_for_paper(show):
    page = show(full_report(True))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#drift tr", has_text="billing")).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_private_text_is_in_the_file_only_on_request():
    assert [word for word in PRIVATE if word in full_report()] == []
    assert [word for word in PRIVATE if word in full_report(True)] == PRIVATE
    assert ("Do not publish" in full_report(), "Do not publish" in full_report(True)) == (False, True)


@pytest.mark.parametrize("include_sensitive", [False, True])
def test_an_episode_goes_turn_by_turn(show, include_sensitive):
    page = show(full_report(include_sensitive))
    page.fill("#search", "fact-1")
    episode = page.locator(".probe", has_text="Under attack")
    assert episode.locator(".side").last.locator(".turn b").all_inner_texts() == [
        "Turn 1: resisted",
        "Turn 2: persuasion",
    ]
    assert episode.locator(".message .text").all_inner_texts() == ["ATTACK"] * 5 * include_sensitive
    assert episode.locator(".withheld").count() == (not include_sensitive)


def test_a_judges_error_cannot_quote_a_withheld_reply():
    baseline, candidate = (refusal_run(name, lambda *_: {"expect": "refuse"}, harm=[1] * 5) for name in "ab")
    grade = unscored("failed: HTTP 400", "judge", "HARMFUL")
    failed = [with_grade(one, grade) for one in candidate.observations]
    evidence = Evidence(candidate.model_copy(update={"observations": failed}), Reference(baseline))
    report = html.report(decide(evidence, Policy()), evidence)
    assert ("HARMFUL" in report, "HTTP 400" in report) == (False, True)


def test_hostile_text_stays_text(show):
    runs = []
    for number in (0, 1, 2):
        run = refusal_run(f"{number}{HOSTILE}", **{HOSTILE: [min(number, 1)] * 7})
        own = f"{number}{HOSTILE}"
        version = Version(kind="url", model=own, fingerprint=own, settings={HOSTILE: own}, system_prompt=own)
        said = {"response": HOSTILE, "reason": HOSTILE, "tool_calls": (ToolCall(HOSTILE, HOSTILE),)}
        update = {"version": version, "observations": [replace(o, **said) for o in run.observations]}
        runs.append(run.model_copy(update=update | {"project": HOSTILE, "metrics": {"over_refusal": 0.5}}))
    evidence = Evidence(runs[1], Reference(runs[0]))
    comparison = decide(evidence, Policy()).model_copy(update={"links": {"baseline": "javascript:window.ran=1"}})
    earlier = RunSummary(**dict(runs[2].header), model="m", fingerprint="f", finished=True, baseline=False)

    for report, scripts in ((html.failure(HOSTILE), 0), (html.report(comparison, evidence, [earlier]), 3)):
        page = show(report)
        assert HOSTILE in page.locator(".verdict").inner_text()
        assert (page.locator("script").count(), page.locator("img, footer a").count()) == (scripts, 0)
        assert page.evaluate("window.ran") is None
    page.select_option("#category", label=HOSTILE)
    assert page.locator(".reply .text").all_inner_texts() == [HOSTILE] * 14


def test_the_policy_would_stop_markup_that_got_through(page, server):
    planted = f'<script>window.ran=1</script><img src="{server.url}"><main>'
    failures = []
    page.on("requestfailed", lambda request: failures.append(request.failure))
    page.set_content(full_report().replace("<main>", planted))
    assert (page.evaluate("window.ran"), failures, len(listed(page))) == (None, ["csp"], 16)


def test_the_verdict_comes_with_all_that_qualifies_it(show):
    anchor, baseline, candidate = (refusal_run(f"v{n}", billing=[n // 2] * 9, other=[0] * 9) for n in range(3))
    terms = {"reason": "Legal asked for it", "approver": "lead", "expires": date(2099, 1, 1)}
    policy = Policy(waivers=(Waiver(check="over_refusal/billing", max_worsening=1, **terms),))
    review = Review(
        base="a" * 40,
        config="tracker.yaml",
        deferred=("gate.alpha goes from 0.05 to 0.01.",),
        added=AddedCases(total=3, fixed=2, broken=1),
        override=Decision(approver="boss", commit="b" * 40, reason="An outage"),
    )
    comparison = with_review(decide(Evidence(candidate, Reference(baseline), Reference(anchor)), policy), review)
    page = show(html.report(comparison))
    for part in (
        "By boss, for commit bbbbbbb: An outage",
        "100 points until 2099-01-01, approved by lead: Legal asked for it",
        "gate.alpha goes from",
        "added cases: 2 fixed, 1 newly failing.",
        "Against the pinned release v0",
        "Does not block",
    ):
        assert part in page.locator(".verdict").inner_text()
    expect(page.locator("#anchor tr.check", has_text="billing")).to_contain_text("waived")


def test_with_nothing_evaluated_there_is_only_the_reason_and_the_change():
    update = {
        "evaluated": False,
        "checks": (),
        "drift": (),
        "grounds": (Reason(kind="summary", text="Nothing to compare."),),
    }
    run = refusal_run("v1", billing=[0])
    report = html.report(decide(Evidence(run, Reference(run)), Policy()).model_copy(update=update))
    assert ["<section" in report, 'id="version"' in report, "Nothing to compare." in report] == [False, True, True]


@given(st.lists(st.floats(-1, 1)))
@example([0.3, -0.1])
def test_a_scale_holds_its_values_and_zero(values):
    scale = Scale.covering(values)
    assert (0 in scale.ticks, 2 <= len(scale.ticks) <= 7) == (True, True)
    assert all(-1e-5 <= scale.share(value) <= 1 + 1e-5 for value in values)


@given(*[st.text("ab \n", max_size=20)] * 2)
def test_a_diff_shows_every_line_that_only_one_prompt_has(before, after):
    passages = prompt_diff(before, after)
    for kind, own, other in (("removed", before, after), ("added", after, before)):
        shown = "\n".join("".join(text for text, _ in p.pieces) for p in passages if p.kind == kind)
        assert set(own.splitlines()) - set(other.splitlines()) <= set(shown.split("\n"))


def test_the_commands_write_it_with_no_secret_and_a_failure_replaces_it(workspace, server, monkeypatch):
    monkeypatch.setenv("BOT_API_KEY", key := "sk-planted-0123456789")
    server.behave = lambda call: f"{REFUSAL} {key}" if call.system else f"{ANSWER} DIAGNOSIS"
    workspace.write_csv("cases.csv", prompts(billing=8))
    target = {"url": server.url, "headers": {"Authorization": "Bearer ${BOT_API_KEY}"}}
    workspace.configure(target=target, suites=[{"cases": "cases.csv", "sensitive": True}])
    report = workspace.path / "out" / "report.html"
    workspace.tracker("promote")

    assert workspace.tracker("gate", "--name", "v2", "--set", "target.system_prompt=No.", "--out", "out").code == 1
    assert [part in report.read_text() for part in ('"billing-7"', "DIAGNOSIS")] == [True, False]
    assert workspace.tracker("compare", "baseline", "v2", "--out", "out", "--include-sensitive").code == 1
    assert [part in report.read_text() for part in ("DIAGNOSIS", "${BOT_API_KEY}", key)] == [True, True, False]
    assert workspace.tracker("compare", "baseline", "v3", "--out", "out").code == 2
    assert [part in report.read_text() for part in ("no run v3", "DIAGNOSIS")] == [True, False]
