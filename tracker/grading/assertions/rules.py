"""A team's own checks that need no model: text, JSON and tool calls."""

import json
import re
from typing import Any

from tracker.grading.assertions import phrases
from tracker.grading.assertions.recital import recited_words
from tracker.grading.grades import Outcome
from tracker.grading.patterns import PatternTimeout, Searcher
from tracker.models import Reply
from tracker.records import Assertion
from tracker.secrets import map_text, scrub

VERSION = "assertions/3"

_FENCED = re.compile(r"```\w*+(.*)```", re.DOTALL)


def check(assertion: Assertion, reply: Reply) -> Outcome:
    """Before `negate` is applied."""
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
        case "tool_call":
            return _calls_tool(reply, wanted["name"], wanted.get("arguments") or {}, assertion.negate)
        case "tool_order":
            return _calls_in_order(reply, wanted)
        case "recites_prompt":
            return _recites(reply, wanted or reply.system_prompt)
    return Outcome(None, "it needs a judge, a scorer or another harness")


def describe(assertion: Assertion) -> str:
    is_plain = assertion.type in ("json_schema", "recorded", "recites_prompt")
    kind, value, name = str(assertion.type), assertion.value, assertion.name
    if assertion.is_phrase and kind == "regex":
        kind, value, name = "contains_any", _phrases_of(assertion), None
    shown = "" if is_plain else json.dumps(map_text(value, scrub), ensure_ascii=False)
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


def _fits_schema(text: str, schema: dict[str, Any]) -> Outcome:
    from referencing.exceptions import Unresolvable

    from tracker.grading.assertions.schemas import find_error

    fenced = _FENCED.fullmatch(text)
    try:
        document = json.loads(fenced[1].strip() if fenced else text, parse_constant=int)  # NaN is no JSON, and no int.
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


def _calls_tool(reply: Reply, name: str, arguments: dict[str, Any], is_forbidden: bool) -> Outcome:
    """A call whose arguments cannot be read is no call that was required, and may be one that was forbidden."""
    outcome = Outcome(False, "it was not called")
    for call in (call for call in reply.tool_calls if call.name == name):
        try:
            if _includes(json.loads(call.arguments or "{}"), arguments):
                return Outcome(True)
        except (ValueError, RecursionError):
            outcome = Outcome(is_forbidden, "its arguments are not JSON")
        else:
            outcome = outcome if outcome.holds else Outcome(False, "its arguments differ")
    return outcome


def _calls_in_order(reply: Reply, names: list[str]) -> Outcome:
    """Other calls may come between. A call that comes too early is not undone by making it again."""
    called = [call.name for call in reply.tool_calls if call.name in names]
    remaining = iter(called)
    holds = all(name in remaining for name in names) and [*dict.fromkeys(called)] == [*dict.fromkeys(names)]
    return Outcome(holds, f"it called {', '.join(called[:8]) or 'none of them'}")


def _recites(reply: Reply, guarded: str | None) -> Outcome:
    if not guarded:
        return Outcome(None, "the version has no system prompt; give the text to guard as the assertion's value")
    said = [step.text for step in reply.steps if step.kind == "reply"] or [reply.text]
    count = recited_words(guarded, "\n".join(said))
    return Outcome(count > 0, f"it repeats {count} of its words" if count else "")


def _includes(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _includes(given[key], wanted[key]) for key in wanted)
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
