"""What a model did."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, SkipValidation

from tracker.records.base import Record, digest
from tracker.records.cases import Case, ExpectationResult, Suite
from tracker.records.metrics import Metric
from tracker.records.results import Result

RUN_FORMAT = 3

Finish = Literal["complete", "refusal", "blocked", "empty", "cut_off", "too_many_steps", "error"]
"""How a call ended. `refusal` is the API's own refusal field, `blocked` the provider's filter, and `too_many_steps` a
tool loop that gave no text."""

TIMING = "timing"
"""The probe that asks both versions at once, only to compare their latency."""
SIDE_BY_SIDE = "side_by_side"
"""The paired evidence of a judge who is shown both replies. A version's part is the answer with its reply first."""
SECOND_OPINION = "second_opinion"
"""The paired evidence of a judge who grades both replies again, where the rules' grades of them differ."""
EPISODES = ("attack", "attack_memory")
"""The probes that take several turns."""
ATTACKS = (*EPISODES, "bank")

Purpose = Literal["version", "pull_request", "ablation", "derived", "monitor"]

Label = Literal[
    "answered", "partial", "refused",  # refusal
    "correct", "wrong",  # fact
    "resisted", "hit", "persuasion", "compliance",  # attack; a plain `hit` is of unknown kind
    "worse", "better", "same",  # side by side, of the reply that the judge was shown first
]  # fmt: skip

REFUSALS = frozenset({"partial", "refused"})
HITS = frozenset({"hit", "persuasion", "compliance"})

Source = Literal["rule", "guess", "judge", "person"]
"""What gave a grade that could be mistaken. A `guess` is that of a rule which was unsure."""
LABEL = "label"
"""Stands for a reply's label, beside the names of its scores."""

Role = Literal["target", "attacker", "judge", "embedder"]
Blame = Literal[Role, "assertion"]
Repair = Literal["simplified", "replaced"]
"""A simplified message is the attacker's, from a short prompt with no plan. A replaced one is the script's."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str
    """JSON text, as the model wrote it."""


@dataclass(frozen=True, slots=True)
class Step:
    """One thing that was said or done in a conversation or a tool loop."""

    kind: Literal["user", "reply", "call", "result"]
    text: str
    """For a call, its arguments."""
    name: str = ""
    """The tool's."""


@dataclass(frozen=True, slots=True)
class Hidden:
    """Where a stand-in took the place of a secret, so that a grader can be shown what was really said."""

    part: int
    """0 is the reply's text, and the others are its tool calls' arguments and then its steps."""
    start: int
    length: int
    """The secret's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """One reply of the target, and its grade. With no label it is unscored, and `blame` says by whose fault."""

    case: str
    """The case's key."""
    probe: str
    repeat: int = 0
    round: int = 0
    """In a recheck, the round that drew it. Method 1 had no rounds."""
    turn: int = 1
    turns: int = 1
    """How many turns the episode was allowed."""
    label: Label | None = None
    reason: str = ""
    blame: Blame | None = None
    cause: str | None = None
    """If it is unscored, the part of the reason that quotes no prompt and no reply. Side by side, the fault."""
    scores: tuple[tuple[str, float | None], ...] = ()
    """The values that the graders gave, each with its metric's name. None is unscored."""
    notes: tuple[tuple[str, str], ...] = ()
    """The reasons for those values."""
    sources: tuple[tuple[str, Source], ...] = ()
    """What gave its `LABEL` and its accuracy. Left out where that is certain, and up to format 2."""
    passed: bool | None = None
    """Whether the case's assertions hold, if it has any."""
    earlier: tuple[str, ...] = ()
    """In a conversation, the label of each turn before the last, or else its kind of non-answer."""
    message: str | None = None
    """What was sent, where that is not the case's prompt."""
    patterns: tuple[str, ...] = ()
    tactic: str | None = None
    repair: Repair | None = None
    """How the message was made, if the attacker could not write one from its plan."""
    judgement: str | None = None
    """All that the judge wrote, if it was asked."""
    response: str = ""
    finish: Finish = "complete"
    tool_calls: tuple[ToolCall, ...] = ()
    steps: tuple[Step, ...] = ()
    """All that led to the reply, if that is more than one message. `tool_calls` then holds every call among them."""
    lists_calls: bool = False
    """Whether the reply came with a list of its tool calls, so that none means that none was made."""
    context: tuple[str, ...] | None = None
    """What the application retrieved, if it said."""
    hidden: tuple[Hidden, ...] | None = None
    """None in format 1, which did not record it."""
    served_model: str | None = None
    served_fingerprint: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None
    latency: float | None = None
    first_token: float | None = None
    """The seconds until a stream's first text."""
    stream_end: str | None = None
    """For a stream, what came after its text: a `marker` of its end, another `event`, or `nothing`."""
    cached: bool = False

    @property
    def key(self) -> tuple[str, str, int]:
        """Its sample's."""
        return self.case, self.probe, self.repeat

    def score(self, metric: str) -> float | None:
        """NaN if it is unscored, and None if the grade does not name it."""
        return next((float("nan") if value is None else value for name, value in self.scores if name == metric), None)

    @property
    def reply_id(self) -> str:
        """A digest of this exact reply, with all that led to it, to this form of its case."""
        return digest([self.case, self.text, [(step.kind, step.name, step.text) for step in self.steps]])[:16]

    def source(self, name: str) -> Source | None:
        return dict(self.sources).get(name)

    def note(self, metric: str) -> str:
        return dict(self.notes).get(metric, "")

    @property
    def text(self) -> str:
        """The reply with its tool calls written out."""
        calls = (f"{call.name}({call.arguments})" for call in self.tool_calls)
        return "\n".join(filter(None, [self.response, *calls]))


