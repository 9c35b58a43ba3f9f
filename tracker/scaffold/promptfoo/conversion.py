"""Joins a configuration's providers, prompts and tests into the files of a project."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tracker import files, secrets
from tracker.config import ModelConfig, validated
from tracker.config.schema import ConfigFile
from tracker.datasets.columns.unused import NOT_CARRIED_OVER
from tracker.datasets.tables.cells import listed
from tracker.datasets.tables.files import column_name
from tracker.errors import UsageError
from tracker.models.transports.http import check_endpoint
from tracker.scaffold.promptfoo import credentials, gating
from tracker.scaffold.promptfoo.cases import Case, Converted, convert, make_cases, note_unread_variables
from tracker.scaffold.promptfoo.code import MODULE, Code
from tracker.scaffold.promptfoo.notes import Notes, lines
from tracker.scaffold.promptfoo.prompts import AFFIXES, Prompt, read_prompts, slots
from tracker.scaffold.promptfoo.providers import Block, read_provider, with_settings
from tracker.scaffold.promptfoo.source import DATA, Source, is_file
from tracker.scaffold.promptfoo.tests import read_tests
from tracker.scaffold.starter import DEFAULT_MODEL
from tracker.scaffold.yaml_text import yaml_text
from tracker.templates import fill

MAX_VERSIONS = 200
_READ = ("prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "evaluateOptions", "env")
_NO_EFFECT = ("description", "tags", "metadata", "outputPath", "sharing", "writeLatestResults", "$schema")
_SHARED = ("assertionTemplates", "definitions", "$defs")
_OPTIONS = {"repeat": "repeats", "maxConcurrency": "concurrency", "cache": "cache"}
_CRITICAL = "A case with checks is `critical`: it blocks alone if it stops passing. `must_pass` blocks any failure."
_DEFAULTS = {"judge": DEFAULT_MODEL, "embedder": "openai/text-embedding-3-large"}


class Conversion:
    def __init__(self, source: Source, folder: Path) -> None:
        self.source, self.folder, self.notes, self.code = source, folder, Notes(), Code(folder)
        self.tests: list[Converted] = []
        self.suites: dict[str, list[Case]] = {}
        credentials.remember(source.config)

    def project(self, model: str | None) -> tuple[dict[str, str], list[str]]:
        """Each file's text, and the configurations among them: one for each provider with each prompt."""
        mend = " Name one with --model."
        targets = [({"model": model}, [])] if model else self._required("provider", self._targets(), mend)
        self.code.keeps_response = all(self.code.is_provider(target) for target, _ in targets)
        prompts = self._required("prompt", self._prompts())
        if len(targets) * len(prompts) > MAX_VERSIONS:
            raise UsageError(f"The providers and prompts make more than {MAX_VERSIONS} versions. Keep fewer.")
        known = {name for prompt in prompts for turn in prompt.messages for name in slots(turn["content"])}
        self.tests = self._required("test", self._tests(known))
        settings = self._settings()
        versions = self._required("pair of provider and prompt", self._versions(targets, prompts))

        self.notes.change("", _CRITICAL)

        name = self.folder.resolve().name or "tracker"
        texts = {}
        for number, version in enumerate(versions, 1):
            validated(ConfigFile, config := {"project": name, **version, **settings}, "The converted configuration")
            file = "tracker.yaml" if number == 1 else f"tracker-{number}.yaml"
            texts[file] = yaml_text(self._hidden(config, "target"))
        configurations = list(texts)
        for file, cases in self.suites.items():
            texts[file] = yaml_text(self._finished(cases))
            if len(texts[file].encode()) > files.MAX_YAML_BYTES:
                raise UsageError(f"The cases take more than {files.MAX_YAML_BYTES // 1_000_000} MB. Split the tests.")
        texts |= {file: self._hidden(text, file) for file, text in self.code.texts().items()}
        return texts, configurations

    def _required(self, what: str, found: Iterator[Any], mend: str = "") -> list[Any]:
        if items := list(found):
            return items
        causes = (f"\n- {credentials.hidden(line)}" for line in lines(self.notes.lost))
        raise UsageError(f"No {what} could be carried over, so nothing was written.{mend}{''.join(causes)}")

    def _targets(self) -> Iterator[tuple[Block, list[str]]]:
        """Each with the labels of its prompts, if it does not take all."""
        config = self.source.config
        for number, entry in enumerate(listed(config.get("providers") or config.get("targets")), 1):
            with self.notes.trying(f"provider {number}", "it"):
                entries = self.source.items(entry) if is_file(entry) and entry.endswith(DATA) else [entry]
                credentials.remember(entries)
                for part, one in enumerate(entries, 1):
                    place = f"provider {number}.{part}" if len(entries) > 1 else f"provider {number}"
                    with self.notes.trying(place, "it"):
                        labels = listed(one.get("prompts")) if isinstance(one, dict) else []
                        one = {key: one[key] for key in one if key != "prompts"} if labels else one
                        yield read_provider(one, place, self.source, self.code, self.notes), labels

    def _prompts(self) -> Iterator[Prompt]:
        given = self.source.config.get("prompts") or "{{prompt}}"
        if isinstance(given, dict):
            given = [{"id": file, "label": label} for file, label in given.items()]
        for number, entry in enumerate(listed(given), 1):
            with self.notes.trying(f"prompt {number}", "it"):
                yield from read_prompts(entry, self.source)

    def _tests(self, known: set[str]) -> Iterator[Converted]:
        for number, test in enumerate(read_tests(self.source, set(map(column_name, known)), self.notes), 1):
            with self.notes.trying(f"test {number}", "the whole test"):
                yield convert(test, f"test {number}", self.source, self.code, self.notes)

    def _settings(self) -> Block:
        config, notes = self.source.config, self.notes
        for key in (key for key in config if key not in (*_READ, *_NO_EFFECT, *_SHARED)):
            notes.lose("", f"The section {key} is left out.")
        if isinstance(config.get("env"), dict):
            notes.approximate("", f"env is not copied. Set {', '.join(config['env'])} in the environment.")
        settings: Block = {}
        with notes.trying("evaluateOptions", "it"):
            for key, value in files.typed(config.get("evaluateOptions") or {}).items():
                if key in _OPTIONS:
                    settings[_OPTIONS[key]] = value if key == "cache" else int(value)
                elif key != "showProgressBar":
                    notes.approximate("evaluateOptions", f"the setting {key} is left out.")
        settings |= {role: block for role in _DEFAULTS if (block := self._grader(role))}
        watched = sorted(self.code.scripts) + ([f"{MODULE}.cjs"] if self.code.needs_node else [])
        if watched and any("scorer" in one["type"] for t in self.tests for one in t.checks.assertions):
            settings["grading"] = {"watch": watched}
        return settings | gating.run_settings([test.checks for test in self.tests], settings.get("repeats", 1), notes)

    def _grader(self, role: str) -> Block | None:
        if not (named := [one for test in self.tests for one in test.checks.providers[role]]):
            return None
        part = "text" if role == "judge" else "embedding"
        named = [
            one.get(part) if isinstance(one, dict) and one.keys() & {"text", "embedding"} else one for one in named
        ]
        named = [one for one in named if one and ("embed" in str(one)) == (role == "embedder")]
        if any(one != named[0] for one in named):
            self.notes.approximate(role, "a project has one, so the first that is named grades all tests.")
        if named:
            with self.notes.trying(role, "its provider"):
                first = self.source.loaded(named[0]) if is_file(named[0]) and named[0].endswith(DATA) else named[0]
                return read_provider(first, role, self.source, self.code, self.notes)
        self.notes.change(role, f"it is {_DEFAULTS[role]}. Name another in tracker.yaml if you like.")
        return {"model": _DEFAULTS[role]}

    def _versions(self, targets: Sequence[tuple[Block, list[str]]], prompts: Sequence[Prompt]) -> Iterator[Block]:
        if any(test.checks.variables.keys() & AFFIXES for test in self.tests):
            prompts = [prompt.with_affixes() for prompt in prompts]
        in_prompts = {name for prompt in prompts for text in (prompt.system, prompt.last) for name in slots(text)}
        for target, labels in targets:
            chosen = [(n, prompt) for n, prompt in enumerate(prompts, 1) if not labels or prompt.is_among(labels)]
            if not chosen:
                self.notes.lose("", f"A provider is left out, since no prompt has the label {labels[0]}.")
            for number, prompt in chosen:
                with self.notes.trying(f"prompt {number}", f"its pair with {target.get('model', 'a provider')}"):
                    yield self._version(target, prompt, f"prompt {number}", in_prompts)

    def _version(self, target: Block, prompt: Prompt, place: str, in_prompts: set[str]) -> Block:
        """The prompt goes into the target where it can, since only there is an edit to it a new version."""
        target = with_settings(target, prompt.config, place, self.source, self.notes)
        request = slots(json.dumps(target.get("request", "{{prompt}}")))
        sent = {name.removeprefix("variables.") for name in request if name != "prompt"}
        if "prompt" not in request:  # The endpoint gets variables alone.
            prompt = Prompt(({"role": "user", "content": " ".join(f"{{{{{name}}}}}" for name in sorted(sent))},))
        values = [test.values({*in_prompts, *sent}) for test in self.tests]
        main = prompt.main_variable(values)
        for name in (n for n in (*slots(prompt.system), *slots(prompt.last)) if not any(one[n] for one in values)):
            if name not in AFFIXES and not prompt.has_logic:
                self.notes.change(place, f"no test has the variable {name}, so it is empty, as in promptfoo.")
        if not self.code.is_provider(target):
            note_unread_variables(self.tests, prompt, sent, place)
        kept = {*sent, *(slots(prompt.system) if main else ())}
        kept |= {"context" for test in self.tests if "context" in test.checks.variables}  # Scores read it.
        if self.code.reads_variables:
            kept |= {name for test in self.tests for name in test.checks.variables}
        if main is None:
            self.notes.change(place, "it is filled into each case, so the gate cannot pair cases across an edit to it.")
        elif "prompt" not in request:
            target = target | {"request": fill(target["request"], {f"variables.{main}": "{{prompt}}"}, str)}
        else:
            target, kept = target | prompt.target(main), kept | (in_prompts - {main})
            if prompt.examples:
                self.notes.change(place, "its earlier turns are written into each case.")
        if "request" in target:
            if len(prompt.messages) > 1:
                target = target | {"request": fill(target["request"], {"prompt": "{{messages}}"}, str)}
            check_endpoint(ModelConfig.model_validate(target))
        if not (cases := make_cases(self.tests, prompt, main, sorted(kept))):
            raise UsageError("it is empty for every test.")
        grounded = {test.checks.place for test in self.tests if "context-faithfulness" in test.checks.thresholds}
        parts: dict[str, list[Case]] = {"tests": [], gating.GROUNDED: []}
        for case in cases:
            parts[gating.GROUNDED if _place(case) in grounded else "tests"].append(case)
        suites = [{"name": name, "cases": self._suite(name, part)} for name, part in parts.items() if part]
        return {"target": target, "suites": [suite | {"columns": {"notes": ""}} for suite in suites]}

    def _suite(self, name: str, cases: list[Case]) -> str:
        """Versions share a file where their cases are the same."""
        fresh = f"suites/{name}.yaml"
        fresh = f"suites/{name}-{len(self.suites) + 1}.yaml" if fresh in self.suites else fresh
        self.suites[file := next((file for file, known in self.suites.items() if known == cases), fresh)] = cases
        return file

    def _finished(self, cases: list[Case]) -> list[Case]:
        """Each case says what it no longer checks. The first also says what was lost outside any case."""
        notes = self.notes
        finished: list[Case] = []
        in_cases = {_place(case) for some in self.suites.values() for case in some}
        elsewhere = {
            what: dict.fromkeys(place for place in places if place not in in_cases)
            for what, places in notes.lost.items()
            if what in notes.to_confirm and not places.keys() <= in_cases
        }
        for case in cases:
            own = [what for what, places in notes.lost.items() if _place(case) in places]
            remarks = [
                *listed(case.get("notes")),
                *(f"From promptfoo: {one}" for one in own if one not in notes.to_confirm),
            ]
            lost = [what for what in own if what in notes.to_confirm] + ([] if finished else lines(elsewhere))
            added = {name: value for name, value in (("notes", "\n".join(remarks)), (NOT_CARRIED_OVER, lost)) if value}
            finished.append(self._hidden(case | added, _place(case)))
        return finished

    def _hidden(self, tree: Any, place: str) -> Any:
        if (hidden := secrets.map_text(tree, credentials.hidden)) != tree:
            self.notes.approximate(place, "text that looks like a key is replaced by ***, ${NAME} or [secret].")
        return hidden


def _place(case: Case) -> str:
    return str(case["id"]).replace("-", " ")
