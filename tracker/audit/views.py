"""The files of a bundle that people read: its cover and its tables.

They are derived from the records, and verification derives them again, so that they cannot say something else.
That fixes their bytes for a format: to change one, add a format and keep this.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from jinja2 import StrictUndefined, Template

from tracker import bundled
from tracker.audit.contents import Index, Upgrade
from tracker.audit.formats import FORMATS
from tracker.records import Comparison, Observation, Run
from tracker.reporting.sheets import csv_text

_CHECK = (
    "metric",
    "category",
    "n",
    "baseline",
    "candidate",
    "difference",
    "worse",
    "better",
    "p",
    "p_adjusted",
    "status",
)
_OBSERVATION = ("probe", "repeat", "turn", "label", "passed", "reason", "finish", "message", "response")
_EXPECTATION = ("source", "expectation", "column", "success", "severity")


def views(index: Index, upgrades: Sequence[Upgrade]) -> dict[str, bytes]:
    format = FORMATS[index.format]
    source = (bundled.REPORTS / format.cover).read_text(encoding="utf-8")
    cover = Template(source, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    folders = list(zip(index.upgrades, upgrades, strict=True))
    files = {"cover.html": cover.render(index=index, upgrades=folders, changed_words=_changed_words)}
    for folder, upgrade in folders:
        if upgrade.comparison and upgrade.evidence:
            files[f"{folder}/checks.csv"] = csv_text(("against", *_CHECK), _checks(upgrade.comparison))
        for run in upgrade.runs:
            files[f"runs/{run.run_id}/observations.csv"] = _observations(run, format.case_columns)
            rows = ([*_row(result, _EXPECTATION), "\n".join(result.problems)] for result in run.expectations)
            files[f"runs/{run.run_id}/expectations.csv"] = csv_text((*_EXPECTATION, "problems"), rows)
    return {name: text.encode() for name, text in files.items()}


def _changed_words(old: str, new: str) -> Iterator[tuple[str, str]]:
    """One text with the changes in it: each stretch with its tag, which is `del`, `ins` or `span`."""
    before, after = (re.findall(r"\S+\s*|\s+", f"{text} ") for text in (old, new))
    matcher = SequenceMatcher(None, [*map(str.strip, before)], [*map(str.strip, after)], autojunk=False)
    for action, first, end, start, stop in matcher.get_opcodes():
        if action in ("replace", "delete"):
            yield "del", "".join(before[first:end])
        if action != "delete":
            yield "span" if action == "equal" else "ins", "".join(after[start:stop])


def _checks(comparison: Comparison) -> Iterator[list[object]]:
    for against, one in zip(("baseline", "anchor"), comparison.with_anchor, strict=False):
        yield from ([against, *_row(check, _CHECK)] for check in one.checks)


def _observations(run: Run, of_case: Sequence[str]) -> str:
    """Each value that a grader gave has a column."""
    cases = {case.key: case for case in run.cases}
    names = sorted({name for one in run.observations for name, _ in one.scores})

    def row(one: Observation) -> list[object]:
        values = ("" if (value := dict(one.scores).get(name)) is None else value for name in names)
        return [*_row(cases[one.case], of_case), *_row(one, _OBSERVATION), *values]

    return csv_text((*of_case, *_OBSERVATION, *names), map(row, run.observations))


def _row(record: object, fields: Sequence[str]) -> list[object]:
    return ["" if (value := getattr(record, field)) is None else value for field in fields]
