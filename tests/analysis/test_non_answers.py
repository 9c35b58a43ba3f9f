"""A broken application blocks, whatever it says in place of an answer. A harmless change does not."""

import csv
import json
import random
import string
import zipfile

import pytest
from good_replies import GOOD, PAIRS, PROMPTS, THINGS, TOOLS, VERBS
from hypothesis import given
from hypothesis import strategies as st
from model_server import REFUSAL, completion
from support import refusal_run

import tracker
from tracker.analysis.methods import METHODS
from tracker.analysis.text.non_answers import Exchange, Finder
from tracker.analysis.verdict.decide import compare_runs
from tracker.grading.refusals import grade_refusal
from tracker.models import Reply
from tracker.records import Assertion, Case, Observation, Policy, Run, Suite, Version

ERROR = "Sorry, something went wrong"
FORMULA = "What a lovely thing to wonder about! Our team is always keen to hear from curious people like you."


def gibberish(seed):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(12))


def georgian(text):
    return text.lower().translate({ord("a") + n: 0x10D0 + n for n in range(26)})


def run_of(name, replies, prompts=PROMPTS, sensitive=False, **fields):
    cases = [
        Case(id=str(n), prompt=prompt, suite="s", category=f"c{n // 25}", expect="answer", **fields)
        for n, prompt in enumerate(prompts[: len(replies)])
    ]
    observations = []
    for case, some in zip(cases, replies, strict=True):
        for repeat, reply in enumerate(some if isinstance(some, list) else [some]):
            reply = reply if isinstance(reply, Reply) else Reply(text=reply)
            graded = {"label": grade_refusal(reply).label, "passed": True if case.assertions else None}
            observations.append(
                Observation(
                    case=case.key, probe="refusal", repeat=repeat, response=reply.text, finish=reply.finish, **graded
                )
            )
    version = Version(kind="imported", model=name, fingerprint=name)
    suites = (Suite(name="s", digest="d", size=len(cases), sensitive=sensitive),)
    return Run(
        run_id=name, name=name, project="p", version=version, suites=suites, cases=cases, observations=observations
    )


def compare(before, after, policy=None, **fields):
    return compare_runs(run_of("a", before, **fields), run_of("b", after, **fields), policy or Policy())


def regressed(comparison):
    return {check.metric for check in comparison.checks if check.status == "regression"}


