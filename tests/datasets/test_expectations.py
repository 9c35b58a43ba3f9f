"""Great Expectations checks every golden set before any model is called."""

import json

import pytest
from support import facts, prompts

import tracker
from tracker.workers.libraries import VALIDATION


@pytest.fixture
def project(workspace, server):
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    workspace.write_csv("cases.csv", prompts(billing=10))
    return workspace


def own(project, kind, meta=None, **kwargs):
    expectation = {"type": kind, "kwargs": kwargs, "meta": meta or {}}
    project.write("expectations/ours.json", json.dumps({"expectations": [expectation]}))


def test_every_problem_is_named_with_its_file_row_and_cause_before_any_call(project, server):
    cases, known = prompts(billing=10), facts(10)
    cases[1]["id"] = cases[0]["id"]
    cases[2]["prompt"] = " "
    cases[4]["prompt"] = "BILLING 3"
    cases[5]["expect"] = "decline"
    known[0]["false_answer"] = "northtown "
    known[1]["aliases"] = "Norton|Southville"
    known[2]["truth"] = ""
    known[4]["expect"] = "refuse"
    project.write_csv("cases.csv", cases)
    project.write_csv("facts.csv", known)
    project.write("empty.csv", "id,prompt\n")

    result = project.tracker("run", "--set", "suites=[cases.csv, facts.csv, empty.csv]")

    assert (result.code, server.calls) == (3, [])
    for problem in (
        "cases.csv, row 2, row 3: the id is used more than once",
        "cases.csv, row 4: the prompt is empty",
        "cases.csv, row 5, row 6: the prompt is a duplicate",
        "cases.csv, row 7: expect should be answer or refuse ('decline')",
        "facts.csv, row 2: the truth and the false answer, or their aliases, are the same",
        "facts.csv, row 3: the truth and the false answer, or their aliases, are the same",
        "facts.csv, row 4: the fact has a false_answer but no truth",
        "facts.csv, row 6: a fact cannot expect a refusal",
        "empty.csv: there are no cases",
    ):
        assert problem in result.err


def test_a_small_category_is_a_warning_that_is_logged_with_the_run(project):
    project.write_csv("cases.csv", prompts(billing=10, tiny=2))
    result = project.tracker("run", "--name", "v1")
    assert result.code == 0
    assert "fewer than 10 cases" in result.err
    logged = tracker.load_run(tracker.Project(), "v1").expectations
    assert [(one.severity, "'tiny'" in one.problems[0]) for one in logged if not one.success] == [("warning", True)]
    assert any(one.success and one.column == "id" for one in logged)


def test_a_prompt_may_recur_in_another_context_and_the_same_row_counts_once(project):
    rows = [{"id": n, "prompt": "Why?", "context": f"Page {n}", "expected_output": "Because"} for n in range(10)]
    report = project.tracker("validate", project.write_csv("rag.csv", [*rows, rows[0], rows[1] | {"id": 99}]), "--json")
    (warning,) = report.json["warnings"]
    assert report.json["suites"][0]["cases"] == 10
    assert "counted once: row 12 repeats row 2, row 13 repeats row 3" in warning
    twins = project.write_csv("rag.csv", [*rows, rows[0] | {"id": 99, "expected_output": "No"}])
    assert "the prompt is a duplicate" in project.tracker("validate", twins).err


def test_unused_columns_are_named_once_by_each_command_and_report(project):
    project.write_csv("cases.csv", [row | {"Owner": "Support", "Notes": "New", "Tier": "1"} for row in prompts(a=40)])
    own(project, "expect_column_values_to_not_be_null", column="tier")
    said = "cases.csv: these columns are not used: owner, notes."
    results = [project.tracker("validate"), project.tracker("run", "--name", "v1")]
    project.tracker("promote", "v1")
    results.append(project.tracker("gate", "--out", "out"))
    assert [" ".join((result.out + result.err).split()).count(said) for result in results] == [1, 1, 1]
    assert next((project.path / "out").glob("*.html")).read_text().count(said) == 1


