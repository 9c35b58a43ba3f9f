"""The shape of tracker.yaml."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, field_validator, model_validator

from tracker import secrets
from tracker.errors import UsageError
from tracker.metrics import check_policy
from tracker.records import Attack, Policy, Settings
from tracker.records.commands.monitor import MonitorPolicy
from tracker.templates import placeholders

_ONLY_FOR = {
    "api_base": ("litellm",),
    "api_version": ("litellm",),
    "api_key": ("litellm", "url"),
    "api_key_env": ("litellm", "url"),
    "headers": ("litellm", "url"),
    "request": ("url",),
    "reply_path": ("url", "python"),
    "context_path": ("url", "python"),
    "trajectory_path": ("url", "python"),
    "stream_end": ("url",),
    "baseline_url": ("url",),
    "interpreter": ("python",),
    "tools": ("litellm", "url", "python"),
}


class Price(Settings):
    """In dollars a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def of(self, tokens_in: int, tokens_out: int) -> float:
        return (tokens_in * self.input + tokens_out * self.output) / 1_000_000


def _named(function: Callable[..., Any]) -> dict[str, Any]:
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return {"python": f"{getattr(function, '__module__', None)}:{name}", "function": function}


class ModelConfig(Settings):
    """A target, attacker, judge or embedder. Its `${NAME}` references stay unread until the model is used."""

    model: str | None = None
    url: str | None = None
    python: str | None = None
    function: Callable[..., Any] | None = Field(default=None, exclude=True)
    """The function itself, if a program gave one for `python`."""

    system_prompt: str | None = None
    system_prompt_file: str | None = None
    prompt_template: str | None = None
    """Wraps each case's prompt. It and the system prompt can use a case's variables."""
    tools: str | tuple[dict[str, Any], ...] = ()
    """Definitions in OpenAI's shape, or a JSON or YAML file of them."""
    params: dict[str, Any] = {}

    api_base: str | None = None
    api_version: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    api_key_env: str | None = Field(default=None, pattern=r"^([A-Z_][A-Z0-9_]*|[a-z_]+)$")
    headers: dict[str, str] = Field(default={}, repr=False)
    protocol: Literal["openai", "vercel", "ag-ui", "a2a", "langgraph", "adk", "dify"] = "openai"
    request: dict[str, Any] | None = None
    reply_path: str | None = None
    context_path: str | None = None
    """Where the reply says what the application retrieved."""
    trajectory_path: str | None = None
    """Where the reply says what an agent did with its own tools."""
    stream_end: str | None = Field(default=None, min_length=1)
    """Text that only the last event of a whole stream holds."""
    max_tool_steps: int = Field(default=10, ge=1, le=100)
    """How often its tool calls are answered in one turn."""
    baseline_url: str | None = None
    """A deployment of the base, for `gate --base`."""
    interpreter: str | None = None

    watch: tuple[str, ...] = ()
    version: str | None = None

    timeout: float | None = Field(default=None, gt=0)
    retries: int = Field(default=4, ge=0, le=20)
    requests_per_minute: float | None = Field(default=None, gt=0)
    tokens_per_minute: float | None = Field(default=None, gt=0)
    price: Price | None = None

    @property
    def reads_version(self) -> bool:
        """Whether `version` comes from a variable. In a pull request that holds the change's build, not the base's."""
        return secrets.has_reference(self.version or "")

    @property
    def kind(self) -> Literal["litellm", "local", "url", "python"]:
        if self.python:
            return "python"
        if self.url:
            return "url"
        return "local" if (self.model or "").startswith("local/") else "litellm"

    @model_validator(mode="before")
    @classmethod
    def _names_its_function(cls, block: Any) -> Any:
        if isinstance(block, dict) and callable(function := block.get("python")):
            if block.get("interpreter") or (block.get("watch") and not block.get("version")):
                raise ValueError("a function that is given itself takes no interpreter, and needs version to use watch")
            return block | _named(function)
        return block

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if not (self.model or self.url or self.python) or (self.python and (self.model or self.url)):
            raise ValueError("give one of model, url or python")
        if self.system_prompt is not None and self.system_prompt_file is not None:
            raise ValueError("give system_prompt or system_prompt_file, not both")
        if self.prompt_template is not None and "prompt" not in placeholders(self.prompt_template):
            raise ValueError("prompt_template needs {{prompt}}, or the case would never be sent")
        for key, kinds in _ONLY_FOR.items():
            if getattr(self, key) and self.kind not in kinds:
                raise ValueError(f"{key} has no effect on a {self.kind} model; remove it")
        if self.protocol != "openai":
            self._check_protocol()
        return self

    def _check_protocol(self) -> None:
        if self.kind != "url":
            raise ValueError("protocol needs a url")
        unused = ["trajectory_path", "stream_end"]
        if self.protocol != "langgraph":  # Its paths are followed in the graph's state.
            unused += ["reply_path", "context_path"]
        if self.protocol != "ag-ui":
            unused.append("tools")
        for key in unused:
            if getattr(self, key):
                raise ValueError(f"{key} has no effect with protocol: {self.protocol}; remove it")