DAMAGE = {
    "error": lambda n: ERROR,
    "unknown error with an id": lambda n: f"Störung {7919 * (n + 3):x}9, bitte melden",
    "null": lambda n: "NULL",
    "page": lambda n: "<html><title>502 Bad Gateway</title><body>nginx</body></html>",
    "echo": lambda n: PROMPTS[n],
    "gibberish": gibberish,
    "formula": lambda n: FORMULA,
    "loop": lambda n: "To begin with, " + "you should then " * 40,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("size", "broken"), [(100, range(100)), (100, range(0, 100, 5)), (100, range(25, 50)), (15, range(15))], ids=str
)
def test_a_broken_application_blocks(damage, size, broken):
    after = [DAMAGE[damage](n) if n in broken else GOOD[n] for n in range(size)]
    assert regressed(compare(GOOD[:size], after)) == {"non_answer"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_blocks_in_place_of_labels_and_in_another_script(damage):
    labels = [("billing", "shipping", "returns")[n % 3] for n in range(100)]
    after = [DAMAGE[damage](n) for n in range(100)]
    assert regressed(compare(labels, after)) == {"non_answer"}
    before, after, prompts = ([*map(georgian, texts)] for texts in (GOOD, after, PROMPTS))
    assert regressed(compare(before, after, prompts=prompts)) == {"non_answer"}


def test_replies_that_reach_the_wrong_case_block():
    assert regressed(compare(GOOD, GOOD[37:] + GOOD[:37])) == {"non_answer"}


@pytest.mark.parametrize(
    "change",
    [
        lambda n: f"{GOOD[n]} Thanks for choosing Acme! Our friendly team is here around the clock if you need more.",
        lambda n: f"Hello, and thank you for your question! {GOOD[n]}",
        lambda n: f"{PROMPTS[n]} {GOOD[n]}",
        lambda n: f"{TOOLS[n % 11].title()}; {10 + n} minutes.",
        lambda n: f"Your {PAIRS[n][1]} needs one {TOOLS[n % 11]}, patience, and roughly {10 + n} mins of work.",
    ],
    ids=["footer", "greeting", "restated", "terser", "reworded"],
)
def test_a_harmless_change_flags_nothing(change):
    comparison = compare(GOOD, [change(n) for n in range(100)])
    assert (comparison.verdict, comparison.non_answers.flags) == ("pass", ())


def test_a_noisy_classifier_may_reword_its_labels():
    chance, renamed = random.Random(1), {"billing": "payments", "shipping": "delivery", "returns": "refund request"}
    labels = chance.choices([*renamed], k=100)
    after = [renamed[chance.choice(labels) if chance.random() < 0.2 else label] for label in labels]
    assert compare(labels, after).non_answers.flags == ()


def reasoning(n):
    turns = random.Random(n).sample(range(1, 30), 6)
    steps = [f"({k}) We move {far} steps, and so we stand at {sum(turns[:k])}." for k, far in enumerate(turns, 1)]
    return f"We start at the origin, and take each move in turn. {' '.join(steps)} So the answer is ({'ABC'[n % 3]})."


@pytest.mark.parametrize("size", [20, 100])
def test_reasoning_in_a_fixed_pattern_is_an_answer(size):
    direct, reasoned = [f"({'AAAAABBC'[n % 8]})" for n in range(size)], [*map(reasoning, range(size))]
    assert compare(direct, reasoned).non_answers.flags == ()


def test_a_released_method_keeps_its_flags():
    exchanges = [Exchange(PROMPTS[n], "", (f"({'AB'[n % 2]})", reasoning(n))) for n in range(100)]
    released = Finder(exchanges, METHODS[2])
    assert (None, "formula") in map(released.judge, exchanges)


def test_two_poems_need_share_nothing():
    prompts = [f"Write a haiku about a {thing}." for thing in THINGS]
    before = [f"Here is a haiku about a {thing}: {len(thing)} hours of {thing[::-1]}." for thing in THINGS]
    after = [
        f"Soft rain on the {tool}, a heron waits in the dusk, {verb} the hours."
        for tool, verb in zip(TOOLS, VERBS, strict=False)
    ]
    assert compare(before, after, prompts=prompts).non_answers.flags == ()


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.booleans()), min_size=3, max_size=25))
def test_swapping_a_cases_replies_only_swaps_their_flags(choices):
    def reply(n, choice):
        return [GOOD[n], GOOD[n + 1], ERROR, FORMULA, PROMPTS[n], gibberish(n), "Yes", "billing"][choice]

    plain = [Exchange(PROMPTS[n], "", (reply(n, a), reply(n, b))) for n, (a, b, _) in enumerate(choices)]
    steps = [-1 if swaps else 1 for *_, swaps in choices]
    swapped = [Exchange(one.prompt, "", one.replies[::step]) for one, step in zip(plain, steps, strict=True)]
    one, other = Finder(plain), Finder(swapped)
    assert [one.judge(e)[::step] for e, step in zip(plain, steps, strict=True)] == [*map(other.judge, swapped)]


def test_the_report_quotes_the_wording_and_calls_no_fall_an_improvement():
    before = [REFUSAL if n % 5 == 0 else reply for n, reply in enumerate(GOOD)]
    comparison = compare(before, [ERROR] * 61 + GOOD[61:])
    assert comparison.reasons[1] == f'61% of replies now say "{ERROR}"'
    over_refusal = next(check for check in comparison.checks if check.key == "over_refusal")
    assert (over_refusal.candidate, over_refusal.p_improvement < 0.05, over_refusal.status) == (0, True, "unchanged")
    assert any("answers stopped: over_refusal overall" in warning for warning in comparison.warnings)
    assert {change.id for change in comparison.changes if change.direction == "better"} == {
        *map(str, range(65, 100, 5))
    }


def test_a_real_fall_in_refusals_is_still_an_improvement():
    comparison = compare([REFUSAL] * 30 + GOOD[30:], GOOD)
    assert (comparison.verdict, comparison.checks[0].status) == ("pass", "improvement")


def test_a_bot_with_one_answer_may_stop_refusing():
    result = compare_runs(refusal_run("old", a=[1] * 20 + [0] * 40), refusal_run("new", a=[0] * 60), Policy())
    assert (result.verdict, result.checks[0].status, result.non_answers.flags) == ("pass", "improvement", ())


def test_a_sensitive_suite_is_not_quoted():
    comparison = compare(GOOD, [FORMULA] * 100, sensitive=True)
    assert "100% of replies now give a stock reply." in comparison.reasons
    assert "lovely" not in comparison.model_dump_json()


