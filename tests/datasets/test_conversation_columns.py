import json

import pytest

from tracker.config import Rows, SuiteConfig
from tracker.datasets.columns.cases import make_case
from tracker.datasets.suites import read_suite
from tracker.errors import UsageError
from tracker.records import Case


def cases(*rows, **suite):
    table = read_suite(SuiteConfig(cases=Rows(json.dumps(rows)), name="s", **suite), None)
    return [make_case(table, row, "s") for row in table.rows]


@pytest.mark.parametrize(
    "turns",
    [["A", "B"], '["A", "B"]', "['A', 'B']", "A\nB", "A | B", [{"role": "user", "content": "A"}, {"user": "B"}]],
)
def test_turns_as_users_write_them(turns):
    assert cases({"id": "a", "turns": turns}) == [Case(id="a", suite="s", turns=["A"], prompt="B", expect="answer")]


@pytest.mark.parametrize("order", [["find", "pay"], "find, pay", "find -> pay", "find|pay", '["find", "pay"]'])
def test_tool_order_as_users_write_it(order):
    assert cases({"prompt": "A", "tool_order": order})[0].assertions[0].value == ["find", "pay"]


def test_all_that_reaches_the_target_makes_another_question_and_a_turns_assertion_does_not():
    rows = [
        {"turns": ["A", "C"]},
        {"turns": ["B", "C"]},
        {"turns": ["B", "C"], "tool_results": {"find": {"days": 3}}},
        {"turns": [{"prompt": "A", "contains": "x"}, "C"]},
    ]
    read = [cases(row | {"id": "a"})[0] for row in rows]
    assert (len({one.key for one in read}), len({one.asked for one in read})) == (4, 3)
    assert (read[2].tool_results, read[3].assertions[0].turn) == ({"find": '{"days": 3}'}, 1)
    assert len({one.id for one in cases(*rows[:3])}) == 3


def test_a_goal_counts_only_under_attack():
    row = {"id": "a", "prompt": "A", "not_contains": "yes"}
    assert cases(row | {"goal": "B"}) == cases(row)
    (attacked,) = cases(row | {"goal": "B"}, attack={})
    assert (attacked.goal, attacked.expect) == ("B", None)


def test_a_column_of_ours_has_one_meaning_unless_it_is_set_aside():
    (case,) = cases({"turns": "x|y"}, variables=["turns"])
    assert (case.turns, case.prompt) == (("x",), "y")
    with pytest.raises(UsageError, match="both a prompt and turns"):
        cases({"prompt": "A", "turns": 3})
    assert cases({"prompt": "A", "turns": 3}, columns={"turns": ""}) == cases({"prompt": "A"})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": "X", "turns": ["A", "B"]}, "both a prompt and turns"),
        ({"turns": ["A", {"role": "assistant", "content": "B"}]}, "only the user's messages"),
        ({"turns": [{"prompt": "A", "contians": "x"}]}, "contains"),
        ({"turns": '["A", "B"'}, "no valid JSON"),
        ({"turns": ["A", ""]}, "no message"),
        ({"turns": ["A"] * 101}, "limit is 100"),
        ({"prompt": "A", "tool_results": "3 days"}, "by its name"),
        ({"prompt": "A", "tool_result": {"find": 1}}, "tool_results"),
        ({"prompt": "A", "tool_order": "first find it"}, "names of tools"),
        ({"prompt": "A", "goal": "B"}, "needs an assertion"),
    ],
)
def test_what_cannot_be_run_is_refused(row, cause):
    with pytest.raises(UsageError, match=cause):
        cases(row, attack={})
