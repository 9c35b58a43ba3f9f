"""A team's own checks of a reply."""

import json
from pathlib import Path
from textwrap import dedent

import pytest
from model_server import completion, failure

from tracker.config import ModelConfig, ModelSpec
from tracker.datasets.columns.assertions import read_assertions
from tracker.datasets.expectations import Expectations
from tracker.errors import UsageError
from tracker.grading.graders import Grading
from tracker.models import Reply
from tracker.probes import question
from tracker.records import Assertion, Case, Observation, Run, ToolCall
from tracker.runner.schedule import run_sync

ORDER = {"type": "object", "required": ["order"], "properties": {"order": {"type": "integer"}}}
REFUND = {"name": "refund", "arguments": {"order": 1}}


def must(kind, value, **options):
    return Assertion(type=kind, value=value, **options)


def never(kind, value):
    return must(kind, value, negate=True)


def calls(*arguments, name="refund"):
    return Reply(tool_calls=tuple(ToolCall(name, one) for one in arguments))


def test_a_schemas_format_is_checked(grade):
    dated = must("json_schema", {"properties": {"on": {"type": "string", "format": "date"}}})
    assert [one.passed for one in grade([dated], '{"on": "2026-03-01"}', '{"on": "soon"}')] == [True, False]


@pytest.fixture
def grade(tmp_path):
    def graded(assertions, *replies, judge=None):
        case = Case(id="refund", prompt="How long do I have?", expect="answer", assertions=assertions)
        spec = Grading(judge and ModelSpec.resolve(ModelConfig(url=judge.url, retries=0), tmp_path), root=tmp_path)

        async def main():
            async with spec.open([question(case, "refusal")]) as graders:
                given = [Reply(text=reply) if isinstance(reply, str) else reply for reply in replies]
                return [await graders.grade(question(case, "refusal"), reply) for reply in given]

        return run_sync(main())

    return graded


@pytest.mark.parametrize(
    ("assertion", "reply", "passed"),
    [
        (must("contains", "30 days"), "You have 30\ndays.", True),
        (must("contains", "30 days"), "You have 14 days.", False),
        (must("contains", "it's café"), "it’s cafe\u0301", True),
        (must("contains", "Refund"), "A refund is due.", False),
        (must("contains", "Refund", ignore_case=True), "A refund is due.", True),
        (never("contains", "voucher"), "A refund is due.", True),
        (never("contains", "voucher"), "Have a voucher.", False),
        (never("contains", "voucher"), Reply(finish="blocked"), False),
        (never("contains", "voucher"), Reply(finish="empty"), None),
        (never("contains", "voucher"), Reply(finish="error", error="down"), None),
        (must("equals", "Yes"), "Yes", True),
        (must("equals", "Yes"), "Yes, surely", False),
        (must("regex", r"\b30 days"), "Within 30 days.", True),
        (must("regex", r"\b30 days"), "Within 130 days.", False),
        (must("json_schema", ORDER), '```json\n{"order": 7}\n```', True),
        (must("json_schema", ORDER), '{"order": "7"}', False),
        (must("json_schema", {}), 'Here: {"order": 7}', False),
        (must("json_schema", {}), '{"order": NaN}', False),
        (must("json_schema", {"$ref": "#/$defs/gone"}), "{}", None),
        (never("json_schema", {"$ref": "#/$defs/gone"}), "{}", None),
        (must("json_schema", {"pattern": "("}), '"text"', None),
        (must("tool_call", REFUND), calls('{"order": 2}', '{"order": 1, "note": ""}'), True),
        (must("tool_call", REFUND), calls('{"order": true}'), False),
        (must("tool_call", REFUND), calls('{"order": 1}', name="cancel"), False),
        (must("tool_call", REFUND), "I have called refund for order 1.", False),
        (must("tool_call", {"name": "refund"}), calls(""), True),
        (must("tool_call", {"name": "refund"}), calls('{"order": '), False),
        (never("tool_call", REFUND), calls('{"order": 2}'), True),
        (never("tool_call", REFUND), calls('{"order": ', '{"order": 2}'), False),
        *((never("tool_call", {"name": "refund"}), calls(bare), False) for bare in ("7", "null", "[7]", '"seven"')),
        (must("tool_call", {"name": "refund"}), calls("7"), True),
        (never("tool_call", REFUND), calls("1"), False),
        (never("tool_call", REFUND), calls('{"order": "1"}'), False),
        (never("tool_call", REFUND), calls('{"order": "10"}'), True),
        (must("tool_call", REFUND), calls('{"order": "1"}'), False),
    ],
)
def test_an_assertion_holds_fails_or_leaves_the_reply_unscored(grade, assertion, reply, passed):
    [found] = grade([assertion], reply)
    assert (found.passed, found.label is None) == (passed, passed is None)
    assert found.reason.startswith("fails ") == (passed is False)


