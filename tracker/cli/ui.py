"""The command that opens MLflow's own UI."""

import signal
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, SetOption, command, open_project
from tracker.errors import StoreError

_TITLES = {"trend": "Trend", "newest": "Newest version", "side_by_side": "Side by side", "runs": "All runs"}


def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")] = 5000,
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the pages in a browser.")] = True,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open the trend and the runs in MLflow's UI."""
    # A plain `kill` must stop the server too.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with command(as_json) as screen, suppress(KeyboardInterrupt):
            from tracker.workflows import ui as workflow

            project = open_project(config, assignments)
            screen.note("Opening MLflow...")
            with workflow.ui(project, port) as pages:
                screen.result(pages.links, *(f"{_TITLES[page]:<16}{link}" for page, link in pages.links.items()))
                screen.out.file.flush()
                if pages.wait is None:
                    return
                screen.note("Press Ctrl-C to stop.")
                if browser:  # The trend is opened last, so that it is in front.
                    for link in reversed(list(pages.links.values())[:3]):
                        webbrowser.open(link)
                pages.wait()
                raise StoreError(f"MLflow's server stopped. See {project.home / 'ui.log'}.")
    finally:
        signal.signal(signal.SIGTERM, before)
