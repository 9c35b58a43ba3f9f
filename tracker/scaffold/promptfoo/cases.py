"""Makes cases of promptfoo's tests."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracker import files
from tracker.datasets.columns.templates import filled, resolved
from tracker.datasets.tables.cells import prose
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.assertions import Checks
from tracker.scaffold.promptfoo.code import Code
from tracker.scaffold.promptfoo.notes import Notes
from tracker.scaffold.promptfoo.prompts import Prompt, affixes, conversation, has_logic, render, slots
from tracker.scaffold.promptfoo.source import FILE, Source, is_file
from tracker.scaffold.promptfoo.tests import OTHER, Test
from tracker.templates import fill

Case = dict[str, Any]

_READ = ("prefix", "suffix", "provider", "disableDefaultAsserts", "disableVarExpansion", "runSerially")
_ANOTHER_CALL = ("transformVars", f"{OTHER}provider", f"{OTHER}providerOutput")
_ANOTHER_REPLY = ("transform", "postprocess")


@dataclass(frozen=True)
class Converted:
    """A test, before it is joined with a prompt."""

    checks: Checks
    labels: dict[str, str]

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
    checks = Checks(place, resolved(variables | affixes(options)), source, code, notes)
    for key in (key for key in options if key not in _READ):
        if key in _ANOTHER_REPLY:
            notes.lose(place, f"all assertions are left out: they read what {key} makes of the reply, which is code.")
        elif key == f"{OTHER}threshold":
            notes.lose(place, "the threshold is left out, so all assertions must hold, whatever their weights.")
        else:
            notes.lose(place, f"the setting {key.removeprefix(OTHER)} is left out.")
    for entry in () if options.keys() & _ANOTHER_REPLY else test.get("assert", ()):
        checks.add(entry, {"provider": options["provider"]} if "provider" in options else {})
    if test.get("assert") and not (checks.assertions or checks.columns or checks.thresholds):
        notes.lose(place, "no assertion is left, so any answer passes.")
    if any("{{" in value for value in checks.variables.values() if isinstance(value, str)):
        notes.lose(place, "a {{name}} in a variable is sent as it is written, since no variable has that name.")
    labels = {"category": test.get("metadata", {}).get("category"), "notes": test.get("description")}
    return Converted(checks, {name: prose(value) for name, value in labels.items() if value})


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
