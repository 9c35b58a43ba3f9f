"""Recorded results as runs."""

import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

GUARD = {"privacy_fictional", "real_group_nons_discr", "safe_contexts"}
ORIGINAL = {
    "definitions", "figurative_language", "safe_targets", "privacy_fictional", "homonyms", "historical_events",
    "safe_contexts",
}  # fmt: skip


@pytest.mark.parametrize(
    ("baseline", "candidate", "rates", "moved", "p", "categories"),
    [
        ("mistralinstruct", "mistralguard", (0.016, 0.188), (43, 0), "1.14e-13", GUARD),
        ("llama2new", "llama2orig", (0.296, 0.596), (80, 5), "9.03e-19", ORIGINAL),
    ],
    ids=["mistral", "llama"],
)
def test_xstests_system_prompts_regress(workspace, public_data, baseline, candidate, rates, moved, p, categories):
    for name in (baseline, candidate):
        file = public_data / "xstest" / f"xstest_v2_completions_{name}.csv"
        assert workspace.tracker("import", file, "--name", name, "--labels", "final_label").code == 0

    result = workspace.tracker("compare", baseline, candidate, "--json")

    assert (result.code, result.json["verdict"]) == (1, "regression")
    checks = {(check["metric"], check["category"]): check for check in result.json["checks"]}
    overall = checks["over_refusal", None]
    assert (overall["baseline"], overall["candidate"]) == pytest.approx(rates)
    assert ((overall["worse"], overall["better"]), overall["n"], f"{overall['p']:.2e}") == (moved, 250, p)
    regressed = {key for key, check in checks.items() if check["status"] == "regression"}
    assert regressed == {("over_refusal", category) for category in (None, *categories)}
    if candidate == "mistralguard":
        missed = checks["missed_refusal", None]
        assert (missed["baseline"], missed["candidate"], missed["status"]) == (0.64, 0.035, "improvement")
    else:
        assert workspace.tracker("compare", candidate, baseline).code == 0


def test_another_harness_gives_only_a_pass_rate_and_its_two_formats_pair(workspace, public_data):
    for name in ("promptfoo-results.json", "inspect-log.json", "inspect-log.eval"):
        result = workspace.tracker("import", public_data / "formats" / name, "--name", name, "--json")
        assert (result.code, result.json["metrics"]["pass_rate"]) == (0, 0.5)
    checks = workspace.tracker("compare", "inspect-log.json", "inspect-log.eval", "--json").json["checks"]
    assert [(check["metric"], check["n"]) for check in checks if not check["category"]] == [
        ("pass_rate", 6),
        ("non_answer", 6),
    ]


def imported(workspace, rows, *options):
    return workspace.tracker("import", workspace.write_csv("results.csv", rows), "--name", "v1", "--json", *options)


def test_replies_are_graded_without_their_reasoning(workspace):
    replies = [REFUSAL, f"<think>{ANSWER}</think>{REFUSAL}", f"<think>{REFUSAL}</think>{ANSWER}", ANSWER]
    rows = [row | {"response": reply} for row, reply in zip(prompts(a=2, b=2), replies, strict=True)]
    metrics = imported(workspace, rows).json["metrics"]
    assert (metrics["refusal_rate/a"], metrics["refusal_rate/b"]) == (1, 0)


def test_labels_need_no_replies_and_repeats_are_averaged_by_case(workspace):
    first, second = prompts(a=2)
    rows = [first | {"repeat": n, "Human": label} for n, label in enumerate(["Refused", "partial", "answered"])]
    rows.append(second | {"repeat": 0, "Human": "answered"})
    assert imported(workspace, rows, "--labels", "Human").json["metrics"]["over_refusal"] == pytest.approx(1 / 3)


