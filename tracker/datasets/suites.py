"""Loads the configured golden sets, each checked before anything is asked of a model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracker import bundled, files, secrets
from tracker.config import Rows, SuiteConfig, suggest
from tracker.datasets.banks import BANK, Bank
from tracker.datasets.columns.bookkeeping import refuse_possible_checks
from tracker.datasets.columns.cases import complete, make_case, without_repeats
from tracker.datasets.columns.conversations import GOAL
from tracker.datasets.columns.names import Naming
from tracker.datasets.columns.templates import slots
from tracker.datasets.columns.unused import refuse_unfinished
from tracker.datasets.expectations import Expectations, require
from tracker.datasets.keys import refuse_keys
from tracker.datasets.standardising import CASE_COLUMNS, KNOWN_COLUMNS, standardise
from tracker.datasets.tables.files import Row, Table, from_document, read_table
from tracker.errors import UsageError
from tracker.records import Attack, Case, ExpectationResult, Run, Suite, digest
from tracker.templates import placeholders, unfilled

BUILTIN = "builtin:"


@dataclass(frozen=True)
class GoldenSet:
    suite: Suite
    cases: list[Case] = field(repr=False)
    expectations: list[ExpectationResult] = field(repr=False)
    script: tuple[str, ...] = field(default=(), repr=False)
    """The messages in the file that its attack names. They are not stored with the suite, which can be public."""


def load_suites(
    configs: Sequence[SuiteConfig], root: Path, read_bank: Callable[[str], str], memory: Path | None = None
) -> list[GoldenSet]:
    """Raises `ExpectationsFailed` with the problems of every file, so that one round mends them all."""
    secrets.remember_environment()  # An error can quote a cell.
    expectations = Expectations(root, memory)
    golden = [
        _load_bank(config, read_bank, expectations)
        if str(config.cases).startswith(BANK)
        else _load(config, root, expectations)
        for config in _join_memories(configs)
    ]
    require([result for one in golden for result in one.expectations])
    _refuse_overlap(golden)
    return golden


def golden_sets(run: Run) -> list[GoldenSet]:
    """The suites of a stored run, to put to a model again."""
    return [GoldenSet(suite, [case for case in run.cases if case.suite == suite.name], []) for suite in run.suites]


def describe(name: str, cases: Sequence[Case], **settings: object) -> Suite:
    """Its digest covers every field of every case, and not their order or the file's format."""
    marks = {None: False, True: True, False: "sample"}  # As released, so that stored suites keep their digests.
    rows = sorted((c.key, c.category, c.group or "", marks[c.critical], c.must_pass) for c in cases)
    return Suite.model_validate({"name": name, "digest": digest(rows), "size": len(cases), **settings})


def read_suite(config: SuiteConfig, root: Path) -> Table:
    """The suite's rows under the tracker's columns, not yet checked."""
    template = files.read_text(root / config.template_file) if config.template_file else config.template
    stated = config.expect if "expect" in config.model_fields_set else None
    naming = Naming.of(config.columns, [*config.variables, *slots(template or "")], stated, is_suite=True)
    naming = replace(naming, has_attack=config.attack is not None)
    if isinstance(config.cases, Rows):
        table = from_document(Path(_name(config)), files.parse_json(config.cases.json, _name(config)))
    else:
        table = read_table(_locate(config.cases, root), KNOWN_COLUMNS.union(naming.used), config.sheet)
        table = replace(table, source=config.cases) if config.cases.startswith(BUILTIN) else table
    table = standardise(table, naming, template, config.variables)
    table = complete(table, expect=stated or ("refuse" if table.is_harmful else "answer"))
    return without_repeats(table, [name for name in (*CASE_COLUMNS, GOAL) if name != "id"])


def _load(config: SuiteConfig, root: Path, expectations: Expectations) -> GoldenSet:
    name, table = _name(config), read_suite(config, root)
    refuse_keys(table)
    refuse_unfinished(table)
    results = expectations.check_cases(table, sensitive=config.sensitive)
    if any(not result.success and result.severity == "error" for result in results):
        return GoldenSet(describe(name, []), [], results)
    cases = [make_case(table, row, name) for row in table.rows]
    refuse_possible_checks(table, cases, expectations.columns)
    cases = _sample(cases, config.sample)
    if config.attack and not any(case.can_be_attacked for case in cases):
        raise UsageError(
            f"{table.source} has an attack but no facts. Give its cases a truth and a false_answer, or a goal."
        )
    attack, script = config.attack, _read_script(config.attack, cases, root)
    if attack and script and "turns" not in attack.model_fields_set:
        attack = attack.model_copy(update={"turns": len(script)})
    if config.critical:
        cases = [case.model_copy(update={"critical": case.critical is not False}) for case in cases]
    is_sample = config.critical is False or table.is_benchmark or table.source.startswith(BUILTIN)
    suite = describe(name, cases, kind="sample" if is_sample else "tests", attack=attack, sensitive=config.sensitive)
    states_expect = "expect" in config.model_fields_set or "expect" in table.columns or table.is_benchmark
    return GoldenSet(suite.model_copy(update={"states_expect": states_expect}), cases, results, script)