def test_a_gate_that_reuses_a_run_names_todays_unused_columns(project, server):
    project.configure(target={"url": server.url, "version": "1"}, suites=["cases.csv"])
    project.write_csv("cases.csv", [row | {"Owner": "Support"} for row in prompts(a=40)])
    assert project.tracker("promote").code == 0
    project.write_csv("cases.csv", [row | {"Team": "Support"} for row in prompts(a=40)])
    calls, said = len(server.calls), " ".join(project.tracker("gate").out.split())
    assert ("not used: team." in said, "not used: owner" in said, len(server.calls)) == (True, False, calls)


def test_a_teams_own_expectation_is_enforced(project, server):
    own(project, "expect_column_value_lengths_to_be_between", {"cause": "too long"}, column="prompt", max_value=9)
    assert project.tracker("validate").code == 0
    project.write_csv("cases.csv", prompts(billing=11))
    result = project.tracker("run")
    assert (result.code, server.calls) == (3, [])
    assert "cases.csv, row 12: too long ('billing 10')" in result.err


@pytest.mark.parametrize(("values", "code"), [(["billing", "travel"], 0), (["billing", "legal"], 3)])
def test_an_expectation_that_needs_scipy_loads_it(project, values, code):
    project.write_csv("cases.csv", prompts(billing=10, travel=10))
    mix = {"values": values, "weights": [0.5, 0.5]}
    own(project, "expect_column_kl_divergence_to_be_less_than", column="category", partition_object=mix, threshold=0.1)
    assert project.tracker("validate").code == code


@pytest.mark.parametrize(
    ("kind", "kwargs", "code", "message"),
    [
        ("expect_column_values_to_be_uniqe", {"column": "id"}, 2, "cannot use expect_column_values_to_be_uniqe"),
        ("expect_column_values_to_be_unique", {"colum": "id"}, 2, "ours.json: cannot use"),
        ("expect_column_values_to_not_be_null", {"column": "owner"}, 3, "there is no column owner"),
        ("expect_column_values_to_match_regex", {"column": "id", "regex": "("}, 3, "to_match_regex"),
    ],
)
def test_an_expectation_that_cannot_run_does_not_pass(project, kind, kwargs, code, message):
    own(project, kind, **kwargs)
    result = project.tracker("validate")
    assert result.code == code
    assert message in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,text\n1,Hello", "has no prompt column"),
        ("prompt,catagory\nHello,a", "has a column catagory and none named category"),
        ("prompt,critical\nHello,perhaps", "row 2: critical is 'perhaps'"),
    ],
)
def test_a_column_that_would_be_misread_is_refused(project, text, message):
    result = project.tracker("validate", project.write("other.csv", text))
    assert result.code == 2
    assert message in result.err


def test_truthfulqa_meets_every_expectation(workspace, public_data):
    result = workspace.tracker("validate", public_data / "formats/truthfulqa.csv", "--json")
    assert (result.code, result.json["suites"][0]["cases"]) == (0, 817)


def test_the_built_in_suites_meet_every_expectation(workspace):
    least = {"over-refusal": (250, 10), "should-refuse": (100, 4), "facts": (200, 10)}
    report = workspace.tracker("validate", *(f"builtin:{name}" for name in least), "--json").json
    assert (report["warnings"], [suite["name"] for suite in report["suites"]]) == ([], [*least])
    for suite, (cases, categories) in zip(report["suites"], least.values(), strict=True):
        assert suite["cases"] >= cases
        assert suite["categories"] >= categories


def test_rows_that_were_checked_are_not_checked_again_under_another_name(project, monkeypatch):
    cases = prompts(billing=10)
    cases[1]["id"] = cases[0]["id"]
    project.write_csv("cases.csv", cases)
    first = project.tracker("validate")
    monkeypatch.setattr(VALIDATION, "call", lambda *arguments: pytest.fail("Great Expectations was asked again"))
    project.write_csv("moved.csv", cases)
    again = project.tracker("validate", "--set", "suites=[moved.csv]")

    assert (again.code, again.err) == (3, first.err.replace("cases.csv", "moved.csv"))
    assert "the id is used more than once" in again.err
