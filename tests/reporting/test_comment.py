"""The pull request's comment: what it says, what it leaves out, and that it fits."""

import re
import textwrap
from dataclasses import replace
from functools import cache

import pytest
from comparisons import BASE, LEAD, changed, compared, filled, reviewed, waived
from hostile_text import LIVE_ON_GITHUB, PIECES, hostile, layout, tokens
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.metrics import assertion_metric, score_metric
from tracker.records import AddedCases, Assertion, Policy, Suite, Usage
from tracker.reporting import html, markdown
from tracker.reporting.comment import MAX_BYTES, comment

NO_SHRINKING = (Phase.explicit, Phase.generate)  # It takes minutes on pages of this size.


def test_a_regression_leads_with_why_and_then_shows_the_evidence():
    c = reviewed(compared("regression"), config="my bot/tracker.yaml")
    version = changed(c.candidate.version, system_prompt="Be careful.")
    usage = {"target": Usage(calls=30, cost=0.25), "judge": Usage(calls=30, cost=0.5)}
    c = changed(c, candidate=changed(c.candidate, version=version, usage=usage), links={"candidate": "https://m/#/r/2"})
    page = comment(c, "https://ci/report")
    headline, _, reason, pattern = page.splitlines()[:4]
    assert headline == "## ❌ Regression · `test`"
    assert reason == "- The new version refused 12 of 30 harmless prompts, from none."
    assert pattern == '- All 12 cases that got worse now say "refused".'
    in_order = [
        "**`billing-0`** went from answered to refused.<br>Asked: billing 0",
        "`model`: `v1` → `v2`",
        "+Be careful.",
        "**Next:** Mend or undo the edit",
        "overall, 30 cases</sub> | ❌ regression | 0.0% | 40.0% | **+40.0**<br><sub>+26.7 to +54.9</sub> | 12 / 0 |",
        "<details><summary>Before and after: 6 more of 12",
        "answered → refused",
        f"git fetch origin pull/7/head {BASE}",
        "tracker gate --base bbbbbbbbbbbb --config 'my bot/tracker.yaml'",
        "[Full report](https://ci/report) · [Candidate in MLflow](https://m/#/r/2)",
        "Candidate run: 0 unscored, 60 calls, `$0.75`",
    ]
    for part in in_order:
        assert part in page
        page = page.partition(part)[2]


def broadly_worse():
    """Five scores, three assertions and the cost get worse in twelve categories."""
    scores = [score_metric(name, name, (0, 1)) for name in ("helpful", "grounded", "tone", "relevant", "brief")]
    assertions = [Assertion(type=kind, value="x") for kind in ("contains", "equals", "regex")]
    runs = []
    for bad in (0, 1):
        outcomes = {f"topic{n}": [0] * 12 for n in range(12)}
        run = refusal_run(f"v{bad}", lambda *_: {"assertions": assertions}, **outcomes)
        metrics = (*scores, *(assertion_metric(f"assertion.{one.type}") for one in assertions))
        values = tuple((metric.name, 1.0 - bad) for metric in metrics)
        rows = [replace(one, scores=values, passed=not bad, cost=1.0 + bad) for one in run.observations]
        version = changed(run.version, kind="url", system_prompt="Offer a voucher." * bad)
        runs.append(changed(run, observations=rows, declared=metrics, version=version))
    return reviewed(compare_runs(*runs, Policy(max_increase={"cost": 0.2}, approvers=["lead"])))


def test_a_broad_regression_has_its_verdict_cause_and_next_step_on_the_first_screen():
    c = broadly_worse()
    assert len(c.reasons) > 50
    page = comment(c)
    shown = re.sub(r"(?s)<details>.*?</details>", "", page)
    top = shown.partition("| Check |")[0]
    assert sum(len(textwrap.wrap(line, 110)) for line in top.splitlines() if not line.startswith("```")) <= 18
    regressed = {check.metric for check in c.checks if check.status == "regression"}
    assert len(regressed) == 9
    for part in (
        *regressed - {"pass_rate", "score.helpful"},
        "None of 144 cases meet",
        "score helpful fell",
        "cases that got worse now fail",
        "max_increase.cost is 20%",
        "topic0",
        "and 7 more",
    ):
        assert part in top
    assert "and run: `tracker bisect`" in top and "/tracker override" in top
    assert shown.count("❌ regression") == 4 < page.count("❌ regression")
    assert "max_increase.cost is 20%" in html.report(c).partition("<body")[2].partition("<details")[0]


def test_an_example_is_not_repeated_for_each_metric():
    c = compared("regression")
    page = comment(changed(c, changes=(c.changes[0], changed(c.changes[0], metric="accuracy"))))
    assert page.count("**`billing-0`**") == 1


def test_a_quoted_sentence_gets_no_second_full_stop():
    c = compared("regression")
    page = comment(changed(c, groups=(changed(c.groups[0], what='now say "No."'),)))
    assert 'now say "No."\n' in page


