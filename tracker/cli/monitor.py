"""The command that watches the baseline for a change that nobody merged."""

from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, SetOption, command, open_project
from tracker.reporting.files import MONITOR_REPORTS, placeholder_reports


def monitor(
    reset: Annotated[bool, typer.Option("--reset", help="Clear the alarm and make a new reference.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write monitor.json and monitor.md here.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the baseline's version again; exit 1 if the model has changed."""
    with command(as_json) as screen, placeholder_reports(out, MONITOR_REPORTS):
        from tracker.reporting.monitoring import terminal, write_monitor_reports
        from tracker.workflows import monitoring

        with screen.progress() as progress:
            result = monitoring.monitor(open_project(config, assignments), reset=reset, progress=progress)
        written = write_monitor_reports(result, out) if out else []
        screen.result(result.model_dump(mode="json"), terminal(result))
        screen.wrote(written)
        raise typer.Exit(result.exit_code)
