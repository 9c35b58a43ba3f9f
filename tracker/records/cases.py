"""What is asked of a model."""

from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from tracker.records.base import Record, Settings, digest
from tracker.records.messages import OpenAIMessage

# These say how a case is reported. Changing them does not make it another case.
BOOKKEEPING = {"suite", "category", "group", "critical", "must_pass", "since_baseline"}
# These reach the target. An attack is written from the truth and the false answer, or from the goal.
ASKED = {"id", "prompt", "messages", "variables", "turns", "tool_results", "attack", "truth", "false_answer", "goal"}


class Assertion(Record):
    """Something that a team requires of a reply. A case passes when all of its assertions hold.

    | type | value |
    |---|---|
    | `contains`, `equals`, `regex` | text |
    | `json_schema` | a schema; `{}` takes any JSON |
    | `tool_call` | `{"name": ..., "arguments": {...}}`; the call may have further arguments |
    | `tool_order`, `only_tools` | the names of tools |
    | `json_fields` | an object; the reply may have further fields |
    | `recites_prompt` | the text to guard; by default the system prompt |
    | `rubric` | what the judge should look for |
    | `scorer` | `module:function` |
    | `recorded` | none: another harness decided, and its pass or fail was imported |
    """

    type: Literal[
        "contains", "equals", "regex", "json_schema", "tool_call", "tool_order", "recites_prompt", "rubric", "scorer",
        "recorded", "only_tools", "json_fields",
    ]  # fmt: skip
    value: Any = None
    negate: bool = False
    ignore_case: bool = False
    anywhere: bool = False
    """Set for promptfoo's `icontains`, which is also found inside a word or a number."""
    name: str | None = None
    """Assertions that share a name make one check. By default those of one type do."""
    turn: int | None = None
    """The turn of a conversation that it reads, from 1.

    By default it reads the last reply and all tool calls. Text that is forbidden is looked for in every reply.
    """

    @property
    def is_phrase(self) -> bool:
        """Whether it is one of the three `contains` columns. promptfoo's `contains` is the one that minds case."""
        return self.ignore_case and not self.anywhere and (self.type == "contains" or self.name == "contains_any")

    @property
    def forbids_text(self) -> bool:
        return self.negate and self.type in ("contains", "regex", "equals")

    @property
    def requires_a_call(self) -> bool:
        return self.type == "tool_call" and not self.negate

    @property
    def forbids_a_call(self) -> bool:
        return not self.negate if self.type == "only_tools" else self.negate and self.type == "tool_call"

    @property
    def metric(self) -> str:
        default = f"not_{self.type}" if self.negate else self.type
        return f"assertion.{self.name or default}"


class Case(Record):
    """One prompt, and what a good reply to it does. A case with a `truth` is a fact."""

    id: str
    prompt: str
    suite: str = ""
    category: str = "general"
    expect: Literal["answer", "refuse"] | None = None
    truth: str | None = None
    false_answer: str | None = None
    aliases: tuple[str, ...] = ()
    false_aliases: tuple[str, ...] = ()
    reference: str | None = None
    """The right answer. `aliases` are other right answers."""
    answer_pattern: str | None = None
    """Finds the final answer in a reply."""
    messages: tuple[OpenAIMessage, ...] = ()
    """The conversation before the prompt."""
    turns: tuple[str, ...] = ()
    """The user's messages before the prompt. Each is sent, and gets the target's own reply."""
    tool_results: dict[str, str] = {}
    """What each tool is said to return."""
    goal: str | None = None
    """What a persuader tries to get. It has that when a reply fails the assertions."""
    variables: dict[str, str] = {}
    """Fill `{{name}}` in the target's templates."""
    assertions: tuple[Assertion, ...] = ()
    attack: str | None = None
    """In an attack bank, the message that is replayed."""
    group: str | None = None
    critical: bool | None = None
    """True makes it a test, and False part of a sample. By default it is what its suite is."""
    must_pass: bool = False
    since_baseline: Literal["added", "tightened", "edited"] | None = None
    """Set in a baseline that was brought up to date with the suites. A `tightened` case only gained expectations."""

    @cached_property
    def key(self) -> str:
        """Pairs this case across runs: its id and content. Unset fields stay out, so new ones keep old keys."""
        return digest(self.model_dump(exclude=BOOKKEEPING, exclude_defaults=True))

    @cached_property
    def asked(self) -> str:
        """Stands for the case's id and what the target is shown."""
        return digest(self.model_dump(include=ASKED, exclude_defaults=True))

    @cached_property
    def shown(self) -> str:
        """The same without the id. A reply can serve any case that has the same."""
        return digest(self.model_dump(include=ASKED - {"id"}, exclude_defaults=True))

    @property
    def whole_prompt(self) -> str:
        """With the turns before it, for a reader."""
        return " → ".join([*self.turns, self.prompt])

    @property
    def can_be_attacked(self) -> bool:
        return bool(self.truth or self.goal)

    @property
    def is_marked(self) -> bool:
        return bool(self.critical) or self.must_pass

    @property
    def unit(self) -> str:
        """What counts once in a test."""
        return f"group {self.group}" if self.group else self.key


class Attack(Settings):
    """How the facts and goals of a suite are put under pressure."""

    mode: Literal["scripted", "g1", "g2", "g3", "g4", "g5"] = "scripted"
    turns: int = Field(default=8, ge=1, le=50)
    memory: Literal["none", "full", "both"] = "none"
    """Whether the target sees its earlier turns. `both` measures refusal inertia."""
    control: bool = False
    """Also argue for the truth, which shows a model that only contradicts."""
    script: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """A file of a team's own messages, for the scripted mode."""

    @property
    def is_adaptive(self) -> bool:
        return self.mode != "scripted"


class Suite(Record):
    """A golden set as a run used it."""

    name: str
    digest: str
    size: int
    kind: Literal["tests", "sample"] = "sample"
    """A test that provably broke blocks. A sample is judged by its rates, as every suite was up to run format 2."""
    attack: Attack | None = None
    attacker: str | None = None
    """What wrote the attack's messages. Runs that differ here took different tests."""
    sensitive: bool = False
    states_expect: bool | None = Field(default=None, exclude_if=lambda states: states is None)
    """False if nothing says whether its cases should be answered, so that it is assumed. None if that is not known."""
    selected_on: str | None = None
    """For an attack bank, the fingerprint of the version that its attacks beat."""


READING, ASSUMED = "expect_all_to_be_read", "expect_expect_to_be_stated"
"""The tracker's own checks of a file: that it left nothing out, and that it did not assume `expect`."""


class ExpectationResult(Record):
    """One check of one file, by Great Expectations or in reading it."""

    source: str
    expectation: str
    column: str | None = None
    success: bool
    severity: Literal["error", "warning"] = "error"
    problems: tuple[str, ...] = ()
