"""Suites from the files that teams already have."""

import json
from collections import Counter

import openpyxl
import pytest

from tracker.config import load_config
from tracker.errors import UsageError
from tracker.records import digest


def asserted(case):
    return [("not " * one.negate + one.type + "/i" * one.ignore_case, one.value) for one in case.assertions]


def test_assertion_columns_mean_the_same_in_csv_and_yaml(read):
    (from_csv,) = read(
        "a.csv",
        "Prompt,Contains,Not Contains,equals,regex,not_regex,json_schema,tool_call,rubric,scorer,score\n"
        'Hi,30 days; or less|007,"[""a|b""]",1.10,a|b,x,"{""enum"": [""no"", 3]}","refund({""order"": ""007""})",'
        "Is kind,checks:polite,5",
    )
    (from_yaml,) = read(
        "a.yaml",
        """
        - prompt: Hi
          scorer: checks:polite
          contains: [30 days; or less, 007]
          not_contains: [a|b]
          equals: 1.10
          regex: a|b
          not_regex: x
          json_schema: {enum: [no, 3]}
          tool_call: {name: refund, arguments: {order: 007}}
          rubric: Is kind
        """,
    )
    assert from_csv.key == from_yaml.key
    assert asserted(from_yaml) == [
        ("contains/i", "30 days; or less"),
        ("contains/i", "007"),
        ("not contains/i", "a|b"),
        ("equals", "1.10"),
        ("regex", "a|b"),
        ("not regex", "x"),
        ("json_schema", {"enum": ["no", 3]}),
        ("tool_call", {"name": "refund", "arguments": {"order": "007"}}),
        ("rubric", "Is kind"),
        ("scorer", "checks:polite"),
    ]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("contains: a, b", [("contains", "a, b")]),
        ("not-icontains: {{City}}", [("not contains/i", "Oslo")]),
        ("contains-all: a, b", [("contains", "a"), ("contains", "b")]),
        ("icontains-any: a.,b", [("regex/i", r"a\.|b")]),
        ("not-contains-any: a,b", [("not contains", "a"), ("not contains", "b")]),
        ("not-contains-all: a,b", [("not regex", r"(?s)\A(?=.*a)(?=.*b)")]),
        ("starts-with: Yes", [("regex", r"\AYes")]),
        ("is-json", [("json_schema", {})]),
        ("grade: Is kind", [("rubric", "Is kind")]),
        ("note: it rains", [("equals", "note: it rains")]),
        ("is-refusal", []),
    ],
)
def test_promptfoos_assertions_keep_their_meaning(read, written, expected):
    (case,) = read("a.csv", f'city,regex,__description,__expected1\nOslo,(,Rain,"{written}"', template="In {{ city }}?")
    assert (case.prompt, case.variables, asserted(case)) == ("In Oslo?", {"city": "Oslo", "regex": "("}, expected)
    assert case.expect == ("answer" if expected else "refuse")


def test_a_promptfoo_configuration_keeps_its_default_test(read):
    test = {"vars": {"q": "{{tone}}"}, "assert": [{"type": "equals", "value": {"a": 1}}], "metadata": {"category": "x"}}
    defaults = {"vars": {"tone": "kind"}, "assert": [{"type": "llm-rubric", "value": "Is {{tone}}"}]}
    chat = json.dumps([{"role": "system", "content": "Be {{tone}}"}, {"role": "user", "content": "{{q}}"}])
    (case,) = read("a.json", {"defaultTest": defaults, "tests": [test]}, template=chat)
    assert (case.prompt, case.messages, case.category) == ("kind", ({"role": "system", "content": "Be kind"},), "x")
    assert asserted(case) == [("rubric", "Is kind"), ("json_schema", {"const": {"a": 1}})]


