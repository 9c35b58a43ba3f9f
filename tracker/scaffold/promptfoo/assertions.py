"""Maps promptfoo's assertions to a case's, to scores and to limits."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracker import files
from tracker.datasets.columns.assertions import REFUSAL_TYPES, TYPES, comma_separated, read_assertions
from tracker.datasets.columns.templates import filled
from tracker.datasets.tables.cells import excerpt, listed, prose
from tracker.datasets.tables.files import column_name
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.code import Code
from tracker.scaffold.promptfoo.notes import Notes
from tracker.scaffold.promptfoo.source import FILE, Source, is_file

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
_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "config", "description", "assert")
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
        if files.typed(entry.get("weight")) == 0:
            self.notes.change(self.place, "an assertion of weight 0, which could not fail the test, is left out.")
        elif entry["type"] == "assert-set":
            if "threshold" in entry:
                self.notes.lose(self.place, "an assert-set's threshold is left out, so all its members must hold.")
            for member in entry["assert"]:
                self.add(member, {key: entry[key] for key in ("metric", "provider") if key in entry})
        elif expect := REFUSAL_TYPES.get(column_name(entry["type"])):
            self.columns["expect"] = expect
        elif entry["type"] in _THRESHOLDS:
            self._over_the_run(entry)
        else:
            named = {"name": str(entry["metric"])} if entry.get("metric") else {}
            made = [files.typed(one | named, keep_words=True) for one in self._mapped(entry)]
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

    def _mapped(self, entry: Entry) -> Iterator[Entry]:
        kind = entry["type"].removeprefix("not-")
        no = entry["type"].removesuffix(kind)
        if kind in ("javascript", "fn", "eval"):
            code = str(entry["value"]).strip().removesuffix(";")
            parts = [code] if no else re.split(r"(?<=[)\d])\s*&&\s*", code)
            yield from (_from_javascript(part, bool(no)) for part in parts)
        elif expression := self._python(kind, entry):
            yield {"type": f"{no}scorer", "value": self.code.add(column_name(kind), expression), "name": entry["type"]}
        elif kind in _RUBRICS:
            value = self._value(entry)
            if value is None and "{}" in _RUBRICS[kind]:
                raise UsageError("it has no value.")
            self.providers["judge"].append(entry.get("provider"))
            self.notes.change("", "The judge gets the tracker's own instructions. `tracker calibrate` measures it.")
            if "threshold" in entry:
                self.notes.lose(self.place, f"the threshold of {kind} is left out: the judge says pass or fail.")
            yield {"type": f"{no}llm-rubric", "value": _RUBRICS[kind].format(prose(value))}
        elif column_name(kind) in TYPES:
            yield from _as_exact(no, kind, self._value(entry))
            if kind == "equals" or "contains" in kind:
                self.notes.change("", "contains and equals ignore the reply's spacing, and curly quotes.")
        else:
            raise UsageError("the tracker has none like it. A rubric or a Python scorer can stand in.")

    def _python(self, kind: str, entry: Entry) -> str | None:
        """The expression in adapter.py's terms, if that is what checks it."""
        threshold = float(entry["threshold"]) if "threshold" in entry else None
        match kind:
            case "contains-json":
                schema = _schema(self._value(entry))
                read_assertions({"assertions": [{"type": "is-json", "value": schema}]})
                return f"contains_json({files.typed(schema, keep_words=True)!r})"
            case "levenshtein":
                return f"levenshtein({prose(self._value(entry))!r}, {5 if threshold is None else threshold})"
            case "word-count":
                value = entry["value"]
                least, most = (value.get("min", 0), value.get("max")) if isinstance(value, dict) else (value, value)
                return f"word_count({int(least)}, {None if most is None else int(most)})"
            case "python" | "file":  # A CSV's `file://check.py` is read as the type `file`.
                value = "file:" + entry["value"] if kind == "file" else entry["value"]
                if is_file(value) and ".py" in value:
                    loader = self.code.loader(*self.source.script(value, "get_assert"))
                elif is_file(value):
                    raise UsageError(f"{value.removeprefix(FILE)} is no Python file, and no JavaScript is run.")
                else:
                    loader, self.code.reads_variables = f"lambda: inline({self._value(entry)!r})", True
                self.notes.change("", "In Python code each variable is text, and context['prompt'] is the case's own.")
                return f"assertion({loader}, {threshold}, {files.typed(entry.get('config', {}))!r})"
        return None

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
        yield {"type": no + kind, "value": re.sub(r"\(\?<(?=\w)", "(?P<", value)}
    elif all(str(phrase) == " ".join(str(phrase).split()) for phrase in phrases):
        texts = [prose(phrase) for phrase in phrases]
        yield {"type": no + kind, "value": texts if kind.endswith(("-all", "-any")) or len(texts) != 1 else texts[0]}
    else:
        each = [re.escape(phrase) for phrase in phrases]
        pattern = {"equals": rf"\A{re.escape(phrases[0].strip())}\Z", "starts-with": rf"\A{each[0]}"}.get(kind)
        pattern = pattern or (r"(?s)\A" + "".join(f"(?=.*{one})" for one in each) if "-all" in kind else "|".join(each))
        flags = "(?i)" if kind.startswith("i") else ""
        yield {"type": f"{no}regex", "value": flags + pattern, "name": no + kind}


def _from_javascript(code: str, negate: bool) -> Entry:
    """The commonest forms are read, and never run."""
    if found := _LENGTH.fullmatch(code):
        least = int(found[2]) + 1 if found[1] in ("<=", ">") else int(found[2])
        must_be_shorter = negate != ("<" in found[1])
        return {"type": "not-regex" if must_be_shorter else "regex", "value": rf"(?s)\A.{{{least}}}"}
    if (found := _PHRASE.fullmatch(code)) and "{{" not in code:
        no, method, _, phrase = found.groups()
        if "toLowerCase" not in method or phrase == phrase.lower():
            return next(_as_exact("" if negate == bool(no) else "not-", _METHODS[method], phrase))
    raise UsageError("JavaScript is never run. Write it as a Python scorer.")