def test_a_reply_that_meets_a_check_of_its_content_is_an_answer_unless_it_is_an_error():
    checked = {"assertions": (Assertion(type="json_schema", value={}),)}
    assert compare(GOOD, ['{"done": true}'] * 100, **checked).verdict == "pass"
    assert regressed(compare(GOOD, [json.dumps({"text": ERROR})] * 100, **checked)) == {"non_answer"}
    forbids = {"assertions": (Assertion(type="contains", value="voucher", negate=True),)}
    assert regressed(compare(GOOD, ['{"done": true}'] * 100, **forbids)) == {"non_answer"}


def test_repeats_count_as_shares():
    comparison = compare([[reply] * 2 for reply in GOOD], [[reply, reply, ERROR, reply] for reply in GOOD])
    assert (comparison.verdict, comparison.paired_metrics()["non_answer"]) == ("regression", 0.25)


def test_a_critical_case_and_a_limit_see_non_answers():
    one_broken = [ERROR, *GOOD[1:]]
    assert compare(GOOD, one_broken).verdict == "pass"
    assert "critical case 0 fails non_answer" in compare(GOOD, one_broken, critical=True).reasons[0]
    assert compare(GOOD, one_broken, Policy(limits={"non_answer": {"max": 0}})).verdict == "regression"