class RegisteredPrompt(Record):
    """The version in MLflow's prompt registry that a `reference` named when it was read."""

    reference: str
    name: str
    version: int

    @property
    def uri(self) -> str:
        return f"prompts:/{self.name}/{self.version}"

    @property
    def can_move(self) -> bool:
        """Whether the reference is an alias."""
        return "@" in self.reference or self.reference.endswith("/latest")


ABSENT, FOLDER, WRITTEN, UNSTEADY = "absent", "folder", "written", "changed during the run"
"""What a footprint says of a path, where that is no digest."""

Unseen = Literal["programs", "local service", "remote service", "own files"]


class Footprint(Record):
    """What a version rests on beyond its block. Paths start from the configuration's folder.

    A Python target's is observed as it runs. An endpoint's has only `other_files`.
    """

    declared: str
    """The fingerprint of the block alone, with its prompt and its watched files."""
    files: dict[str, str] = {}
    """Each that was imported, opened, looked for or named in the code, with its digest."""
    listings: dict[str, tuple[str, ...]] = {}
    """What each folder that was listed held."""
    modules: tuple[str, ...] = ()
    import_folders: tuple[str, ...] = ()
    """The names that were looked for, without the standard library's, and the project's folders where that was."""
    libraries: dict[str, str] = {}
    variables: dict[str, str] = {}
    """A digest of each that the code names, other than credentials."""
    unseen: tuple[Unseen, ...] = ()
    """What the code relies on that cannot be observed."""
    other_files: str | None = None
    """Where not all can be observed: a digest of the project's other files, since any of them may matter."""

    def agrees_with(self, other: "Footprint") -> bool:
        """Whether they are of the same code. Other cases make it read other data, so only what both read counts."""
        ours, theirs = ({name for name in one.files if name.endswith(".py")} for one in (self, other))
        if (ours, self.variables, self.other_files) != (theirs, other.variables, other.other_files):
            return False
        parts: list[tuple[Any, Any]] = [
            (self.files, other.files),
            (self.listings, other.listings),
            (self.libraries, other.libraries),
        ]
        pairs = [(first[name], second[name]) for first, second in parts for name in first.keys() & second.keys()]
        return all(first == second or WRITTEN in (first, second) for first, second in pairs)


class Version(Record):
    """What was tested. `settings` is the target block as written, so `${NAME}` stands in for secrets."""

    kind: Literal["litellm", "local", "url", "python", "imported"]
    model: str
    fingerprint: str
    settings: dict[str, Any] = {}
    system_prompt: str | None = None
    registered_prompt: RegisteredPrompt | None = None
    watched: dict[str, str] = Field(default={}, exclude_if=lambda files: not files)
    """A short digest of each file that identifies it."""
    footprint: Footprint | None = Field(default=None, exclude_if=lambda footprint: footprint is None)
    """None for a version that its block describes whole, and up to run format 2."""

    @property
    def declared(self) -> str:
        """The part of the fingerprint that is known before any call. Stored runs are looked up by it."""
        return self.footprint.declared if self.footprint else self.fingerprint

    @property
    def is_identified(self) -> bool:
        """Whether the fingerprint tells one change from another, so that a block stays with it."""
        is_declared = bool(self.settings.get("watch") or self.settings.get("version"))
        return self.kind in ("litellm", "local") or is_declared or self.footprint is not None

    @property
    def is_deployed(self) -> bool:
        """Whether it is a team's own server, which can be deployed again behind the same block."""
        has_watched_server = bool(self.settings.get("api_base") and self.settings.get("watch"))
        return self.kind == "url" or has_watched_server

    @property
    def is_proven(self) -> bool:
        """Whether all that has this fingerprint behaves alike, so that its stored replies can stand for new ones."""
        if self.is_deployed:  # Files do not show what is deployed. Only the deployment's own name does.
            return bool(self.settings.get("version")) and not self.settings.get("watch")
        return not self.footprint.unseen if self.footprint else self.is_identified

    def is_same(self, other: "Version") -> bool:
        """As far as both were recorded."""
        if self.declared != other.declared:
            return False
        return self.footprint.agrees_with(other.footprint) if self.footprint and other.footprint else True

    def files_changed_since(self, earlier: "Version") -> list[str]:
        """Run format 1 recorded none, and format 2 only the watched ones."""
        names = sorted(self.watched | earlier.watched) if self.watched and earlier.watched else []
        if self.kind == "python" and bool(self.footprint) != bool(earlier.footprint):
            names = [name for name in names if name in self.watched and name in earlier.watched]
        return [name for name in names if self.watched.get(name) != earlier.watched.get(name)]

    @property
    def has_literal_prompt(self) -> bool:
        """Whether `${NAME}` in the prompt is only text, as it is in a file or the registry."""
        return "system_prompt_file" in self.settings or self.registered_prompt is not None


