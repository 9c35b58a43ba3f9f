"""Commands that get a project going."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from tracker import api
from tracker.cli.command import CONFIG, Context, column_pairs, command
from tracker.errors import UsageError
from tracker.project import Project
from tracker.scaffold import starter
from tracker.words import counted, listed

app = Typer()


@command(app)
def init(
    cli: Context,
    folder: Annotated[Path, Argument(help="Where to write it.")] = Path(),
    model: Annotated[
        str | None, Option(help=f"The target: a litellm name, or local/REPO. By default {starter.DEFAULT_MODEL}.")
    ] = None,
    from_: Annotated[Path | None, Option("--from", metavar="FILE", help="Convert a promptfoo configuration.")] = None,
    github: Annotated[bool, Option("--github", help="Add the pull-request gate, also to a project.")] = False,
    source: Annotated[
        str | None, Option(metavar="URL", help="With --github: install the tracker from here, not from a copy.")
    ] = None,
) -> None:
    """Write a starter project."""
    if github and from_:
        raise UsageError("Convert with --from first, and then run `tracker init --github`.")
    if github:
        _init_github(cli, folder, model or starter.DEFAULT_MODEL, source)
        return
    if source is not None:
        raise UsageError("--source has no effect without --github.")
    if from_:
        _init_from(cli, from_, folder, model)
        return
    written = starter.init(folder, model or starter.DEFAULT_MODEL)
    cli.result(
        {"written": [str(path) for path in written]},
        *(f"Wrote {path}" for path in written),
        "\nPut your prompt in prompt.txt, and your users' questions in suites/my-cases.csv.",
        "Set your model's API key, and then:\n",
        *([f"  cd {folder}"] if folder != Path() else []),
        "  tracker run --name v1    # evaluate this version",
        "  tracker promote v1       # make it the baseline",
        "  tracker gate             # after a change: is it safe to merge?",
    )


_CONFIRM_LOSSES = (
    "\nThe suites list what is missing under `not_carried_over`, and do not load until you delete that. "
    "Replace each, or decide to do without it."
)


def _init_from(cli: Context, file: Path, folder: Path, model: str | None) -> None:
    from tracker.reporting import terminal

    moved = api.init_from_promptfoo(file, folder, model=model)
    others = [Path(path).name for path in moved.configurations[1:]]
    cli.result(
        moved,
        *(f"Wrote {path}" for path in moved.written),
        f"\n{counted(moved.cases, 'case')}. {'Not carried over:' if moved.lost else 'Nothing was left out.'}",
        terminal.bullets(moved.lost, "!", "yellow"),
        "\nChanged:",
        terminal.bullets(moved.changed),
        *([_CONFIRM_LOSSES] if moved.needs_confirming else []),
        f"\nSet {listed(moved.environment) or 'your API key'}, and then:\n",
        *([f"  cd {folder}"] if folder != Path() else []),
        "  tracker promote    # evaluate this version, and make it the baseline",
        "  tracker gate       # after a change: is it safe to merge?",
        *(f"  tracker gate --config {name}    # another provider or prompt" for name in others[:1]),
    )


def _init_github(cli: Context, folder: Path, model: str, source: str | None) -> None:
    from tracker.scaffold.workflows import install

    setup = install(folder, model, source)
    written, kept = ([os.path.relpath(path) for path in paths] for paths in (setup.written, setup.kept))
    steps = [
        *(f"Add the secret {name}: gh secret set {name}" for name in setup.secrets),
        *(f"Add the variable {name}: gh variable set {name}" for name in setup.variables),
        "Commit these files, and merge them through a pull request.",
        f"Require the check {setup.check} on the default branch (Settings > Rules > Rulesets).",
        "Give /.github/ an owner in CODEOWNERS and require their review, so that no change can edit its own gate.",
    ]
    cli.result(
        asdict(setup) | {"written": written, "kept": kept},
        *(f"Wrote {path}" for path in written),
        *(f"Kept {path}" for path in kept),
        "\nNext:\n",
        *(f"  {number}. {step}" for number, step in enumerate(steps, 1)),
    )
    for warning in setup.warnings:
        cli.note(warning, "yellow")


@command(app)
def demo(
    cli: Context,
    folder: Annotated[Path, Argument(help="Where to keep its project and runs.")] = Path("tracker-demo"),
    model: Annotated[str | None, Option(help="Another model than SmolLM2-360M-Instruct.")] = None,
) -> None:
    """Catch a real regression on a small local model. Needs no key."""
    from tracker.reporting import terminal
    from tracker.reporting.studies import bisecting
    from tracker.reporting.studies.selftest import for_terminal

    model = model or starter.DEMO_MODEL
    cli.show(f"Running {model} live under three system prompts:", "")
    cli.show(terminal.bullets([f"{name}: {prompt}" for name, prompt in starter.DEMO_PROMPTS.items()]), "")
    path, results = starter.write_demo(folder, model), []
    for name, prompt in starter.DEMO_PROMPTS.items():
        project = Project(path, {"target.system_prompt": prompt})
        run = api.run(project, name, progress=cli.progress)
        if name == "plain":
            api.promote(project, run)
        else:
            results.append(api.compare(project, "baseline", run))
    for result in results:
        api.write_reports(result, folder / result.candidate.name, project)
        cli.show(terminal.comparison(result, width=cli.out.width), "")
    found = None
    if results[-1].verdict == "regression":
        found = api.bisect(project, run, progress=cli.progress, announce=cli.note)
        cli.show(bisecting.for_terminal(found), "")
    checked = api.selftest(Project(path), progress=cli.progress)
    cli.result(
        {
            "comparisons": [one.model_dump(mode="json") for one in results],
            "bisect": found and found.model_dump(),
            "selftest": checked.model_dump(),
        },
        for_terminal(checked),
        "",
        f"Open {folder / 'over-cautious' / 'report.html'} to see the replies that changed.",
        f"The runs are in MLflow: tracker runs --config {folder / 'tracker.yaml'}",
    )
    raise Exit(3 if any(result.verdict == "invalid" for result in results) else 0)


@command(app, CONFIG)
def cases(
    cli: Context,
    source: Annotated[str, Argument(metavar="FROM", help="A chat log, or mlflow:EXPERIMENT for its traces.")],
    out: Annotated[Path, Option(metavar="FILE", help="The suite: .jsonl, .json, .yaml, .csv or .xlsx.")],
    size: Annotated[int, Option(help="The most cases to write.")] = 200,
    column: Annotated[list[str] | None, Option(metavar="OURS=THEIRS", help="Name one of the log's columns.")] = None,
    no_mask: Annotated[bool, Option("--no-mask", help="Keep personal details.")] = False,
) -> None:
    """Write a suite from real traffic."""
    from tracker.reporting import terminal

    suite = api.write_cases(cli.project(), source, out, size=size, columns=column_pairs(column), mask=not no_mask)
    lines = [
        f"Categories: {_tally(suite.categories)}",
        f"With an error, a failed check or bad feedback: {suite.failures}",
        f"Near-duplicates left out: {suite.duplicates}",
        *(f"Left out because {reason}: {count}" for reason, count in suite.skipped.items()),
        f"Masked: {_tally(suite.masked) or 'nothing'}",
    ]
    cli.result(
        suite,
        f"Wrote {counted(suite.cases, 'case')} to {out}, from {suite.read:,} in the log.\n",
        terminal.bullets(lines),
        terminal.bullets(suite.warnings, "!", "yellow"),
        f"\nAdd it under `suites` in tracker.yaml: {{cases: {out}, columns: {{notes: ''}}}}",
    )


def _tally(counts: dict[str, int]) -> str:
    return listed([f"{name} ({count})" for name, count in counts.items()])


@command(app, CONFIG)
def validate(
    cli: Context,
    files: Annotated[list[str] | None, Argument(metavar="[FILE]...", help="Check only these.")] = None,
) -> None:
    """Check the configuration and the suites. Calls no model."""
    from tracker.reporting import terminal

    golden = api.validate(cli.project(), files or [])
    warnings = [problem for one in golden for result in one.expectations for problem in result.problems]
    suites = []
    grid = terminal.table("Suite", "Cases", "Categories", "Expectations met")
    for one in golden:
        categories = len({case.category for case in one.cases})
        met = f"{sum(result.success for result in one.expectations)}/{len(one.expectations)}"
        grid.add_row(terminal.plain(one.suite.name), str(len(one.cases)), str(categories), met)
        suites.append(
            {"name": one.suite.name, "cases": len(one.cases), "categories": categories, "digest": one.suite.digest}
        )
    cli.result(
        {"valid": True, "suites": suites, "warnings": warnings},
        grid,
        terminal.bullets(warnings, "!", "yellow"),
        terminal.plain("\nValid.", "green"),
    )