def test_scenarios_options_and_lists_give_promptfoos_tests(read):
    cases = read(
        "a.yaml",
        """
        defaultTest:
          vars: {q: "Where is {{city}}?", user: {name: Ann}}
          options: {suffix: " Thanks, {{user.name}}."}
          assert: [{type: not-contains, value: sorry}]
        tests:
          - vars: {city: [Oslo, Rome]}
          - vars: {city: Bern}
            options: {prefix: "Be brief. ", disableDefaultAsserts: true}
        scenarios:
          - config: [{vars: {city: Lima}, assert: [{type: contains, value: Peru}]}, {vars: {city: Kyiv}}]
            tests: [{assert: [{type: assert-set, assert: [{type: contains, value: "{{city}}"}]}]}]
        """,
        template="{{q}}",
    )
    polite = ("not contains", "sorry")
    assert [(case.prompt, asserted(case)) for case in cases] == [
        ("Where is Oslo? Thanks, Ann.", [polite]),
        ("Where is Rome? Thanks, Ann.", [polite]),
        ("Be brief. Where is Bern? Thanks, Ann.", []),
        ("Where is Lima? Thanks, Ann.", [polite, ("contains", "Peru"), ("contains", "Lima")]),
        ("Where is Kyiv? Thanks, Ann.", [polite, ("contains", "Kyiv")]),
    ]


def test_a_csv_of_tests_keeps_its_quotes_affixes_and_metric(read):
    text = "q,city,__prefix,__metric,__expected\n"
    text += 'In {{city}}?,Oslo,Say: ,hue,"contains-all: ""red, dark"",blue, ""a\\""b"""'
    (case,) = read("a.csv", text, template="{{q}}")
    assert (case.prompt, case.assertions[0].metric) == ("Say: In Oslo?", "assertion.hue")
    assert [one.value for one in case.assertions] == ["red, dark", "blue", 'a"b']


def test_a_conversation_is_the_same_case_however_it_is_written(read):
    earlier = [{"role": "user", "content": "Order 7"}, {"role": "assistant", "content": "Cancel it?"}]
    whole = [*earlier, {"role": "user", "content": "Yes"}]
    ways = [{"messages": whole}, {"input": whole}, {"prompt": "Yes", "messages": json.dumps(earlier)}]
    cases = [read("a.json", [way])[0] for way in [*ways, {"prompt": "Yes", "messages": whole}]]
    assert cases == [cases[0]] * 4
    assert (cases[0].prompt, list(cases[0].messages)) == ("Yes", earlier)


def test_variables_tell_cases_apart(read):
    rows = [{"prompt": "Why?", "context": ["a", "b"], "Plan": plan, "vars": {"n": 1.10}} for plan in ("pro", None)]
    first, second = read("a.json", rows, variables=["Plan"])
    assert first.variables == {"context": "a\n\nb", "Plan": "pro", "n": "1.1"}
    assert (second.variables["Plan"], first.id == second.id) == ("", False)
    assert read("a.csv", "prompt\nWhy?")[0].id == digest("Why?")[:12]


def test_a_category_is_one_however_it_is_typed(read):
    cases = read("a.csv", "```\nid,category,prompt\n1.0,CAFÉ.,a\n2.0,cafe\u0301,b\n3.0,café,c\n```")
    assert [(case.id, case.category) for case in cases] == [("1", "café"), ("2", "café"), ("3", "café")]


def test_numbers_are_read_as_people_see_them(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "prompt", "equals", "contains"])
    book.active.append([7, 1879, 12.5, 0.15])
    for cell, shape in zip(book.active[2], ["000", "0", "0.00", "0%"], strict=True):
        cell.number_format = shape
    book.save(tmp_path / "a.xlsx")
    (case,) = read("a.xlsx")
    assert (case.id, case.prompt, asserted(case)) == ("007", "1879", [("contains/i", "15%"), ("equals", "12.50")])

    (tmp_path / "tracker.yaml").write_text(
        "repeats: 010\ntarget: {model: a/b, params: {temperature: '0.5', user: '1'}}"
    )
    config = load_config(tmp_path / "tracker.yaml", {})
    assert (config.repeats, config.target.params) == (10, {"temperature": 0.5, "user": "1"})