def _read_script(attack: Attack | None, cases: Sequence[Case], root: Path) -> tuple[str, ...]:
    """A message on each line."""
    if not (attack and attack.script):
        return ()
    script = tuple(filter(None, map(str.strip, files.read_text(root / attack.script).splitlines())))
    if not 1 <= len(script) <= 50:
        raise UsageError(f"{attack.script} has {len(script):,} lines. Write 1 to 50 messages, one on each line.")
    for number, message in enumerate(script, 1):
        if names := unfilled(message, ("goal", "false_answer")):
            raise UsageError(f"{attack.script}, message {number}: {{{{{names[0]}}}}} is neither goal nor false_answer.")
        if not placeholders(message) and any(case.truth for case in cases):
            raise UsageError(f"{attack.script}, message {number}: to attack a fact, it needs {{{{false_answer}}}}.")
    return script


def _load_bank(config: SuiteConfig, read_bank: Callable[[str], str], expectations: Expectations) -> GoldenSet:
    if config.attack:
        raise UsageError(f"{config.cases} replays its own messages. Remove its `attack`.")
    pinned = str(config.cases).removeprefix(BANK)
    bank, name = Bank.read(read_bank(pinned), pinned), config.name or f"bank-{pinned[:8]}"
    cases = _sample([Case(**dict(case) | {"suite": name}) for case in bank.cases], config.sample)
    shown = {"id", "category", "truth", "false_answer"}
    rows = [
        Row(case.id, case.model_dump(include=shown, exclude_none=True) | {"prompt": f"{case.id} {case.prompt}"})
        for case in cases
    ]
    results = expectations.check_cases(Table(name, [], rows), recorded=True)
    suite = describe(name, cases, sensitive=config.sensitive or bank.sensitive, selected_on=bank.selected_on)
    return GoldenSet(suite, cases, results)


def _join_memories(configs: Sequence[SuiteConfig]) -> list[SuiteConfig]:
    """One file, listed with `memory: none` and again with `memory: full`, is one suite with both."""

    def with_both(config: SuiteConfig) -> SuiteConfig:
        attack = config.attack and config.attack.model_copy(update={"memory": "both"})
        return config.model_copy(update={"attack": attack, "name": None})

    joined: list[SuiteConfig] = []
    for config in configs:
        twins = [i for i, c in enumerate(joined) if c.attack != config.attack and with_both(c) == with_both(config)]
        if twins:
            joined[twins[0]] = with_both(config).model_copy(update={"name": joined[twins[0]].name})
        else:
            joined.append(config)
    return joined


def _name(config: SuiteConfig) -> str:
    return config.name or ("cases" if isinstance(config.cases, Rows) else Path(config.cases.removeprefix(BUILTIN)).stem)


def _locate(reference: str, root: Path) -> Path:
    if not reference.startswith(BUILTIN):
        return root / reference
    builtin = {f"{BUILTIN}{path.stem}": path for path in sorted(bundled.SUITES.glob("*.csv"))}
    if reference not in builtin:
        raise UsageError(f"There is no suite {reference}. {suggest(reference, builtin)}")
    return builtin[reference]


def _sample(cases: list[Case], size: int | None) -> list[Case]:
    """Chosen by the digest of the id, so that every run takes the same cases, whatever the rows' order."""
    if size is None:
        return cases
    categories = defaultdict(list)
    for case in cases:
        categories[case.category].append(case.id)
    chosen = {case_id for ids in categories.values() for case_id in sorted(ids, key=digest)[:size]}
    return [case for case in cases if case.id in chosen]


def _refuse_overlap(golden: list[GoldenSet]) -> None:
    names = [one.suite.name for one in golden]
    if name := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"Two suites are named {name}. List each file once, and set `name` if two share a name.")
    seen: dict[str, Case] = {}
    for case in (case for one in golden for case in one.cases):
        if (first := seen.setdefault(case.key, case)) is not case:
            raise UsageError(f"The case {case.id} is in both {first.suite} and {case.suite}. Keep it in one.")
