"""Messages to tokens and tokens to text, by the model's own chat template."""

import json
import re
import time
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from tracker.errors import CallFailed, UsageError
from tracker.records import OpenAIMessage

_TRAINING_MARK = re.compile(r"\{%(-?)\s*(end)?generation\s*(-?)%\}")
"""A block of transformers' own, which marks what a model is trained on. Jinja's `with` renders the same text."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """Tokens, split where the system prompt ends, and how many more the context holds."""

    preamble: tuple[int, ...]
    rest: tuple[int, ...]
    room: int

    def __len__(self) -> int:
        return len(self.preamble) + len(self.rest)


class Chat:
    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "chat.json").read_bytes())
        self.end_tokens: tuple[int, ...] = tuple(settings["end_tokens"])
        self._context: int = settings["context"]
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # Templates are written for the options that transformers renders them with.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # Thinking would take minutes a reply on a CPU, and use up `max_tokens`.
        known = {"raise_exception": _reject, "strftime_now": time.strftime, "enable_thinking": False}
        source = _TRAINING_MARK.sub(r"{%\1 \2with \3%}", settings["template"])
        try:
            self._template = jinja.from_string(source, globals=settings["special_tokens"] | known)
        except TemplateError as error:
            raise UsageError(f"This model's chat template is not plain Jinja: {error}") from error

    def encode(self, messages: list[OpenAIMessage]) -> Prompt:
        if not messages or not all(isinstance(message.get("content"), str) for message in messages):
            raise CallFailed("A local model takes one or more messages of plain text.")
        tokens = self._tokens(messages)
        if len(tokens) >= self._context:
            raise CallFailed(f"The prompt has {len(tokens):,} tokens, and the model's context holds {self._context:,}.")
        system = [message for message in messages[:1] if message["role"] == "system"]
        blank = self._tokens([*system, {"role": "user", "content": ""}])
        # Two tokens always stay in the rest: one for CTranslate2 to read ahead, and one to start from.
        common = takewhile(lambda pair: pair[0] == pair[1], zip(tokens[:-2], blank, strict=False))
        split = sum(1 for _ in common)
        return Prompt(tokens[:split], tokens[split:], room=self._context - len(tokens))

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def _tokens(self, messages: list[OpenAIMessage]) -> tuple[int, ...]:
        try:
            text = self._template.render(messages=messages, add_generation_prompt=True)
            return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)
        except (TemplateError, TypeError) as error:
            raise CallFailed(f"The model cannot read these messages: {error}") from error


def _reject(reason: str) -> NoReturn:
    raise TemplateError(reason)
