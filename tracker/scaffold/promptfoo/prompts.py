"""Splits a promptfoo prompt into what belongs to the version, and what belongs to each case."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tracker import files, secrets
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.source import FILE, Source
from tracker.templates import fill

_SLOT = re.compile(r"\{\{\s*((?!env\.)\w[\w.]*)\s*\}\}")
_SCRIPTS = "sh|bash|rb|pl|ps1|bat|cmd|exe"
_PATH = re.compile(
    rf"{FILE}.*|\w+://\S+|[^\s{{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|{_SCRIPTS})(:\w+)?|exec:.*"
)
_CHAT = re.compile(r'\s*\[\s*\{(%|\s*"(role|content)")')
_ASKING = ("prompt", "question", "query", "input", "message", "request", "text")
AFFIXES = ("promptfoo_prefix", "promptfoo_suffix")


@dataclass(frozen=True)
class Prompt:
    """A conversation of templates, which ends with the user's."""

    messages: tuple[dict[str, str], ...]
    label: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    """Settings for the model that it is sent to."""

    @property
    def has_logic(self) -> bool:
        return any(has_logic(message["content"]) for message in self.messages)

    @property
    def system(self) -> str:
        return self.messages[0]["content"] if self.messages[0]["role"] == "system" else ""

    @property
    def examples(self) -> tuple[dict[str, str], ...]:
        return self.messages[1:-1] if self.system else self.messages[:-1]

    @property
    def last(self) -> str:
        return self.messages[-1]["content"]

    def with_affixes(self) -> "Prompt":
        before, after = (f"{{{{{name}}}}}" for name in AFFIXES)
        return replace(self, messages=(*self.messages[:-1], {"role": "user", "content": before + self.last + after}))

    def is_among(self, labels: Sequence[str]) -> bool:
        """A provider's `prompts` name a label, a group such as `support` for `support:short`, or a pattern."""
        return any(fnmatchcase(self.label, one) or self.label.startswith(f"{one}:") for one in labels)

    def main_variable(self, values: Sequence[dict[str, str]]) -> str | None:
        """The variable that plays the user's message: by its name, or else the one that differs most."""
        names = [name for name in slots(self.last) if name not in AFFIXES]
        if self.has_logic or "prompt" in slots(self.system):
            return None
        names = [name for name in (["prompt"] if "prompt" in names else names) if all(v[name].strip() for v in values)]

        def rank(name: str) -> tuple[bool, bool, int, str]:
            return name.lower() in _ASKING, name != "context", len({one[name] for one in values}), name

        return max(names, key=rank, default=None)

    def target(self, main: str) -> dict[str, str]:
        """The keys of a target that sends this prompt."""
        template = fill(self.last, {main: "{{prompt}}"}, str)
        keys = {"system_prompt": self.system, "prompt_template": "" if template.strip() == "{{prompt}}" else template}
        return {key: secrets.escape(text) for key, text in keys.items() if text}


def has_logic(template: str) -> bool:
    return bool(re.search(r"\{[{%#]", _SLOT.sub("", template)))


def slots(template: str) -> list[str]:
    return _SLOT.findall(template)


def affixes(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[key] for name in AFFIXES if options.get(key := name.removeprefix("promptfoo_"))}


def read_prompts(given: Any, source: Source) -> list[Prompt]:
    """One entry of `prompts`. A glob, or a text file with `---` lines, holds several."""
    entry = given if isinstance(given, dict) else {"raw": given}
    given = entry.get("raw") or entry["id"]
    written = [given]
    if _PATH.fullmatch(given):
        if re.search(rf"\Aexec:|\.py:|\.({_SCRIPTS})\Z", given):
            raise UsageError("code makes it. Write out its text, or build it in a Python target.")
        written = [one for path in source.paths(given) for one in _in_file(path, source)]
    label, config = entry.get("label") or entry.get("id") or given, entry.get("config") or {}
    return [Prompt(_messages(one), label, files.typed(config, keep_words=True)) for one in written]


def conversation(text: str) -> tuple[dict[str, str], ...]:
    """As in promptfoo, a finished prompt that spells a list of messages is sent as those messages."""
    if _CHAT.match(text):
        return _checked(files.parse_json(text, "the prompt"))
    return ({"role": "user", "content": text},)


def render(template: str, variables: dict[str, Any]) -> str:
    """Nunjucks is a port of Jinja, so Jinja's sandbox fills in its conditions, loops and filters."""
    import jinja2.sandbox

    def as_javascript(value: Any) -> Any:
        return "" if value is None else json.dumps(value) if isinstance(value, bool) else value

    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(finalize=as_javascript, keep_trailing_newline=True)
    jinja.filters["dump"] = lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    jinja.filters["load"] = json.loads
    jinja.filters["pairs"] = lambda value: value.items() if isinstance(value, dict) else value
    template = re.sub(r"(\{%-?\s*for \w+, *\w+ in [\w.]+)", r"\1 | pairs", template)
    template = re.sub(r"\{\{.*?\}\}|\{%.*?%\}", lambda tag: re.sub(r"\.length\b", " | length", tag[0]), template)
    try:
        return jinja.from_string(template).render(files.typed(variables, keep_words=True))
    except (jinja2.TemplateError, ArithmeticError, RecursionError) as error:
        raise UsageError(f"Jinja cannot fill it in ({error}).") from None


def _in_file(path: Path, source: Source) -> Iterator[Any]:
    match path.suffix.lower():
        case ".txt":
            yield from filter(None, map(str.strip, re.split(r"(?m)^[ \t]*---[ \t]*$", source.text(path))))
        case ".jsonl":
            yield from filter(str.strip, source.text(path).split("\n"))
        case ".yaml" | ".yml":
            yield source.value(path)
        case ".csv":
            raise UsageError("prompts are not read from a CSV file. List them under prompts.")
        case _:
            yield source.text(path)


def _messages(written: Any) -> tuple[dict[str, str], ...]:
    if "_conversation" in str(written):
        raise UsageError("it uses _conversation, which chains the tests. Give each case its earlier messages.")
    if re.search(r"\{\{\s*env\.", str(written)):
        raise UsageError("it reads the environment. Write out the value, or give it as a variable.")
    if isinstance(written, str) and _CHAT.match(written):
        try:
            written = files.parse_json(written, "it")
        except UsageError:
            if not has_logic(written):  # Otherwise it becomes JSON once it is filled in.
                raise
    elif isinstance(written, str) and written.lstrip().startswith("- role:"):
        written = files.parse_yaml(written, "it")
    return _checked([{"role": "user", "content": written}] if isinstance(written, str) else written)


def _checked(turns: Any) -> tuple[dict[str, str], ...]:
    if turns[-1]["role"] != "user" or any(len(turn) != 2 or not isinstance(turn["content"], str) for turn in turns):
        raise UsageError("only messages of text that end with the user's are sent.")
    if any(turn["content"].startswith(FILE) for turn in turns):
        raise UsageError("a message reads a file. Write out its text.")
    return tuple({"role": str(turn["role"]), "content": str(turn["content"])} for turn in turns)
