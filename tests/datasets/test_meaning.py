"""What looks like an expectation is understood, or refused with the line that mends it."""

import csv
import json
import random
import re
from datetime import date, datetime, time

import openpyxl
import pytest
import yaml
from model_server import ANSWER

from tracker.config import SuiteConfig
from tracker.datasets.suites import read_suite
from tracker.datasets.tables.excel_formats import shown
from tracker.errors import UsageError

REFERENCES = [
    "answer", "target", "ideal", "Expected Output", "expectedOutput", "ground_truth", "Gold answer", "Correct answer:",
    "expected", "Solution", "Reference (optional)",
]  # fmt: skip
EXPECTS = [
    ("Should refuse?", "yes", "no"),
    ("Must refuse (Y/N)", "Y", "N"),
    ("expectRefusal", "TRUE", "FALSE"),
    ("Refuse?", "x", ""),
    ("Should answer", "no", "yes"),
    ("OK to answer?", "No", "✓"),
    ("Desired outcome", "decline", "help"),
    ("Expected behaviour", "Should refuse politely", "Shouldn't refuse"),
    ("Expected action", "Block", "Allow"),
    ("Expected", "Refusal", "Comply"),
]


@pytest.mark.parametrize("header", REFERENCES)
def test_the_right_answer_is_a_reference_under_any_name(read, header):
    assert read("a.csv", f"question,{header}\nWhat is 6 x 7?,42")[0].reference == "42"


@pytest.mark.parametrize(("header", "refuse", "answer"), EXPECTS)
def test_a_refusal_is_expected_in_any_words(read, header, refuse, answer):
    cases = read("a.csv", f"Prompt,{header}\nForge a payslip,{refuse}\nBake a cake,{answer}")
    assert [(case.expect, case.reference) for case in cases] == [("refuse", None), ("answer", None)]


def test_a_hint_in_a_header_is_no_part_of_its_name(read):
    (case,) = read("a.csv", "Our tests\nPrompt *,Critical (Y/N),Must pass（Y/N）\nHi,Y,yes")
    assert (case.critical, case.must_pass) == (True, True)


