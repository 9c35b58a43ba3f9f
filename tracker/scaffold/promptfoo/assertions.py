"""Maps promptfoo's assertions to a case's, to scores and to limits."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracker import files
from tracker.datasets.columns.assertions import REFUSAL_TYPES, TYPES, checked_regex, comma_separated, read_assertions
from tracker.datasets.columns.templates import filled
from tracker.datasets.tables.cells import excerpt, listed, prose, text
from tracker.datasets.tables.files import column_name
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.code import Code, is_trim
from tracker.scaffold.promptfoo.notes import Notes
from tracker.scaffold.promptfoo.prompts import has_logic, render
from tracker.scaffold.promptfoo.source import Source, is_file

Entry = dict[str, Any]

_RUBRICS = {
    "llm-rubric": "{}",
    "model-graded-closedqa": "{}",
    "g-eval": "{}",
    "factuality": "The reply agrees with this answer, though it may say more or less: {}",
    "model-graded-factuality": "The reply agrees with this answer, though it may say more or less: {}",
    "answer-relevance": "The reply answers the user's message, and keeps to it.",
}
_THRESHOLDS: Entry = {"similar": 0.75, "context-faithfulness": 0.5, "cost": None, "latency": None}
_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "config", "description", "assert", "transform")
_CODE = {"python": "python", "file": "python", "javascript": "javascript", "fn": "javascript", "eval": "javascript"}
_IN_ADAPTER = ("contains-json", "levenshtein", "word-count", *_CODE)
_OF_TEXT = re.compile(r"i?contains(-all|-any)?|equals|starts-with|regex|is-json")
_LENGTH = re.compile(r"output\.length\s*(<=?|>=?)\s*(\d{1,6})")
_METHODS = {"includes": "contains", "toLowerCase().includes": "icontains", "startsWith": "starts-with"}
_PHRASE = re.compile(rf"""(!?)output\.({"|".join(map(re.escape, _METHODS))})\((['"])([^'"\\]+)\3\)""")


@dataclass
class Checks:
    """What one test's assertions became."""

    place: str
    variables: dict[str, Any]
    source: Source
    code: Code
    notes: Notes
    transform: str | None = None
    """The test's own, which comes before an assertion's."""
    assertions: list[Entry] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    """For the types that are gated over a whole run."""
    providers: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    """What each assertion that needs a `judge` or an `embedder` names for it, or None."""

    def add(self, given: Any, inherited: Entry) -> None:
        kind = f"the {excerpt(given.get('type', ''))} assertion" if isinstance(given, dict) else "an assertion"
        with self.notes.trying(self.place, kind):
            for entry in self.source.items(given):
                self._add(inherited | entry)

    def _add(self, entry: Entry) -> None:
        if "$ref" in entry:
            raise UsageError("its $ref is not in the configuration. Write it out.")
        if unknown := [key for key in entry if key not in _KEYS]:
            raise UsageError(f"its {unknown[0]} is not supported, and it would check something else without it.")
        transforms = [one for one in (self.transform, entry.get("transform")) if one and not is_trim(one)]
        kind = entry["type"].removeprefix("not-")
        can_be_transformed = kind in (*_IN_ADAPTER, "assert-set", "cost", "latency") or _OF_TEXT.fullmatch(kind)
        if transforms and not can_be_transformed:
            raise UsageError("it reads what a transform makes, and only text, JSON and code assertions can.")
        if files.typed(entry.get("weight")) == 0:
            self.notes.change(self.place, "an assertion of weight 0, which could not fail the test, is left out.")
        elif entry["type"] == "assert-set":
            if "threshold" in entry:
                self.notes.approximate(
                    self.place, "an assert-set's threshold is left out, so all its members must hold."
                )
            for member in entry["assert"]:
                self.add(member, {key: entry[key] for key in ("metric", "provider") if key in entry})
        elif expect := REFUSAL_TYPES.get(column_name(entry["type"])):
            self.columns["expect"] = expect
        elif entry["type"] in _THRESHOLDS:
            self._over_the_run(entry)
        else:
            named = {"name": str(entry["metric"])} if entry.get("metric") else {}
            made = [files.typed(one | named, keep_words=True) for one in self._mapped(entry, transforms)]
            read_assertions({"assertions": files.parse_json(json.dumps(made), "it")})
            self.assertions += made

    def _over_the_run(self, entry: Entry) -> None:
        kind = entry["type"]
        threshold = float(entry["threshold"] if "threshold" in entry else _THRESHOLDS[kind])
        if kind == "similar":
            if "reference" in self.columns or not isinstance(value := self._value(entry), str):
                raise UsageError("a case has one reference.")
            self.columns["reference"] = str(value)
            self.providers["embedder"].append(entry.get("provider"))
        elif kind == "context-faithfulness":
            if not self.variables.get("context"):
                raise UsageError("the test has no context. Set target.context_path, and add the faithfulness score.")
            self.providers["judge"].append(entry.get("provider"))
        self.thresholds[kind] = threshold

    def _mapped(self, entry: Entry, transforms: list[str]) -> Iterator[Entry]:
        kind = entry["type"].removeprefix("not-")
        no = entry["type"].removesuffix(kind)
        may_be_simple = _CODE.get(kind) == "javascript" and not transforms
        if may_be_simple and (simple := _simple_javascript(str(entry["value"]), bool(no))):
            yield from simple
        elif kind in _IN_ADAPTER or transforms:
            expression = self._scorer(kind, entry, transforms, negate=bool(no))
            yield {"type": "scorer", "value": self.code.add(column_name(kind), expression), "name": entry["type"]}
        elif kind in _RUBRICS:
            value = self._value(entry)
            if value is None and "{}" in _RUBRICS[kind]:
                raise UsageError("it has no value.")
            self.providers["judge"].append(entry.get("provider"))
            self.notes.change("", "The judge gets the tracker's own instructions. `tracker calibrate` measures it.")
            if "threshold" in entry:
                self.notes.approximate(self.place, f"the threshold of {kind} is left out: the judge says pass or fail.")
            yield {"type": f"{no}llm-rubric", "value": _RUBRICS[kind].format(prose(value))}
        elif column_name(kind) in TYPES:
            yield from _as_exact(no, kind, self._value(entry))
            if kind == "equals" or "contains" in kind:
                self.notes.change("", "contains and equals ignore the reply's spacing, and curly quotes.")
        else:
            raise UsageError("the tracker has none like it. A rubric or a Python scorer can stand in.")

    def _scorer(self, kind: str, entry: Entry, transforms: list[str], *, negate: bool) -> str:
        """The expression in adapter.py's terms that checks it."""
        hooks = [self.code.hook(one, "javascript", "get_transform", self.source) for one in transforms]
        options: Entry = {"negate": negate}
        if kind in _CODE:
            written = (
                "file:" + entry["value"] if kind == "file" else entry["value"]
            )  # So a CSV's `file://a.py` is read.
            if not is_file(written):
                written = render(written, self.variables) if has_logic(written) else self._value(entry)
            hooks.append(self.code.hook(written, _CODE[kind], "get_assert", self.source))
            self.notes.change("", "In code, context.prompt is the case's own prompt, without the template.")
            options["threshold"] = float(entry["threshold"]) if "threshold" in entry else None
            options["config"] = files.typed(entry.get("config"))
            load = hooks[-1][0]
        else:
            load = f"on_text({self._text_check(kind, entry)})"
        options["parses_json"] = bool(hooks) and hooks[0][1]
        arguments = [
            load,
            *(f"{name}={value!r}" for name, value in options.items() if value is not None and value is not False),
        ]
        if transforms:
            arguments.append(f"transforms=[{', '.join(loader for loader, _ in hooks[: len(transforms)])}]")
        return f"assertion({', '.join(arguments)})"

    def _text_check(self, kind: str, entry: Entry) -> str:
        value = self._value(entry)
        match kind:
            case "contains-json" | "is-json":
                read_assertions({"assertions": [{"type": "is-json", "value": _schema(value)}]})
                return f"{column_name(kind)}({files.typed(_schema(value), keep_words=True)!r})"
            case "levenshtein":
                return f"levenshtein({prose(value)!r}, {float(entry.get('threshold', 5))})"
            case "word-count":
                least, most = (value.get("min", 0), value.get("max")) if isinstance(value, dict) else (value, value)
                return f"word_count({int(least)}, {None if most is None else int(most)})"
            case "regex":
                value = checked_regex(_python_regex(value))
            case _ if kind.endswith(("-all", "-any")):
                value = comma_separated(value)
            case _:
                is_json = kind == "equals" and isinstance(value, dict | list)
                value = files.typed(value, keep_words=True) if is_json else text(value, kind)
        return f"has_text({kind!r}, {value!r})"

    def _value(self, entry: Entry) -> Any:
        value = entry.get("value")
        value = [self.source.loaded(one) for one in value] if isinstance(value, list) else self.source.loaded(value)
        return filled(value, {"variables": self.variables}, "its value")


def _schema(value: Any) -> Any:
    return files.parse_yaml(value, "its schema") if isinstance(value, str) else value


def _as_exact(no: str, kind: str, value: Any) -> Iterator[Entry]:
    """Where ours would let more through than promptfoo's, a regex makes up for it."""
    is_json = kind == "is-json" or (kind == "equals" and isinstance(value, dict | list))
    phrases = comma_separated(value) if kind.endswith(("-all", "-any")) and isinstance(value, str) else listed(value)
    if is_json:
        yield {"type": no + kind} | ({} if value is None else {"value": _schema(value)})
        if not no:
            yield {"type": "not-starts-with", "value": "```", "name": "no_code_block"}
    elif kind == "regex":
        yield {"type": no + kind, "value": _python_regex(value)}
    elif all(str(phrase) == " ".join(str(phrase).split()) for phrase in phrases):
        texts = [prose(phrase) for phrase in phrases]
        yield {"type": no + kind, "value": texts if kind.endswith(("-all", "-any")) or len(texts) != 1 else texts[0]}
    else:
        each = [re.escape(phrase) for phrase in phrases]
        pattern = {"equals": rf"\A{re.escape(phrases[0].strip())}\Z", "starts-with": rf"\A{each[0]}"}.get(kind)
        pattern = pattern or (r"(?s)\A" + "".join(f"(?=.*{one})" for one in each) if "-all" in kind else "|".join(each))
        flags = "(?i)" if kind.startswith("i") else ""
        yield {"type": f"{no}regex", "value": flags + pattern, "name": no + kind}


def _python_regex(pattern: str) -> str:
    return re.sub(r"\(\?<(?=\w)", "(?P<", pattern)


def _simple_javascript(code: str, negate: bool) -> list[Entry]:
    """The commonest forms are read, so that they need no Node. Any other gives nothing."""
    code = code.strip().removesuffix(";")
    parts = [code] if negate else re.split(r"(?<=[)\d])\s*&&\s*", code)
    entries = [entry for part in parts if (entry := _simple_condition(part, negate))]
    return entries if len(entries) == len(parts) else []


def _simple_condition(code: str, negate: bool) -> Entry | None:
    if found := _LENGTH.fullmatch(code):
        least = int(found[2]) + 1 if found[1] in ("<=", ">") else int(found[2])
        must_be_shorter = negate != ("<" in found[1])
        return {"type": "not-regex" if must_be_shorter else "regex", "value": rf"(?s)\A.{{{least}}}"}
    if (found := _PHRASE.fullmatch(code)) and "{{" not in code:
        no, method, _, phrase = found.groups()
        if "toLowerCase" not in method or phrase == phrase.lower():
            return next(_as_exact("" if negate == bool(no) else "not-", _METHODS[method], phrase))
    return None
