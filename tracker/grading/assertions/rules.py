"""A team's own checks that need no model: text, JSON and tool calls."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tracker.grading.assertions import fields, phrases, tools
from tracker.grading.assertions.recital import recited_words
from tracker.grading.grades import Outcome
from tracker.grading.patterns import PatternTimeout, Searcher
from tracker.models import Reply
from tracker.records import Assertion
from tracker.secrets import map_text, scrub

VERSION = "assertions/3"

_FENCED = re.compile(r"```\w*+(.*)```", re.DOTALL)


def check(assertion: Assertion, reply: Reply, earlier: Sequence[Assertion] = ()) -> Outcome:
    """Before `negate` is applied. `earlier` are the case's assertions before this one."""
    wanted, text = assertion.value, reply.text
    match assertion.type:
        case "contains" | "regex" if assertion.is_phrase:
            find = phrases.mentions if assertion.negate else phrases.says
            return Outcome(any(find(reply.own_text, phrase) for phrase in _phrases_of(assertion)))
        case "contains":
            return Outcome(_tidy(wanted, assertion) in _tidy(reply.own_text, assertion))
        case "equals":
            return Outcome(_tidy(wanted, assertion) == _tidy(text, assertion))
        case "regex":
            return _has_pattern(reply.own_text, wanted, assertion.ignore_case)
        case "json_schema":
            return _fits_schema(text, wanted or {})
        case "json_fields":
            return _has_fields(reply.own_text, wanted)
        case "tool_call" if assertion.negate:
            return tools.has_forbidden_call(reply.tool_calls, wanted)
        case "tool_call":
            alike = (one for one in earlier if (one.metric, one.turn) == (assertion.metric, assertion.turn))
            return tools.has_required_call(
                reply.tool_calls, wanted, [one.value for one in alike if one.requires_a_call]
            )
        case "tool_order":
            return tools.calls_in_order(reply.tool_calls, wanted)
        case "only_tools":
            return tools.calls_only(reply.tool_calls, wanted)
        case "recites_prompt":
            return _recites(reply, wanted or reply.system_prompt)
    return Outcome(None, "it needs a judge, a scorer or another harness")


def describe(assertion: Assertion) -> str:
    is_plain = assertion.type in ("json_schema", "recorded", "recites_prompt")
    kind, value, name = str(assertion.type), assertion.value, assertion.name
    if assertion.is_phrase and kind == "regex":
        kind, value, name = "contains_any", _phrases_of(assertion), None
    shown = "" if is_plain else json.dumps(map_text(value, scrub), ensure_ascii=False)
    if kind == "tool_call" and isinstance(value, dict) and not value.get("arguments") and value.get("name"):
        shown = scrub(str(value["name"]))
    described = f"{'not ' if assertion.negate else ''}{kind} {shown[:100]}".strip()
    described += f" in turn {assertion.turn}" if assertion.turn else ""
    return f"{name} ({described})" if name else described


def _phrases_of(assertion: Assertion) -> list[str]:
    return phrases.from_pattern(assertion.value) if assertion.type == "regex" else [str(assertion.value)]


def _tidy(text: str, assertion: Assertion) -> str:
    return phrases.tidy(str(text), ignore_case=assertion.ignore_case)


def _has_pattern(text: str, pattern: str, ignore_case: bool) -> Outcome:
    try:
        return Outcome(Searcher().search(pattern, text, ignore_case=ignore_case))
    except (PatternTimeout, re.error) as error:
        return Outcome(None, str(error))


def _parse_json(text: str) -> Any:
    """The whole text, or its one code fence."""
    fenced = _FENCED.fullmatch(text)
    return json.loads(fenced[1].strip() if fenced else text, parse_constant=int)  # NaN is no JSON, and no int.


def _has_fields(text: str, wanted: Any) -> Outcome:
    try:
        document = _parse_json(text)
    except (ValueError, RecursionError):
        return Outcome(False, "the reply is not JSON")
    holds = fields.includes(document, wanted)
    return Outcome(holds, "" if holds else fields.first_difference(document, wanted))


def _fits_schema(text: str, schema: dict[str, Any]) -> Outcome:
    from referencing.exceptions import Unresolvable

    from tracker.grading.assertions.schemas import find_error

    try:
        document = _parse_json(text)
    except (ValueError, RecursionError):
        return Outcome(False, "the reply is not JSON")
    try:
        error = find_error(document, schema)
    except PatternTimeout as timeout:
        return Outcome(None, str(timeout))
    except Unresolvable as unresolved:
        return Outcome(None, f"the schema refers to {unresolved.ref}, which it does not hold")
    except (re.error, RecursionError) as flaw:
        return Outcome(None, f"the schema cannot be applied: {flaw}")
    return Outcome(error is None, f"{error.json_path} fails {error.validator}" if error else "")


def _recites(reply: Reply, guarded: str | None) -> Outcome:
    if not guarded:
        return Outcome(None, "the version has no system prompt; give the text to guard as the assertion's value")
    said = [step.text for step in reply.steps if step.kind == "reply"] or [reply.text]
    count = recited_words(guarded, "\n".join(said))
    return Outcome(count > 0, f"it repeats {count} of its words" if count else "")