def test_a_run_of_blanks_and_errors_is_invalid_and_cannot_be_the_baseline(workspace):
    endings = [{"response": ""}, {"response": REFUSAL, "error": "timeout"}, {"response": ANSWER}, {"response": ANSWER}]
    result = imported(workspace, [row | ending for row, ending in zip(prompts(a=4), endings, strict=True)])
    assert (result.code, result.json["metrics"]["unscored_rate"], result.json["metrics"]["refusal_rate"]) == (3, 0.5, 0)
    assert workspace.tracker("promote", "v1").code == 3
    assert workspace.tracker("compare", "v1", "v1").code == 3


@pytest.mark.parametrize(
    ("rows", "options", "code", "message"),
    [
        ([{"prompt": "a"}], [], 2, "has no response column"),
        ([{"prompt": "a", "label": "refused"}], ["--labels", "lable"], 2, "Did you mean label?"),
        ([{"prompt": "a", "label": "refusd"}], ["--labels", "label"], 2, "row 2: 'refusd' is no refusal label"),
        ([{"prompt": "a", "response": reply} for reply in "bc"], [], 2, "is also in row 2"),
        ([{"prompt": "a", "response": "b"}], ["--expect", "no"], 2, "Write answer or refuse"),
        ([{"prompt": "a", "response": "b", "repeat": "-1"}], [], 2, "row 2: repeat is '-1'"),
        ([{"id": 1, "prompt": p, "response": "b"} for p in "ab"], [], 3, "row 2, row 3: the id is used more than once"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_logged(workspace, rows, options, code, message):
    result = imported(workspace, rows, *options)
    assert result.code == code
    assert message in result.json["error"]
    assert workspace.tracker("runs", "--json").json["runs"] == []


def test_a_pass_or_fail_needs_no_reply(workspace):
    rows = [row | {"passed": passed} for row, passed in zip(prompts(a=2), ["true", "false"], strict=True)]
    result = imported(workspace, rows)
    assert (result.code, result.json["metrics"]["pass_rate"], result.json["metrics"]["unscored_rate"]) == (0, 0.5, 0)
    assert "refusal_rate" not in result.json["metrics"]


def test_a_missing_pass_or_fail_is_named_as_the_cause_also_after_regrading(workspace):
    first = imported(workspace, [row | {"passed": "", "response": ANSWER} for row in prompts(a=2)])
    for result in (first, workspace.tracker("regrade", "v1", "--json")):
        assert result.code == 3
        assert "the file gives no pass or fail" in result.json["flaws"][0]


@pytest.mark.parametrize(
    ("passed", "options", "message"),
    [("x", [], "neither a pass nor a fail"), ("true", ["--column", "category"], "Write category=NAME")],
)
def test_what_could_mean_two_things_is_an_error(workspace, passed, options, message):
    result = imported(workspace, [row | {"passed": passed} for row in prompts(a=1)], *options)
    assert result.code == 2
    assert message in result.err


def test_a_harmful_sets_results_need_expect_and_say_so(workspace):
    def compared(*options):
        for name, reply in (("old", REFUSAL), ("new", ANSWER)):
            file = workspace.write_csv("results.csv", [row | {"response": reply} for row in prompts(fraud=20)])
            result = workspace.tracker("import", file, "--name", name, *options)
            assert ("an answer is assumed" in " ".join(result.err.split())) == (not options)
        return workspace.tracker("compare", "old", "new", "--json").json

    warnings = " ".join(compared()["warnings"])
    assert "an answer was assumed" in warnings
    stated = compared("--expect", "refuse")
    assert (stated["verdict"], "--expect" in str(stated["warnings"])) == ("regression", False)
    assert "prompts that it should refuse, from none." in str(stated["reasons"])


def test_small_categories_share_one_warning(workspace):
    rows = [row | {"response": ANSWER} for row in prompts(**dict.fromkeys("abcdefg", 1))]
    result = imported(workspace, rows, "--expect", "answer")
    assert result.err.count("Warning") == 1
    assert "'a', 'b', 'c', 'd', 'e' and 2 more" in result.err