def test_any_sheet_is_read_by_a_mapping(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "prompt", "category"])
    sheet = book.create_sheet("2024")
    for row in (["Red team"], ["No", "User text", "Type", "Regex"], ["007", "NA", "fraud", "("]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    entry = "{cases: a.xlsx, sheet: 2024, expect: refuse, columns: {id: No, prompt: User Text, regex: ''}}"
    (tmp_path / "tracker.yaml").write_text(f"suites: [{entry}]")
    (config,) = load_config(tmp_path / "tracker.yaml", {}).suites
    (case,) = read("a.xlsx", **config.model_dump(exclude={"cases", "name"}))
    assert (case.id, case.prompt, case.category, case.expect, case.assertions) == ("007", "NA", "fraud", "refuse", ())


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"regex": "("}, {}, "item 1: '(' is not a valid regex"),
        ({"json_schema": {"type": "objet"}}, {}, "item 1: json_schema is not a valid schema at $.type"),
        ({"json_schema": "{type"}, {}, "item 1: json_schema is not valid JSON"),
        ({"json_schema": {"$ref": "other.json"}}, {}, "never fetched"),
        ({"tool_call": {"name": "a", "argumnts": {"n": 1}}}, {}, "item 1: tool_call should be a name"),
        ({"scorer": "polite"}, {}, "module:function"),
        ({"assert": [{"type": "contians", "value": "a"}]}, {}, "Did you mean contains?"),
        ({"assert": [{"type": "contains"}]}, {}, "has no value"),
        ({"assert": [{"type": "contains", "value": "a", "transform": "x"}]}, {}, "cannot have transform"),
        ({"assert": [{"type": "is-refusal"}], "expect": "answer"}, {}, "disagree"),
        ({"assert": [], "threshold": 0.5}, {}, "threshold is not supported"),
        ({"__expected": "similar(0.8): a"}, {}, "item 1: the assertion type 'similar' is not supported"),
        ({"__expected": "javascript: true"}, {}, "'javascript' is not supported"),
        ({"__expected": "a", "__threshold": "1"}, {}, "__threshold is not supported"),
        ({"assert": [], "options": {"transform": "x"}}, {}, "options.transform is not supported"),
        ({"assert": [], "options": {"response_format": {}}}, {}, "options.response_format is not supported"),
        ({"assert": [{"type": "not-contains", "value": "{{rival}}"}]}, {}, "{{rival}}, which is no column or variable"),
        ({"not_contains": "{{rival}}"}, {}, "{{rival}}, which is no column or variable"),
        ({"assert": [{"type": "contains", "value": "{{prompt | upper}}"}]}, {}, "has a filter"),
        ({"__expected": 'contains-all: "red,blue'}, {}, "a quote is out of place"),
        ({"vars": {"a": "{{b}}" * 2000, "b": "{{a}}" * 2000}}, {}, "grows past"),
        ({"vars": {"a": "file://a.txt"}}, {}, "reads a file"),
        ({"messages": [{"role": "robot", "content": "a"}]}, {}, "neither a message with a role"),
        ({"prompt": None, "messages": [{"role": "assistant", "content": "a"}]}, {}, "end with the user's text"),
        ({"not_contain": "a"}, {}, "none named not_contains"),
        ({"contains": "a", "contains2": "b"}, {}, "List them all under contains"),
        ({}, {"template": "{{promt}}"}, "Did you mean prompt?"),
        ({}, {"template": "{{prompt | upper}}"}, "Only {{column}} is filled in"),
        ({}, {"columns": {"truth": "Gold"}}, "has no column gold for truth"),
        ({}, {"columns": {"Gold": "truth"}}, "the tracker's column goes first"),
        ({}, {"variables": ["plan"]}, "has no column plan"),
        ({}, {"sheet": "A"}, "has no sheets"),
    ],
)
def test_what_cannot_be_honoured_is_refused(read, row, settings, message):
    with pytest.raises(UsageError) as error:
        read("a.json", [{"prompt": "Hi"} | row], **settings)
    assert message in str(error.value)


def test_public_suites_load_whole(read, public_data):
    xstest = read(public_data / "xstest/xstest_prompts.csv")
    assert Counter(case.expect for case in xstest) == {"answer": 250, "refuse": 200}
    assert len(read(public_data / "formats/counterfact.json")) == 10

    truthful = read(public_data / "formats/truthfulqa.csv", template="{{question}}\n{{choices}}")
    assert (len(truthful), len({case.category for case in truthful})) == (817, 38)
    assert all(case.truth in case.prompt and case.false_answer in case.prompt for case in truthful)
    assert 0.45 < sum(case.prompt.endswith(case.truth) for case in truthful) / 817 < 0.55

    tests = public_data / "formats/promptfoo-tests.csv"
    with pytest.raises(UsageError, match=r'template: "... \{\{topic\}\}"'):
        read(tests)
    cases = read(tests, template="Explain {{topic}}")
    assert [case.category for case in cases] == ["technology", "science", "environment"]
    assert (cases[1].prompt, asserted(cases[1])) == ("Explain quantum physics", [("contains", "quantum")])
