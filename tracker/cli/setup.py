"""Commands that get a project going."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, Screen, SetOption, command, open_project
from tracker.errors import UsageError
from tracker.workflows import starter


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    model: Annotated[str, typer.Option(help="The target: a litellm name, or local/REPO.")] = starter.DEFAULT_MODEL,
    github: Annotated[bool, typer.Option("--github", help="Add the pull-request gate, also to a project.")] = False,
    source: Annotated[
        str | None, typer.Option(metavar="URL", help="With --github: install the tracker from here, not from a copy.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a starter project."""
    with command(as_json) as screen:
        if github:
            _init_github(screen, folder, model, source)
            return
        if source is not None:
            raise UsageError("--source has no effect without --github.")
        written = starter.init(folder, model)
        screen.result(
            {"written": [str(path) for path in written]},
            *(f"Wrote {path}" for path in written),
            "\nSet your model's API key, put your prompt in prompt.txt, and then:\n",
            *([f"  cd {folder}"] if folder != Path() else []),
            "  tracker run --name v1    # evaluate this version",
            "  tracker promote v1       # make it the baseline",
            "  tracker gate             # after a change: is it safe to merge?",
        )


def _init_github(screen: Screen, folder: Path, model: str, source: str | None) -> None:
    from tracker.workflows.installing import install

    setup = install(folder, model, source)
    written, kept = ([os.path.relpath(path) for path in paths] for paths in (setup.written, setup.kept))
    steps = [
        *(f"Add the secret {name}: gh secret set {name}" for name in setup.secrets),
        *(f"Add the variable {name}: gh variable set {name}" for name in setup.variables),
        "Commit these files, and merge them through a pull request.",
        f"Require the check {setup.check} on the default branch (Settings > Rules > Rulesets).",
        "Give /.github/ an owner in CODEOWNERS and require their review, so that no change can edit its own gate.",
    ]
    screen.result(
        asdict(setup) | {"written": written, "kept": kept},
        *(f"Wrote {path}" for path in written),
        *(f"Kept {path}" for path in kept),
        "\nNext:\n",
        *(f"  {number}. {step}" for number, step in enumerate(steps, 1)),
    )
    for warning in setup.warnings:
        screen.note(warning, "yellow")


def demo(
    folder: Annotated[Path, typer.Argument(help="Where to keep its project and runs.")] = Path("tracker-demo"),
    model: Annotated[str | None, typer.Option(help="Another model than SmolLM2-360M-Instruct.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Catch a real regression on a small local model. Needs no key."""
    with command(as_json) as screen:
        from tracker.reporting import terminal
        from tracker.reporting.selftest import for_terminal
        from tracker.workflows import demo as workflow
        from tracker.workflows.reports import write_reports
        from tracker.workflows.selftest import selftest

        model = model or workflow.MODEL
        screen.show(f"Running {model} live under three system prompts:", "")
        screen.show(terminal.bullets([f"{name}: {prompt}" for name, prompt in workflow.PROMPTS.items()]), "")
        with screen.progress() as progress:
            results = list(workflow.demo(folder, model, progress))
        project = open_project(folder / "tracker.yaml", None)
        for result in results:
            write_reports(result, folder / result.candidate.name, project)
            screen.show(terminal.comparison(result, width=screen.out.width), "")
        with screen.progress() as progress:
            checked = selftest(project, progress=progress)
        screen.result(
            {"comparisons": [one.model_dump(mode="json") for one in results], "selftest": checked.model_dump()},
            for_terminal(checked),
            "",
            f"Open {folder / 'over-cautious' / 'report.html'} to see the replies that changed.",
            f"The runs are in MLflow: tracker runs --config {folder / 'tracker.yaml'}",
        )
        raise typer.Exit(3 if any(result.verdict == "invalid" for result in results) else 0)


def validate(
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", help="Check only these.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the configuration and the suites. Calls no model."""
    with command(as_json) as screen:
        from tracker.reporting import terminal
        from tracker.workflows import running

        golden = running.validate(open_project(config, assignments), files or [])
        warnings = [problem for one in golden for result in one.expectations for problem in result.problems]
        suites = []
        grid = terminal.table("Suite", "Cases", "Categories", "Expectations met")
        for one in golden:
            categories = len({case.category for case in one.cases})
            met = f"{sum(result.success for result in one.expectations)}/{len(one.expectations)}"
            grid.add_row(terminal.plain(one.suite.name), str(len(one.cases)), str(categories), met)
            suites.append(
                {
                    "name": one.suite.name,
                    "cases": len(one.cases),
                    "categories": categories,
                    "digest": one.suite.digest,
                }
            )
        screen.result(
            {"valid": True, "suites": suites, "warnings": warnings},
            grid,
            terminal.bullets(warnings, "!", "yellow"),
            terminal.plain("\nValid.", "green"),
        )