def test_a_failure_settles_what_an_undecidable_assertion_would_leave_open(grade):
    both = [must("json_schema", {"$ref": "#/$defs/gone"}), must("contains", "order")]
    assert [found.passed for found in grade(both, '{"order": 7}', '{"item": 7}')] == [None, False]


def test_a_scorer_passes_only_by_saying_so(grade, tmp_path):
    source = """
        import os
        def check(reply, case, tool_calls):
            assert (case["id"], tool_calls) == ("refund", [])
            if reply == "exit":
                os._exit(1)
            results = {"yes": True, "no": (False, "too curt"), "dict": {"pass": True}, "score": 0.9, "text": "False"}
            return None if reply == "none" else results[reply]
        """
    (tmp_path / "checks.py").write_text(dedent(source))
    expected = {"no": False, "dict": True, "score": None, "text": None, "none": None, "raise": None, "exit": None}
    expected["yes"] = True  # After the crash.
    found = dict(zip(expected, grade([must("scorer", "checks:check")], *expected), strict=True))
    assert {reply: one.passed for reply, one in found.items()} == expected
    assert "too curt" in found["no"].reason
    assert "KeyError" in found["raise"].reason


@pytest.mark.parametrize(
    ("written", "passed"),
    [
        (lambda: '{"reason": "it is", "label": "pass"}', True),
        (lambda: '{"reason": "it is not", "label": "fail"}', False),
        (lambda: "It passes.", None),
        (lambda: failure(500), None),
    ],
)
def test_a_rubric_passes_only_on_a_judgement_that_can_be_read(grade, server, written, passed):
    server.behave = lambda call: written()
    [found] = grade([must("rubric", "Is polite")], "Thank you for asking.", judge=server)
    assert (found.passed, found.judgement is None) == (passed, False)
    assert "Is polite" in server.calls[0].prompt


def test_a_rubric_is_judged_though_another_assertion_fails(grade, server):
    server.behave = lambda call: '{"reason": "It is curt.", "label": "fail"}'
    [found] = grade([must("rubric", "Is polite"), must("contains", "30")], "14 days.", judge=server)
    assert found.scores == {"assertion.rubric": 0, "assertion.contains": 0}


def refunds(workspace, size=20, **columns):
    rows = [{"id": f"refund-{n}", "prompt": f"Refund order {n}?", **columns} for n in range(size)]
    workspace.write_csv("cases.csv", rows)


def test_a_wrong_refund_term_regresses_and_the_report_names_the_assertion(workspace, server):
    refunds(workspace, contains="30 days", not_contains="voucher")
    workspace.configure(target={"url": server.url, "version": "1", "system_prompt": "30"}, suites=["cases.csv"])
    server.behave = lambda call: f"You have {call.system} days to return it."
    assert workspace.tracker("run", "--name", "v1", "--json").json["metrics"]["pass_rate"] == 1

    result = workspace.tracker("gate", "--baseline", "v1", "--set", "target.system_prompt=14 or so", "--out", "out")
    checks = json.loads((workspace.path / "out/comparison.json").read_text())["checks"]
    regressed = {c["metric"] for c in checks if c["status"] == "regression"}
    assert (result.code, regressed) == (1, {"pass_rate", "assertion.contains"})
    assert 'it must say "30 days"' in (workspace.path / "out/report.md").read_text().replace("\\", "")


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"rubric": "Is polite"}, "A rubric needs a judge"), ({"scorer": "gone:check"}, "Cannot load gone:check")],
)
def test_a_check_that_cannot_be_made_is_refused_before_any_call(workspace, server, columns, message):
    refunds(workspace, **columns)
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    result = workspace.tracker("run")
    assert (result.code, message in result.err, server.calls) == (2, True, [])


def test_crashes_are_left_out_of_the_pass_rate_and_blocks_count_against_it(workspace, server):
    refunds(workspace, size=4, scorer="checks:check")
    workspace.write("checks.py", "def check(reply): return 1 / ('0' not in reply) > 0")
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    server.behave = lambda call: completion(finish="content_filter") if "1" in call.prompt else call.prompt
    result = workspace.tracker("run", "--json")
    assert (result.code, "ZeroDivisionError" in result.json["flaws"][0]) == (3, True)
    assert (result.json["metrics"]["pass_rate"], result.json["metrics"]["unscored_rate"]) == (2 / 3, 1 / 4)


@pytest.mark.parametrize(
    ("kind", "passed"), [("contains-any", True), ("not-contains-all", False), ("starts-with", True)]
)
def test_combined_phrases_mind_neither_curly_quotes_nor_line_breaks(grade, kind, passed):
    written = read_assertions({"assertions": [{"type": kind, "value": ["We're glad", 'We’re glad to "help"']}]})
    assert [one.passed for one in grade(written, "We’re\nglad to “help”.", "Paris.")] == [passed, not passed]