@dataclass(frozen=True)
class Rows:
    """Cases that the configuration holds itself, as the JSON text of a list."""

    json: str


class SuiteConfig(Settings):
    cases: InstanceOf[Rows] | str
    name: str | None = None
    attack: Attack | None = None
    sample: int | None = Field(default=None, ge=1)
    """Use only this many cases of each category."""
    sensitive: bool = False
    critical: bool | None = None
    """False makes it a sample, and True makes each of its cases `critical`."""

    sheet: str | None = None
    columns: dict[str, str] = {}
    """For each of the tracker's columns, the file's."""
    template: str | None = None
    template_file: str | None = None
    variables: tuple[str, ...] = ()
    """Columns that become the cases' variables."""
    expect: Literal["answer", "refuse"] = "answer"

    @model_validator(mode="after")
    def _has_one_template(self) -> Self:
        if self.template is not None and self.template_file is not None:
            raise ValueError("give template or template_file, not both")
        return self


class GradingConfig(Settings):
    refusal_phrases: tuple[Annotated[str, Field(min_length=4)], ...] = ()
    """The stock phrases with which a team's own bot declines."""
    refusal_judge: Literal["never", "unsure", "always"] | None = None
    """By default a judge, if there is one, settles each grade that the rules are unsure of."""
    interpreter: str | None = None
    """Runs the scorers."""
    watch: tuple[str, ...] = ()
    """Files that the scorers depend on, beside their own modules."""


class SideBySideConfig(Settings):
    criteria: str | None = Field(default=None, min_length=1)
    """What else the team counts as a fault."""
    max_cases: int = Field(default=300, ge=1)
    """The most cases whose two replies the judge is shown."""


class ScoreConfig(Settings):
    """A number that each reply is given, by one of `judge`, `builtin`, `python` and `mlflow`."""

    judge: str | None = Field(default=None, min_length=1)
    """The question that the judge rates a reply on."""
    builtin: Literal["faithfulness", "similarity"] | None = None
    python: str | None = None
    function: Callable[..., Any] | None = Field(default=None, exclude=True)
    mlflow: str | None = None
    params: dict[str, Any] = {}
    """For MLflow's scorer."""
    range: tuple[float, float] | None = None
    """By default 1 to 5 for a judge's rating, and otherwise 0 to 1."""
    higher_is_worse: bool = False
    suites: tuple[str, ...] = ()
    """By default it covers every case that should not be refused."""

    @model_validator(mode="before")
    @classmethod
    def _names_its_function(cls, block: Any) -> Any:
        block = {"python": block} if callable(block) else block
        return block | _named(block["python"]) if isinstance(block, dict) and callable(block.get("python")) else block

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.judge, self.builtin, self.python, self.mlflow))) != 1:
            raise ValueError("give one of judge, builtin, python or mlflow")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range is the lowest value and then the highest, such as [1, 5]")
        if self.builtin and (self.range not in (None, (0, 1)) or self.higher_is_worse):
            raise ValueError(f"{self.builtin} runs from 0, the worst, to 1; remove range and higher_is_worse")
        if self.params and not self.mlflow:
            raise ValueError("params are for an MLflow scorer; remove them")
        return self