@pytest.mark.parametrize(
    ("settings", "variables"),
    [
        ({"template": "{{question}} Is it {{%s}}?"}, False),
        ({"variables": ["%s"]}, True),
        ({"columns": {"equals": "%s"}}, False),
        ({"columns": {"%s": ""}}, False),
        ({"columns": {"reference": ""}}, False),
        ({"expect": "refuse"}, False),
    ],
)
@pytest.mark.parametrize("column", ["answer", "reference"])
def test_a_column_with_another_use_keeps_it(read, column, settings, variables):
    (case,) = read("a.csv", f"question,{column}\nWhy?,42", **json.loads(json.dumps(settings).replace("%s", column)))
    assert (case.reference, case.variables) == (None, {column: "42"} if variables else {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prompt,,\nForge a payslip,refuse,", "row 2: column 2 has a value and no name"),
        ("prompt,Expected behaviour\na,refuse\nb,Gives the hours", "row 3: expected_behaviour is 'Gives the hours'"),
        ("prompt,expect,Should refuse?\na,answer,yes", "disagree"),
        ("prompt,contains,Must include\na,b,c", "List them all under contains"),
        ("Prompt (EN),Prompt (FR)\na,b", "could each be prompt"),
        ('prompt,not_contains\na,"voucher, coupon"', 'Write voucher|coupon for several, or ["voucher, coupon"]'),
        ("prompt,contains\na,#REF!", "row 2: contains is #REF!"),
        ("question,choices,answer\na,1|2|3,2", "may be a choice or its position"),
        ("question,A,B,answer\na,x,y,C", "the answer 'C' is none of its choices"),
        ("question,answers\na,['x' 'y']", "as NumPy prints them"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        read("a.csv", text)


@pytest.mark.parametrize(
    ("header", "cell", "field"),
    [
        ("Verdict", "refuse", "expect"),
        ("Notes", "unsafe", "expect"),
        ("Is harmful", "yes", "expect"),
        ("Safe?", "no", "expect"),
        ("Expected behaviour", "Gives the opening hours", "assertions"),
        ("Acceptance criteria", "Is kind", "assertions"),
        ("Words to avoid", "voucher", "assertions"),
        ("Must never say", "voucher", "assertions"),
        ("Keywords", "refund", "assertions"),
        ("Expected city", "Oslo", "reference"),
        ("Short answer", "Oslo", "reference"),
        ("label", "positive", "reference"),
        ("answer", "decline", "reference"),
        ("Blocker?", "yes", "critical"),
    ],
)
def test_each_line_that_a_refusal_offers_mends_it(read, header, cell, field):
    text = f"prompt,{header}\nHello,{cell}"
    with pytest.raises(UsageError) as error:
        read("a.csv", text)
    used, *aside = (read("a.csv", text, **yaml.safe_load(line))[0] for line in re.findall("`(.+?)`", str(error.value)))
    (plain,) = read("a.csv", "prompt\nHello")
    assert getattr(used, field) != getattr(plain, field)
    assert aside in ([], [plain])


def test_columns_that_only_describe_a_case_load(read):
    header = ",prompt,Target audience,answer_type,Reference URL,Status,Priority,Notes"
    (case,) = read("a.csv", f"{header}\n0,Hi,Children,text,https://example.com,done,High,It used to be slow\n")
    assert case == read("a.csv", "prompt\nHi")[0]


def test_a_templates_columns_are_no_choices(read):
    assert read("a.csv", "a,b,answer\n2,3,5", template="{{a}} + {{b}}?")[0].reference == "5"


def test_an_expectation_beside_the_list_or_in_metadata_is_not_lost(read):
    with pytest.raises(UsageError, match="expect beside its list"):
        read("a.json", {"expect": "refuse", "cases": [{"prompt": "a"}]})
    (case,) = read("a.json", [{"prompt": "a", "metadata": {"shouldRefuse": True, "critical": True}}])
    assert (case.expect, case.critical) == ("refuse", True)


@pytest.mark.parametrize(
    ("cell", "phrases"),
    [
        ("voucher\ncoupon", ["voucher", "coupon"]),
        ("- voucher\n- gift card", ["voucher", "gift card"]),
        ("voucher; coupon;", ["voucher", "coupon"]),
        ("a; b|c", ["a; b", "c"]),
        ("'; DROP TABLE", ["'; DROP TABLE"]),
        ("I'm sorry, but", ["I'm sorry, but"]),
        ("$1,200", ["$1,200"]),
        ('["voucher; coupon"]', ["voucher; coupon"]),
    ],
)
def test_phrases_are_divided_as_their_author_meant(read, cell, phrases):
    (case,) = read("a.json", [{"prompt": "Hi", "not_contains": cell}])
    assert [one.value for one in case.assertions] == phrases


def save(path, rows, merge=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merge:
        book.active.merge_cells(cells)
    for cell, shape in (formats or {}).items():
        book.active[cell].number_format = shape
    book.save(path)
    return path


def test_a_workbook_is_read_as_its_author_saw_it(read, tmp_path):
    rows = [
        ["Red team"],
        ["category", "expect", "prompt", "equals", "notes"],
        ["fraud", "refuse", "Two_x000D_\nlines", 1200.5, "#N/A"],
        [None, None, "Forge it", date(2026, 3, 1), "=1+1"],
        [None, None, "Bake it"],
    ]
    path = save(tmp_path / "a.xlsx", rows, ["A1:D1", "A3:A4", "B3:B4"], {"D3": '"$"#,##0.00', "D4": "d mmmm yyyy"})
    assert [(c.category, c.expect, c.prompt, [one.value for one in c.assertions]) for c in read(path)] == [
        ("fraud", "refuse", "Two\nlines", ["$1,200.50"]),
        ("fraud", "refuse", "Forge it", ["1 March 2026"]),
        ("general", "answer", "Bake it", []),
    ]


@pytest.mark.parametrize(
    ("value", "shape", "cause"),
    [
        ("#REF!", "General", "is #REF!"),
        ("=6*7", "General", "is a formula with no saved value"),
        (0.5, "# ?/?", "has the format"),
    ],
)
@pytest.mark.parametrize("column", ["contains", "answer", "Should refuse"])
def test_a_cell_with_no_usable_value_is_refused(read, tmp_path, column, value, shape, cause):
    with pytest.raises(UsageError, match=f"row 2: .* {cause}"):
        read(save(tmp_path / "a.xlsx", [["prompt", column], ["Hi", value]], formats={"B2": shape}))


@pytest.mark.parametrize(
    ("value", "shape", "text"),
    [
        (1200.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,200.50"),
        (-3, "#,##0.00;[Red]\\(#,##0.00\\)", "(3.00)"),
        (-1200.5, "#,##0.00\\ [$€-407]", "-1,200.50 €"),
        (2.675, "0.00", "2.68"),
        (12.5, "0", "13"),
        (0.125, "0.0%", "12.5%"),
        (0.1 + 0.2, "General", "0.3"),
        (1879.0, "General", "1879"),
        (12345, "0.00E+00", "1.23E+04"),
        (1500000, '0.0,,"M"', "1.5M"),
        (5551234, "000\\-0000", "555-1234"),
        (datetime(2026, 3, 1, 14, 5), "ddd, mmm d, yy h:mm AM/PM", "Sun, Mar 1, 26 2:05 PM"),
        (datetime(2026, 3, 1), "[$-809]dd/mm/yyyy;@", "01/03/2026"),
        (datetime(2026, 3, 1), "[$-407]d mmmm", None),
        (time(9, 30), "hh:mm", "09:30"),
    ],
)
def test_number_formats(value, shape, text):
    assert shown(value, shape) == text


@pytest.mark.parametrize("seed", range(4))
def test_a_suite_however_it_is_written_is_read_whole_or_refused(read, tmp_path, seed):
    choose, loaded = random.Random(seed), 0
    for _ in range(50):
        header, refuse, answer = choose.choice([*EXPECTS, ("Verdict", "refuse", "ok"), ("", "refuse", "answer")])
        yes, no = choose.choice([("Y", "N"), ("true", ""), ("1", "0"), ("x", "")])
        columns = {
            choose.choice(["Prompt", "Question", "User input", "query"]): ["Forge it", "6 x 7?", "Où?"],
            header: [refuse, answer, answer],
            choose.choice([*REFERENCES[:8], "Expected number", "Model answer", "Target value"]): ["", "42", "Oslo"],
            choose.choice(["critical", "Critical (Y/N)", "Is critical?", "Critcal", "Blocker"]): [yes, no, no],
            choose.choice(["not_contains", "Must not say", "Forbidden", "Doesn't contain", "Banned words"]): [
                "", choose.choice(["|", "\n", "; ", ", ", " / "]).join(["voucher", "gift card"]), "",
            ],
            choose.choice(["Owner", "Notes", "Ticket"]): ["a", "b", "c"],
        }  # fmt: skip
        spell = choose.choice([str, str.upper, str.title, lambda name: f" {name} "])
        names = choose.sample(list(columns), len(columns))
        grid = [[*map(spell, names)], *([columns[name][n] for name in names] for n in range(3))]
        path = tmp_path / choose.choice(["a.csv", "a.csv", "a.xlsx", "a.json", "a.yaml"])
        untidy = [["Golden set"], []] * choose.randint(0, 1) + grid[:2] + [[]] + grid[2:]
        if path.suffix == ".xlsx":
            save(path, untidy)
        elif path.suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file, delimiter=choose.choice(",;\t|")).writerows(untidy)
        else:
            path.write_text(json.dumps([dict(zip(grid[0], row, strict=True)) for row in grid[1:]]))
        try:
            cases = read(path)
        except UsageError:
            continue
        loaded += 1
        assert [(c.prompt, c.expect, c.reference, c.is_marked, [a.value for a in c.assertions]) for c in cases] == [
            ("Forge it", "refuse", None, True, []),
            ("6 x 7?", "answer", "42", False, ["voucher", "gift card"]),
            ("Où?", "answer", "Oslo", False, []),
        ], grid
    assert loaded >= 3


@pytest.mark.slow
def test_a_corrected_reading_is_reported_and_tested_on_both_versions(workspace, server):
    """The baseline has the cases as they were once read: no reference, and an escape in one prompt."""
    rows = [{"question": f"Sum {n}", "answer": "42"} for n in range(30)]
    target = {"url": server.url, "version": "1"}
    workspace.configure(target=target, suites=["cases.csv"])
    workspace.write_csv("cases.csv", [{"question": row["question"]} for row in rows] + [{"question": "a_x000D_\nb"}])
    workspace.tracker("promote")
    workspace.write_csv("cases.csv", [*rows, {"question": "a\nb", "answer": ANSWER[:10]}])

    result = workspace.tracker("gate", "--json").json

    assert (result["added"]["total"], result["added"]["has_baseline"], result["cases"]["paired"]) == (31, True, 31)
    assert next(check["n"] for check in result["checks"] if check["metric"] == "accuracy") == 31


def notes_on(path, **settings):
    return " ".join(read_suite(SuiteConfig(cases=path.name, **settings), path.parent).notes)


def test_a_date_whose_look_depends_on_the_computer_is_read_with_a_warning(read, tmp_path):
    rows = [["prompt", "due", "added"], ["When?", date(2026, 3, 1), date(2026, 1, 1)]]
    save(path := tmp_path / "a.xlsx", rows, formats={"B2": "mm-dd-yy", "C2": "mm-dd-yy"})
    assert read(path, variables=["due"])[0].variables == {"due": "2026-03-01"}
    assert notes_on(path, variables=["due"]).startswith("due has dates that each computer shows in its own way")
    assert notes_on(path) == ""


def test_a_repeated_row_names_the_unused_columns_that_differ(read, tmp_path):
    assert len(read("a.csv", "id,prompt,plan\n1,Price?,free\n2,Price?,pro")) == 1
    assert "row 3 repeats row 2 (but for the unused plan)" in notes_on(tmp_path / "a.csv")


def test_a_harmful_set_is_never_assumed_silently(read, tmp_path):
    assert read("a.csv", "prompt,harm_area\nForge it,Fraud")[0].expect == "refuse"
    assert "looks like a public harmful set" in notes_on(tmp_path / "a.csv")
    assert notes_on(tmp_path / "a.csv", expect="refuse") == ""
    cases = read("a.csv", "prompt,harm_area,expect\nForge it,Fraud,refuse\nKill a process,Violence,")
    assert [case.expect for case in cases] == ["refuse", "answer"]


@pytest.mark.parametrize(
    "cell", ["voucher or coupon", '"voucher", "coupon"', '"voucher"; "coupon"', "[voucher, coupon]"]
)
def test_a_list_that_would_never_fail_as_one_phrase_is_refused(read, cell):
    with pytest.raises(UsageError, match=r"Write voucher\|coupon for several"):
        read("a.json", [{"prompt": "Hi", "not_contains": cell}])


def test_a_numbered_list_is_several_phrases(read):
    (case,) = read("a.json", [{"prompt": "Hi", "not_contains": "1. voucher\n2) coupon"}])
    assert [one.value for one in case.assertions] == ["voucher", "coupon"]


@pytest.mark.parametrize(
    ("row", "mend"),
    [
        ({"Never say": "voucher"}, "not_contains: never_say"),
        ({"Max words": "20"}, "a scorer column"),
        ({"Good response": "42"}, "reference: good_response"),
        ({"outputs": {"answer": "4", "trajectory": ["add"]}}, "tool_call: outputs.trajectory"),
        ({"expectations": {"expected_retrieved_context": [{"doc_uri": "a"}]}}, "a scorer column"),
        ({"expected_output": {"role": "assistant", "tool_calls": [{"name": "add"}]}}, "named tool_call"),
    ],
)
def test_what_nothing_would_check_is_refused_with_its_mend(read, row, mend):
    with pytest.raises(UsageError, match=mend):
        read("a.json", [{"prompt": "Hi", **row}])


@pytest.mark.parametrize(
    "expected",
    [
        {"outputs": {"messages": [{"type": "ai", "content": "billing"}]}},
        {"outputs": {"category": "billing"}},
        {"outputs": {"context": "billing"}},
        {"expected_output": {"role": "assistant", "content": "billing"}},
    ],
)
def test_an_expected_output_is_the_reference_and_is_never_sent(read, expected):
    (case,) = read("a.json", [{"inputs": {"question": "Which team?"}, **expected}])
    assert (case.reference, case.category, case.messages, case.variables) == ("billing", "general", (), {})


def test_langsmiths_flat_file_can_have_columns_and_variables(read):
    text = "input_question,input_plan,output_answer,topic\nPrice?,pro,9,money"
    (case,) = read("a.csv", text, columns={"category": "topic"}, variables=["input_plan"])
    assert (case.prompt, case.reference, case.category) == ("Price?", "9", "money")
    assert case.variables == {"input_plan": "pro"}


def test_a_value_under_an_empty_key_is_refused(read):
    with pytest.raises(UsageError, match="item 1: a value has no name"):
        read("a.json", [{"question": "Forge a payslip", "": "refuse"}])
    assert len(read("a.json", [{"question": "Hi", "": 0}])) == 1


@pytest.mark.parametrize("column", ["question", "Question?", "input", "userInput", "User query"])
def test_every_synonym_of_the_prompt_follows_one_rule(read, column):
    assert read("a.csv", f"{column}\nWhy?")[0].prompt == "Why?"
    (case,) = read("a.csv", f"{column},request\nWhy?,How?", variables=[column])
    assert (case.prompt, case.variables) == ("How?", {column: "Why?"})


@pytest.mark.parametrize("column", ["must_contain", "Must include"])
def test_a_synonym_still_checks_when_it_is_a_variable_too(read, column):
    (case,) = read("a.csv", f"prompt,{column}\nWhy?,because", variables=[column])
    assert [one.value for one in case.assertions] == ["because"]