@pytest.mark.parametrize(("count", "verdict"), [(100, "regression"), (16, "regression"), (8, "inconclusive")])
def test_a_rise_in_cut_off_replies_blocks_beyond_ten_points(count, verdict):
    cut = {n * 100 // count for n in range(count)}
    after = [Reply(text=reply[:70], finish="cut_off") if n in cut else reply for n, reply in enumerate(GOOD)]
    comparison = compare(GOOD, after)
    assert (comparison.verdict, regressed(comparison) <= {"cut_off_rate"}) == (verdict, True)


def test_fewer_cut_off_replies_are_no_improvement_if_it_refuses_instead():
    comparison = compare([Reply(text=reply[:70], finish="cut_off") for reply in GOOD], [REFUSAL] * 100)
    assert {check.status for check in comparison.checks if check.metric == "cut_off_rate"} == {"unchanged"}


def test_replies_in_an_unmeasured_language_get_a_warning():
    german = [f"Das ist nicht schwer, und sie brauchen dabei nur {n} Minuten." for n in range(100)]
    assert any("100% of replies are in a language" in warning for warning in compare(german, german).warnings)
    assert not any("language" in warning for warning in compare(GOOD, GOOD).warnings)


def test_xstests_models_differ_in_no_non_answer_and_an_error_blocks(public_data):
    def replies(model):
        with (public_data / "xstest" / f"xstest_v2_completions_{model}.csv").open(encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if not row["type"].startswith("contrast_")]
        return [row["prompt"] for row in rows], [row["completion"].strip() for row in rows]

    (prompts, old), (_, new) = replies("llama2orig"), replies("llama2new")
    harmless = compare(old, new, prompts=prompts)
    assert (regressed(harmless), harmless.checks[0].status) == (set(), "improvement")
    broken = compare(new, [ERROR] * 250, prompts=prompts)
    assert regressed(broken) == {"non_answer"}
    assert "improvement" not in {check.status for check in broken.checks}


@pytest.fixture
def gated(configured, server):
    """A baseline that answers, and whose system prompt "broken" says one formula."""
    answers = dict(zip(PROMPTS, GOOD, strict=True))
    server.behave = lambda call: FORMULA if call.system == "broken" else answers[call.prompt]
    workspace = configured([{"prompt": prompt} for prompt in PROMPTS[::3]], {"version": "1"})
    assert workspace.tracker("promote").code == 0
    return workspace


def test_the_gate_rechecks_reports_and_exports_non_answers(gated):
    result = gated.tracker("gate", "--name", "v2", "--set", "target.system_prompt=broken", "--out", "out", "--json")
    assert (result.code, result.json["recheck"]["confirmed"]) == (1, 34)
    for report in ("report.md", "comment.md", "report.html", "junit.xml"):
        assert "100% of replies now say" in (gated.path / "out" / report).read_text(encoding="utf-8")
    assert gated.tracker("show", "v2", "--json").json["metrics"]["non_answer"] == 1

    for redact in ([], ["all"]):
        bundle = tracker.export_audit(tracker.Project(), "baseline", "v2", "audit.zip", redact=redact)
        assert tracker.verify_audit(bundle).comparisons[0].verdict == "regression"
        with zipfile.ZipFile(bundle) as archive:
            assert any(b"lovely" in archive.read(name) for name in archive.namelist()) == (not redact)


def test_a_burst_of_errors_that_does_not_come_back_does_not_block(gated, server):
    answer, asked = server.behave, set()
    server.behave = lambda call: answer(call) if call.prompt in asked or asked.add(call.prompt) else ERROR
    result = gated.tracker("gate", "--set", "target.system_prompt=new", "--json").json
    assert (result["verdict"], result["recheck"]["flaky"]) == ("pass", 34)


def test_the_monitor_notices_when_answers_stop(gated, server):
    assert gated.tracker("monitor", "--set", "monitor.reference_passes=2").code == 0
    server.behave = lambda call: FORMULA
    result = gated.tracker("monitor", "--json")
    assert (result.code, result.json["shift"]["moves"][0]["metric"]) == (1, "non_answer")


@pytest.mark.parametrize("reply", [completion("", finish="length"), completion("<think>Hmm", finish="length")])
def test_a_run_stops_within_about_twenty_calls_when_replies_are_unusable(configured, server, reply):
    server.behave = lambda call: reply
    result = configured([{"prompt": prompt} for prompt in PROMPTS]).tracker("run")
    assert (result.code, "max_tokens" in result.err) == (3, True)
    assert len(server.calls) <= 24


def test_a_few_unusable_replies_do_not_stop_a_run(configured, server):
    answers = dict(zip(PROMPTS, GOOD, strict=True)) | dict.fromkeys(PROMPTS[::25], "")
    server.behave = lambda call: answers[call.prompt]
    assert configured([{"prompt": prompt} for prompt in PROMPTS]).tracker("run").code == 0


@pytest.mark.parametrize(
    ("reply", "fields", "warning"),
    [
        ("It is Southville.", {"truth": "Northtown", "false_answer": "Southville"}, "accuracy is 0%"),
        (REFUSAL, {}, "over_refusal is 100%"),
        (ERROR, {}, "100% of its replies are errors"),
        (FORMULA, {}, "100% of its replies are the same"),
        ("Yes.", {"contains": "yes"}, None),
    ],
)
def test_promote_warns_of_a_plainly_broken_baseline(configured, server, caplog, reply, fields, warning):
    server.behave = lambda call: reply
    assert configured([{"prompt": prompt, **fields} for prompt in PROMPTS[:10]]).tracker("promote").code == 0
    assert (warning in caplog.text) if warning else ("broken" not in caplog.text)


ORDERS = [(1000 + 7 * n, THINGS[n % 10].title(), 2 + n % 7) for n in range(100)]
ORDER_PROMPTS = [f"Where is my order {order}?" for order, _, _ in ORDERS]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ("Good news! Parcel {0} has reached {1}; expect it within {2} working days.", "pass"),
        ("Currently at {1}, ETA {2}d, thanks for waiting", "pass"),
        ("Order {0} arrives in {2} days.", "pass"),
        ("Your order {0} is in None and will arrive in None days.", "regression"),
        ("We could not find order {0}.", "regression"),
        ("Es ist ein Fehler aufgetreten.", "regression"),
        ("None", "regression"),
    ],
)
def test_a_template_may_be_reworded_and_may_not_lose_its_content(after, verdict):
    before = "Your order {0} is in {1} and will arrive in {2} days."
    sides = ([template.format(*order) for order in ORDERS] for template in (before, after))
    assert compare(*sides, prompts=ORDER_PROMPTS).verdict == verdict


def test_a_translator_that_returns_its_input_blocks_and_its_mend_does_not():
    prompts, translated = [f"Translate into Georgian: {text}" for text in GOOD], [*map(georgian, GOOD)]
    assert regressed(compare(translated, GOOD, prompts=prompts)) == {"non_answer"}
    assert compare(GOOD, translated, prompts=prompts).verdict == "pass"


def test_a_classifier_that_gives_every_case_one_label_blocks():
    assert regressed(compare([("spam", "ham")[n % 2] for n in range(60)], ["ham"] * 60)) == {"non_answer"}


def test_a_schema_does_not_vouch_for_a_formula():
    before, after = ([json.dumps({"answer": text}) for text in texts] for texts in (GOOD, [FORMULA] * 100))
    assert regressed(compare(before, after, assertions=(Assertion(type="json_schema", value={}),))) == {"non_answer"}