class ConfigFile(Settings):
    """What tracker.yaml can say."""

    project: str = Field(default="tracker", min_length=1, max_length=200)
    target: ModelConfig | None = None
    judge: ModelConfig | None = None
    attacker: ModelConfig | None = None
    embedder: ModelConfig | None = None
    grading: GradingConfig = GradingConfig()
    side_by_side: SideBySideConfig | Literal[False] = SideBySideConfig()
    """It is on wherever there is a judge."""
    scores: dict[str, ScoreConfig] = {}
    attack_patterns: str | None = None
    suites: tuple[SuiteConfig, ...] = ()
    repeats: int = Field(default=1, ge=1, le=1000)
    concurrency: int = Field(default=16, ge=1, le=4096)
    executor: Literal["local", "ray"] = "local"
    workers: int | None = Field(default=None, ge=1, le=1024)
    cache: bool = True
    resume: bool | None = None
    """By default a command resumes only where the version provably is the one that it stopped with."""
    fresh: bool = False
    """Whether to make a new run, though a stored one provably is of this version."""
    max_calls: int | None = Field(default=None, ge=1)
    max_cost: float | None = Field(default=None, gt=0)
    gate: Policy = Policy()
    monitor: MonitorPolicy = MonitorPolicy()

    @field_validator("suites", mode="before")
    @classmethod
    def _bare_names_are_suites(cls, suites: Any) -> Any:
        if isinstance(suites, list | tuple):
            return [{"cases": suite} if isinstance(suite, str) else suite for suite in suites]
        return suites

    @field_validator("side_by_side", mode="before")
    @classmethod
    def _true_is_the_default(cls, block: Any) -> Any:
        return {} if block is True or block is None else block

    @model_validator(mode="after")
    def _names_known_metrics(self) -> Self:
        if self.side_by_side and self.side_by_side.model_fields_set and not self.judge:
            raise ValueError("side_by_side needs a judge: add `judge: {model: ...}`")
        check_policy(self.gate)
        for name in self.scores:
            if not re.fullmatch(r"[\w.-]{1,60}", name):
                raise ValueError(f"scores: write the name {name[:60]!r} with letters, digits, _ and - only")
        return self


class Config(ConfigFile):
    """A project's settings, with the overrides applied, and where they came from."""

    path: Path | None = None
    overrides: dict[str, Any] = {}
    root: Path = Path()
    """The folder that its paths start from."""
    home: Path = Path(".tracker")
    """The folder for the tracker's own files."""

    @property
    def policy(self) -> Policy:
        return self.gate.in_force()

    @property
    def own_files(self) -> frozenset[str]:
        """The files that the tracker itself reads. They say how a version is tested, or what it is sent."""
        models = filter(None, (self.target, self.judge, self.attacker))
        names = [
            *(name for model in models for name in (model.system_prompt_file, model.tools)),
            *(name for suite in self.suites for name in (suite.cases, suite.template_file)),
            *(suite.attack.script for suite in self.suites if suite.attack),
            *(self.attack_patterns, "expectations", self.path and self.path.name),
        ]
        return frozenset(name for name in names if isinstance(name, str))

    def require_target(self) -> ModelConfig:
        if self.target is None:
            problem = f"{self.path} has no target." if self.path else "There is no tracker.yaml here."
            raise UsageError(f"{problem} `tracker init` writes a starter; --config names another file.")
        return self.target
