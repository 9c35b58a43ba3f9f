"""A team's patterns mean what they do in `re`, and cannot hang a run."""

import json
import re
from collections import deque

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jsonschema.validators import validator_for
from support import prompts

from tracker.grading import patterns
from tracker.grading.assertions.rules import check
from tracker.models import Reply
from tracker.project import Project
from tracker.records import Assertion

SLOW, TRAP = r"^(a|aa)+$", "a" * 80 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.fixture(autouse=True)
def _short_limits(monkeypatch):
    monkeypatch.setattr(patterns, "_timeouts", deque(maxlen=3))
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.1)


def outcome(kind, value, text, **options):
    return check(Assertion(type=kind, value=value, **options), Reply(text=text))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("ignore_case", [False, True])
@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("Hello {i}", "Hello Ann"),
        ("ab{e<=1}", "ax"),
        ("[[:digit:]]", "7"),
        ("[a&&b]", "&"),
        (r"\bm\b", "20 m²"),
        (r"^\w+$", "हिंदी"),
        (r"[^\W\d]", "½"),
        (r"a\sb", "a\x1fb"),
        ("yapamıyorum", "YAPAMIYORUM"),
        ("istanbul", "İSTANBUL"),
        ("straße", "STRASSE"),
        ("(?x) a \u3000 b # [", "ab"),
        (r"(?a)\bé", "aé"),
        (r"\N{BULLET}{2,}", "••"),
    ],
)
def test_a_pattern_that_the_regex_package_reads_otherwise_keeps_its_meaning(pattern, text, ignore_case):
    expected = bool(re.search(pattern, text, re.IGNORECASE * ignore_case))
    assert outcome("regex", pattern, text, ignore_case=ignore_case).holds is expected


LETTERS = "aiIıİß²\u0301 _-1&|{}[]\n\x1c"
SYNTAX = r"^ $ . * + ? ( ) \w \W \s \S \b \B \1 [^ [a-z] [\w-] [^\S] (?= (?<! {e} {,2}"
PIECES = [*LETTERS, *SYNTAX.split()]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.text(LETTERS, min_size=1), st.booleans())
def test_any_pattern_agrees_with_re(pattern, text, ignore_case):
    try:
        expected = bool(re.search(pattern, text, re.IGNORECASE * ignore_case))
    except re.error:
        assume(False)
    assert outcome("regex", pattern, text, ignore_case=ignore_case).holds is expected


@pytest.mark.parametrize(
    ("schema", "document"),
    [
        ({"pattern": SLOW}, TRAP),
        ({"not": {"pattern": SLOW}}, TRAP),
        ({"propertyNames": {"pattern": SLOW}}, {TRAP: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {TRAP: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW: {}}}]}, {TRAP: 1}),
        ({"$schema": DRAFT_7, "pattern": SLOW, "items": {"$ref": "#"}}, [[TRAP]]),
    ],
)
def test_no_pattern_of_a_schema_escapes_the_limit(schema, document):
    found = outcome("json_schema", schema, json.dumps(document))
    assert (found.holds, SLOW in found.detail) == (None, True)


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {"^x": {"type": "integer"}, "a$": {"minimum": 2}}, "additionalProperties": False},
        {"allOf": [{"patternProperties": {"^x": {}}}], "unevaluatedProperties": False},
        {"patternProperties": {"^x": {"type": "integer"}}, "items": {"$ref": "#/patternProperties/^x"}},
        {"$schema": DRAFT_7, "items": [{"type": "integer"}, {"$ref": "#"}], "dependencies": {"xa": ["y"]}},
        {"$schema": "http://json-schema.org/draft-04/schema#", "additionalProperties": False, "pattern": "^x"},
        {"const": {"$schema": "x"}},
        {"uniqueItems": True},
    ],
)
def test_a_schema_gives_what_jsonschema_alone_would(schema):
    objects = [{"xa": 1}, {"xa": 2}, {"x.": "1"}, {"y": 1}, {"": 1}, {"$schema": "x"}, {}]
    for document in [*objects, "xa", "y", [1, 1.0], [1, True], [1, ["a"]], [{"a": [0]}, {"a": [0]}], [[], {}]]:
        expected = validator_for(schema)(schema).is_valid(document)
        assert outcome("json_schema", schema, json.dumps(document)).holds is expected, document


def test_long_replies_that_took_hours_are_graded():
    assert outcome("json_schema", {}, "```" + " " * 100_000 + "x").holds is False
    assert outcome("json_schema", {"uniqueItems": True}, json.dumps([{"n": n} for n in range(50_000)])).holds


def test_time_outs_shorten_the_limit_and_leave_their_replies_unscored(configured, server):
    server.behave = lambda call: "No." if call.prompt == "billing 0" else TRAP
    project = configured([row | {"not_regex": SLOW} for row in prompts(billing=12)])
    result = project.tracker("run", "--name", "v1")
    assert (result.code, SLOW in result.err + result.out) == (3, True)

    observations = Project().store.runs.load("v1").observations
    assert [o.response for o in observations if o.passed] == ["No."]
    limits = sorted(re.search(r"within (\S+) s", o.reason)[1] for o in observations if o.label is None)
    assert limits == ["0.01"] * 8 + ["0.1"] * 3