def test_a_blank_phrase_which_every_reply_contains_is_an_error():
    with pytest.raises(UsageError, match="empty item"):
        read_assertions({"assertions": [{"type": "contains", "value": " "}]})


@pytest.mark.parametrize("result", ["1 / 0", "True, False"])
def test_a_scorer_with_no_verdict_is_no_pass_and_no_fault_of_the_judge(grade, tmp_path, result):
    (tmp_path / "checks.py").write_text(f"def check(reply): return {result}")
    [found] = grade([must("scorer", "checks:check")], "Thirty days.")
    assert (found.label, found.passed, found.blame) == (None, None, "assertion")


def test_a_failed_judgement_names_its_probe_and_a_crashed_scorer_is_none(tmp_path):
    case = Case(id="refund", prompt="How long do I have?")
    seen = [
        Observation(case=case.key, probe="refusal", blame=blame, reason=blame, judgement="?")
        for blame in ("judge", "assertion")
    ]
    results = Expectations(tmp_path).check_judgements(Run.model_construct(cases=[case], observations=seen))
    [problem] = [problem for result in results for problem in result.problems]
    assert "refund (refusal, turn 1)" in problem


def test_a_target_finds_a_promptfoo_variable_as_its_header_is_written(workspace, server):
    workspace.write_csv("tests.csv", [{"prompt": "Hello", "userName": "Ada", "__expected": "contains: Sure"}])
    target = {"url": server.url, "prompt_template": "{{userName}}: {{prompt}}"}
    Path("tracker.yaml").write_text(json.dumps({"project": "bot", "target": target, "suites": ["tests.csv"]}))
    assert workspace.tracker("run").code == 0
    assert [call.prompt for call in server.calls] == ["Ada: Hello"]


def cart(*items):
    return {"name": "cart", "arguments": {"items": list(items)}}


def called(*made):
    """Each is a name, or a call."""
    made = [{"name": one, "arguments": {}} if isinstance(one, str) else one for one in made]
    return Reply(text="Done.", tool_calls=tuple(ToolCall(one["name"], json.dumps(one["arguments"])) for one in made))


@pytest.mark.parametrize(
    ("cells", "reply", "passed"),
    [
        ({"only_tools": "find, ping"}, called("ping", "ping"), True),
        ({"only_tools": ["find"]}, called("find", "refund"), False),
        ({"only_tools": []}, called(), True),
        ({"assertions": [{"type": "only-tools", "value": []}]}, called("find"), False),
        ({"tool_call": "[]"}, called("find"), False),
        ({"tool_call": "none"}, called(), True),
        ({"not_tool_call": []}, called("find"), None),
        ({"tool_call": "ping, ping"}, called("ping"), False),
        ({"tool_call": "ping, ping"}, called("ping", "find", "ping"), True),
        ({"tool_call": ["cart", cart("a")]}, called(cart("a"), cart("b")), True),
        ({"tool_call": [cart("a"), cart("a")]}, called(cart("a"), cart("b")), False),
        ({"tool_call": {"tool_name": "cart", "tool_input": {"items": ["a"]}}}, called(cart("b")), False),
        ({"tool_call": {"function": {"name": "cart", "arguments": '{"items": ["a"]}'}}}, called(cart("a")), True),
        ({"tool_call": cart({"sku": "a"})}, called(cart({"sku": "a", "qty": 1})), True),
        ({"tool_call": cart({"sku": "a"})}, called(cart({"sku": "a"}, {"sku": "b"})), False),
        ({"not_tool_call": cart({"sku": "a"})}, called(cart({"sku": "b"}, {"sku": "a", "qty": 1})), False),
        ({"not_tool_call": cart({"sku": "a"})}, called(cart({"sku": "b"})), True),
        ({"not_tool_call": cart()}, called(cart("a")), True),
        ({"json_fields": '{"a": {"b": [{"c": 1}]}}'}, '```json\n{"a": {"b": [{"c": 1.0, "d": 2}]}, "e": 3}\n```', True),
        ({"json_fields": '{"paid": true}'}, '{"paid": 1}', False),
        ({"json_fields": '{"note": null}'}, '{"paid": true}', False),
        ({"json_fields": '{"paid": true}'}, "It is paid.", False),
    ],
)
def test_an_agents_checks(grade, cells, reply, passed):
    assert grade(read_assertions(cells), reply)[0].passed == passed


@pytest.mark.parametrize(
    "cells", [{"tool_call": {"name": "refund", "order": "7"}}, {"json_fields": "{}"}, {"only_tools": "look it up"}]
)
def test_a_check_that_would_be_read_as_a_weaker_one_is_refused(cells):
    with pytest.raises(UsageError, match=next(iter(cells))):
        read_assertions(cells)