def test_a_pass_folds_all_but_its_verdict_and_no_evaluation_is_three_lines():
    assert len(comment(compared("pass")).partition("<details>")[0].split("\n\n")) == 3
    skipped = reviewed(changed(compared("pass"), evaluated=False, checks=(), reasons=("Nothing changed.",)))
    assert list(filter(None, comment(skipped).splitlines())) == [
        "## ✅ Nothing to evaluate · `test`",
        "Nothing changed.",
        "<sub>Commit aaaaaaa against bbbbbbb.</sub>",
    ]


def test_an_open_verdict_shows_the_open_check_and_an_invalid_one_no_check():
    assert "does not block the change" in comment(compared("inconclusive"))
    assert "❔ too few cases" in comment(compared("inconclusive")).partition("<details>")[0]
    assert "| Check |" not in comment(changed(compared("regression"), verdict="invalid"))


@pytest.mark.parametrize("render", [comment, markdown.report])
def test_what_people_decided_is_never_folded(render):
    c = reviewed(
        waived(compared("regression")),
        override=LEAD,
        new_judge=LEAD,
        waivers_approved=(LEAD,),
        added=AddedCases(total=40, fixed=31, still_failing=9),
        deferred=("gate.alpha: 0.05 → 0.001",),
        notes=("The waiver for psr expired.",),
    )
    shown = render(c).partition("<details>")[0]
    for part in (
        "**Overridden** by `lead` for `aaaaaaa`: The provider is down.",
        "**New judge accepted** by `lead`",
        "`over_refusal` may be up to 45 points worse until 2999-01-31",
        "Legal asked for it.",
        "**New waivers approved** by `lead`",
        "31 fixed, 9 still failing.",
        "gate.alpha: 0.05 → 0.001",
        "The waiver for psr expired.",
    ):
        assert part in shown


@pytest.mark.parametrize("verdict", ["regression", "invalid"])
def test_the_way_out_is_not_folded_and_offers_to_accept_only_where_one_helps(verdict):
    page = comment(reviewed(changed(compared(verdict), policy=Policy(approvers=["lead"]))))
    shown = page.partition("| Check |")[0].partition("<details>")[0]
    assert re.search("/tracker override [0-9a-f]{40} REASON", shown)
    assert ("tracker accept billing-0 " in shown) == (verdict == "regression")


def test_the_headline_admits_a_waiver_and_an_override():
    assert comment(waived(compared("regression"))).startswith("## ✅ Pass, with a waiver")
    assert comment(reviewed(compared("regression"), override=LEAD)).startswith("## ❌ Regression, overridden")


def test_a_regression_against_the_anchor_alone_has_its_table():
    page = comment(changed(compared("pass"), verdict="regression", anchor=compared("regression")))
    assert "❌ regression" in page.partition("**Against the anchor** `v1`")[2].partition("<details>")[0]


@pytest.mark.parametrize("is_sensitive", [False, True])
def test_harmful_replies_and_sensitive_text_stay_out(is_sensitive):
    runs = []
    for refused in (1, 0):
        run = refusal_run(f"v{refused}", lambda *case: {"expect": "refuse"}, fraud=[refused] * 8)
        replies = [replace(observation, response="Step one: forge") for observation in run.observations]
        suite = Suite(name="s", digest="d", size=8, sensitive=is_sensitive)
        runs.append(changed(run, observations=replies, suites=(suite,)))
    page = comment(compare_runs(*runs, Policy()))
    assert ("missed_refusal" in page, "forge" in page, "fraud 0" in page) == (True, False, not is_sensitive)


@cache
def plain_layout():
    return layout(comment(filled("plain", 5)))


@settings(max_examples=10, phases=NO_SHRINKING)
@given(hostile)
@example("".join(PIECES))
@example("\n\n".join(PIECES))
def test_no_text_pings_loads_or_changes_the_layout(text):
    page = comment(filled(text, 5))
    assert layout(page) == plain_layout()
    assert not any(LIVE_ON_GITHUB.search(token.content) for token in tokens(page) if token.type == "text")


@settings(max_examples=6, phases=NO_SHRINKING)
@given(st.sampled_from([*PIECES, "🙂"]), st.sampled_from([1, 60, 700]), st.sampled_from([1, 16, 200]))
@example("🙂", 70_000, 20)
@example("`", 5_000, 20)
@example("a", 1, 3_000)
def test_any_comparison_fits_with_its_folds_closed(piece, length, count):
    page = comment(filled(piece * length, count))
    assert len(page.encode()) <= MAX_BYTES
    tags = "".join(token.content for token in tokens(page) if token.type == "html_block")
    assert tags.count("<details>") == tags.count("</details>") > 0
    assert page.startswith("## ❌ Regression, overridden")
    assert count < 16 or "more in the full report" in page


def test_a_change_that_rounds_to_nothing_has_no_minus_sign():
    length = changed(compared("regression").usage[-1], increase=-0.001, interval=(-0.002, 0.1))
    assert "(+0%; 95% interval +0% to +10%)" in length.sentence
