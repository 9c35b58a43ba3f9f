"""`tracker ui` as a user starts it. MLflow's server is slow to start, so all tests share this one."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from proxy import refusing_proxy
from support import refusal_run

import tracker

REFUSED = {"v1": 2, "v2": 16, "v3": 1, "v4": 5, "v5": 3, "v6": 20}
"""How many of the 20 travel prompts each version refuses. v5 is the baseline."""


class UiServer:
    def __init__(self, folder, empty_database):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("MLFLOW_TRACKING_URI", raising=False)
            patch.delenv("TRACKER_TRACES", raising=False)
            self._cleanup = ExitStack()
            outside, self.fetched = self._cleanup.enter_context(refusing_proxy())
            _log_versions(folder / "old", empty_database, outside)
            inherited = {k: v for k, v in os.environ.items() if not re.match("(?i)litellm_|mlflow_|.*_proxy$", k)}
            self.opened = folder / "opened"
            browser = folder / "browser"
            browser.write_text(f'#!/bin/sh\necho "$1" >> "{self.opened}"\n')
            browser.chmod(0o755)
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tracker", "ui", "--port", "0", "--json"],
                cwd=shutil.move(folder / "old", folder / "new"),
                env=inherited | {"BROWSER": str(browser), "HTTP_PROXY": outside, "HTTPS_PROXY": outside},
                stdout=subprocess.PIPE,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
            )
        document = b""
        while not document.endswith(b"\n}\n") and (line := self._process.stdout.readline()):
            document += line
        self.links = json.loads(document)
        self.port = urlsplit(self.links["trend"]).port

    def interrupt(self):
        """Presses Ctrl-C, and returns the exit code."""
        os.killpg(self._process.pid, signal.SIGINT)
        self._process.communicate(timeout=120)
        self._cleanup.close()
        return self._process.returncode


def _log_versions(folder, empty_database, outside):
    from tracker.runner.saving import save_run

    (folder / ".tracker").mkdir(parents=True)
    shutil.copy(empty_database, folder / ".tracker")
    (folder / "tracker.yaml").write_text("project: test")
    project = tracker.Project(folder / "tracker.yaml")
    for name, refused in REFUSED.items():
        run = refusal_run(name, billing=[0] * 20, cards=[0] * 20, travel=[1] * refused + [0] * (20 - refused))
        run.observations[-1] = replace(
            run.observations[-1], response=f"See ![a picture]({outside}/1.png) <img src='{outside}/2.png'>"
        )
        version = run.version.model_copy(update={"model": "bot", "settings": {"seed": 1, "top_p": refused / 20}})
        save_run(run.model_copy(update={"version": version}), project.config, project.store)
        if name == "v5":
            tracker.promote(project, "v5", by="test")
    other = refusal_run("pr-1", billing=[1] * 20).model_copy(update={"purpose": "pull_request"})
    save_run(other, project.config, project.store)
    for pair in (("v1", "v2"), ("v1", "v3"), ("v1", "v4"), ("baseline", "v6"), ("v2", "v6")):
        tracker.compare(project, *pair)