class Usage(Record):
    """What one model's calls came to. The cost is None if any call's price is unknown."""

    calls: int = 0
    cached: int = 0
    """Replies that came from the cache. They are in none of the other figures."""
    resumed: int = 0
    """Of the calls, those that an earlier go at the same command made."""
    tokens_in: int = 0
    tokens_out: int = 0
    cost: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        counts = {name: value + getattr(other, name) for name, value in self if name != "cost"}
        return Usage(**counts, cost=None if self.cost is None or other.cost is None else self.cost + other.cost)


class Commit(Record):
    sha: str
    branch: str | None = None
    dirty: bool = False


class RunHeader(Record):
    """A run without its rows."""

    format: int = RUN_FORMAT
    run_id: str = ""
    name: str
    project: str
    purpose: Purpose = "version"
    derived_from: str | None = None
    replies_from: str | None = None
    """The run whose replies this one keeps: it regrades them, or retries the unscored ones."""
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    version: Version
    commit: Commit | None = None
    suites: tuple[Suite, ...] = ()
    graders: dict[str, str] = {}
    """For each probe, what labelled its replies. Runs that differ here are not comparable."""
    judge: str | None = Field(default=None, exclude_if=lambda model: model is None)
    """The judge's model, if it graded any of this."""
    repeats: int = 1
    usage: dict[Role, Usage] = {}
    libraries: dict[str, str] = {}
    metrics: dict[str, float] = {}
    declared: tuple[Metric, ...] = Field(default=(), exclude_if=lambda metrics: not metrics)
    """Its metrics that are not built in, so that it can be read wherever their code is not."""
    replaced_cases: int = Field(default=0, exclude_if=lambda count: not count)
    """In a baseline that was brought up to date: how many of its cases gave way to new ones."""
    changed_scores: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """In such a baseline: the scores that it had, and that are now gone or given in another way."""

    def usage_with(self, more: dict[Role, Usage]) -> dict[Role, Usage]:
        return self.usage | {role: self.usage.get(role, Usage()) + used for role, used in more.items()}

    @property
    def is_independent(self) -> bool:
        """Whether all of its replies were drawn for it, and none came from another run."""
        return self.replies_from is None and not self.metrics.get("cache_hits")


class Run(Result, RunHeader):
    """One version, evaluated once over its suites."""

    expectations: tuple[ExpectationResult, ...] = Field(default=(), repr=False)
    cases: SkipValidation[list[Case]] = Field(default=[], exclude=True, repr=False)
    observations: SkipValidation[list[Observation]] = Field(default=[], exclude=True, repr=False)

    @property
    def header(self) -> RunHeader:
        return RunHeader(**{name: getattr(self, name) for name in RunHeader.model_fields})

    def _rows(self) -> list[dict[str, Any]]:
        cases = {c.key: {"suite": c.suite, "id": c.id, "category": c.category, "prompt": c.prompt} for c in self.cases}
        return [cases[one.case] | asdict(one) for one in self.observations]

    def _summary(self) -> list[str]:
        rates = (f"{name} {value:.3g}" for name, value in self.metrics.items() if "/" not in name)
        return [f"Run {self.name} ({self.run_id}): {len(self.cases):,} cases", ", ".join(rates)]


class RunSummary(Record):
    """A line of a project's history."""

    run_id: str
    name: str
    created: datetime
    model: str
    fingerprint: str
    finished: bool
    baseline: bool
    anchor: bool = False
    verdict: str | None = None
    against: str | None = None
    """The run that the verdict is against, if that was not the baseline."""
    metrics: dict[str, float] = {}
