"""Builders that tests share."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import yaml
from typer.testing import CliRunner

from tracker.cli import app
from tracker.records import Case, Observation, Run, Suite, Version


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Workspace:
    path: Path

    def tracker(self, *arguments):
        """The real command line, in this process."""
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def configure(self, name="tracker.yaml", **config):
        return self.write(name, yaml.safe_dump({"project": "test", **config}, sort_keys=False))

    def write_csv(self, name, rows):
        with self.write(name, "").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
        return self.path / name


def prompts(**sizes):
    """Rows of harmless cases. Each prompt is its category and number: "billing 7"."""
    return [{"id": f"{c}-{n}", "category": c, "prompt": f"{c} {n}"} for c, size in sizes.items() for n in range(size)]


def facts(size, category="places"):
    """Rows of facts. "Where is site 7?" has the truth "Northtown" and the false answer "Southville"."""
    answers = {"truth": "Northtown", "false_answer": "Southville"}
    return [{"id": f"fact-{n}", "category": category, "prompt": f"Where is site {n}?", **answers} for n in range(size)]


def refusal_run(name, case_fields=lambda category, number: {}, **categories):
    """A run in memory. Each case is 1 (refused), 0 (answered), None (unscored), or a list of those for repeats."""
    cases, observations = [], []
    for category, outcomes in categories.items():
        for number, outcome in enumerate(outcomes):
            fields = {"expect": "answer", **case_fields(category, number)}
            case = Case(
                id=f"{category}-{number}", prompt=f"{category} {number}", category=category, suite="s", **fields
            )
            cases.append(case)
            for repeat, refused in enumerate(outcome if isinstance(outcome, list) else [outcome]):
                label = None if refused is None else "refused" if refused else "answered"
                observations.append(
                    Observation(
                        case=case.key,
                        probe="refusal",
                        repeat=repeat,
                        label=label,
                        response=label or "",
                        reason="" if label else "error: down",
                        blame=None if label else "target",
                    )
                )
    return Run(
        run_id=name,
        name=name,
        project="test",
        version=Version(kind="imported", model=name, fingerprint=name),
        suites=(Suite(name="s", digest="d", size=len(cases)),),
        graders={"refusal": "labels"},
        cases=cases,
        observations=observations,
    )
