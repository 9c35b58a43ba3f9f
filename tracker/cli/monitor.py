"""The command that watches the baseline for a change that nobody merged."""

from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, SetOption, command, open_project


def monitor(
    reset: Annotated[bool, typer.Option("--reset", help="Clear the alarm and make a new reference.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write monitor.json and monitor.md here.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the baseline's version again; exit 1 if the model has changed."""
    with command(as_json) as screen:
        from tracker.reporting.monitoring import REPORTS, terminal, write_monitor_reports
        from tracker.workflows import monitoring

        for earlier in REPORTS if out else ():  # A failure must not leave a quiet night standing.
            Path(out or "", earlier).unlink(missing_ok=True)
        with screen.progress() as progress:
            result = monitoring.monitor(open_project(config, assignments), reset=reset, progress=progress)
        written = write_monitor_reports(result, out) if out else []
        screen.result(result.model_dump(mode="json"), terminal(result))
        screen.wrote(written)
        raise typer.Exit(result.exit_code)
