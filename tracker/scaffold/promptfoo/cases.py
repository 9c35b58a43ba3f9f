"""Makes cases of promptfoo's tests."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracker import files
from tracker.datasets.columns.templates import filled, resolved
from tracker.datasets.tables.cells import prose
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.adapter import TEST
from tracker.scaffold.promptfoo.assertions import Checks
from tracker.scaffold.promptfoo.code import Code
from tracker.scaffold.promptfoo.notes import Notes
from tracker.scaffold.promptfoo.prompts import Prompt, affixes, conversation, has_logic, render, slots
from tracker.scaffold.promptfoo.source import FILE, Source, is_file
from tracker.scaffold.promptfoo.tests import OTHER, Test
from tracker.templates import fill
from tracker.words import listed

Case = dict[str, Any]

_READ = (
    "prefix",
    "suffix",
    "provider",
    "disableDefaultAsserts",
    "disableVarExpansion",
    "runSerially",
    "transform",
    "postprocess",
)
_ANOTHER_CALL = ("transformVars", f"{OTHER}provider", f"{OTHER}providerOutput")


@dataclass(frozen=True)
class Converted:
    """A test, before it is joined with a prompt."""

    checks: Checks
    labels: dict[str, str]
    for_code: str
    """As JSON, what code may read of the test and a case's variables cannot hold. Empty if there is nothing."""

    def values(self, names: Collection[str]) -> dict[str, str]:
        """As in promptfoo, a variable that the test lacks is empty."""
        values = dict.fromkeys(names, "")
        for name in names:
            with suppress(UsageError):
                values[name] = filled(f"{{{{{name}}}}}", {"variables": self.checks.variables}, "")
        return values


def convert(test: Test, place: str, source: Source, code: Code, notes: Notes) -> Converted:
    options = test.get("options", {})
    if key := next((key for key in _ANOTHER_CALL if key in options), None):
        raise UsageError(f"its {key.removeprefix(OTHER)} is not supported, and another call would be made without it.")
    variables = {name: _loaded(value, source) for name, value in test.get("vars", {}).items()}
    transform = options.get("transform") or options.get("postprocess")
    checks = Checks(place, resolved(variables | affixes(options)), source, code, notes, transform)
    for key in (key for key in options if key not in _READ):
        if key == f"{OTHER}threshold":
            notes.approximate(place, "the threshold is left out, so all assertions must hold, whatever their weights.")
        else:
            notes.lose(place, f"the setting {key.removeprefix(OTHER)} is left out.")
    for entry in test.get("assert", ()):
        checks.add(entry, {"provider": options["provider"]} if "provider" in options else {})
    if test.get("assert") and not (checks.assertions or checks.columns or checks.thresholds):
        notes.lose(place, "no assertion is left, so any answer passes.")
    if any("{{" in value for value in checks.variables.values() if isinstance(value, str)):
        notes.approximate(place, "a {{name}} in a variable is sent as it is written, since no variable has that name.")
    labels = {"category": test.get("metadata", {}).get("category"), "notes": test.get("description")}
    typed = files.typed(variables, keep_words=True)
    rest = {"vars": {name: value for name, value in typed.items() if not isinstance(value, str)}}
    rest = {key: part for key, part in (rest | {"metadata": files.typed(test.get("metadata"))}).items() if part}
    for_code = json.dumps(rest, ensure_ascii=False) if rest else ""
    return Converted(checks, {name: prose(value) for name, value in labels.items() if value}, for_code)


def note_unread_variables(tests: Sequence[Converted], prompt: Prompt, sent: Collection[str], place: str) -> None:
    """Tests that differ only in variables which no prompt reads test one thing, as when `{{name}}` lacks a brace."""
    alike = defaultdict(list)
    for test in tests:
        request = [_filled(turn["content"], test) for turn in prompt.messages]
        alike[json.dumps([request, test.values(sorted(sent))])].append(test.checks)
    for same in alike.values():
        names = dict.fromkeys(name for checks in same for name in checks.variables)
        if unread := [name for name in names if len({str(checks.variables.get(name)) for checks in same}) > 1]:
            same[0].notes.change(
                place,
                f"no prompt reads {listed(unread)}, so {len(same)} tests send one and the same request. "
                f"A prompt reads a variable as {{{{{unread[0]}}}}}.",
            )


def make_cases(tests: Sequence[Converted], prompt: Prompt, main: str | None, names: Collection[str]) -> list[Case]:
    """With `main`, that variable is each prompt. Otherwise the whole prompt is filled in. `names` stay variables."""
    cases, seen = [], Counter[str]()
    turns = (*prompt.examples, {"role": "user", "content": f"{{{{{main}}}}}"}) if main else prompt.messages
    for test in tests:
        checks = test.checks
        *earlier, last = [turn | {"content": _filled(turn["content"], test)} for turn in turns]
        if prompt.has_logic and not earlier:
            *earlier, last = conversation(last["content"])
        if not last["content"].strip():
            checks.notes.lose(checks.place, "it is left out where its prompt is empty.")
            continue
        variables = test.values(names)
        if test.for_code and checks.code.reads_variables:
            variables[TEST] = test.for_code
        seen[key := json.dumps([last["content"].casefold().split(), earlier, variables])] += 1
        case = {
            "id": checks.place.replace(" ", "-"),
            "category": test.labels.get("category"),
            "prompt": last["content"],
            "messages": earlier,
            "variables": variables | ({"promptfoo_copy": str(seen[key])} if seen[key] > 1 else {}),  # Or it is a twin.
            "critical": bool(checks.assertions or "expect" in checks.columns),
            **checks.columns,
            "assertions": checks.assertions,
            "notes": test.labels.get("notes"),
        }
        cases.append({name: value for name, value in case.items() if value})
    return cases


def _filled(template: str, test: Converted) -> str:
    if has_logic(template):
        return render(template, test.checks.variables)
    return str(fill(template, test.values(slots(template)), str))


def _loaded(value: Any, source: Source) -> Any:
    if isinstance(value, list) and any(map(is_file, value)):
        raise UsageError("a variable lists several files as one value. Join them in one file.")
    if not is_file(value):
        return value.removesuffix("\n") if type(value) is str else value
    if (path := Path(value.removeprefix(FILE))).suffix.lower() in (".yaml", ".yml"):
        return json.dumps(files.typed(source.value(path), keep_words=True), ensure_ascii=False, separators=(",", ":"))
    return source.text(path).strip()
