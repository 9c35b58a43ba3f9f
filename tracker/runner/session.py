"""What lasts for one command: its budget, its limits and its journals."""

import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self

from tracker.config import Config, ModelSpec
from tracker.errors import REPLIES_KEPT, Outage, Stopped, StoreError
from tracker.models import Budget, Calls, Replies, Reply
from tracker.models.replies import JOURNAL_DAYS
from tracker.progress import Progress, silent
from tracker.records import Version, digest
from tracker.runner.footprints.recording import Recorder
from tracker.store.disk import make_home
from tracker.workers.functions import IdleWorkers

NEEDS_RESUME = (
    "The replies so far are kept. To go on from here, run the same command with --resume (in Python, `resume: true`). "
    "Without that it starts afresh, as it must if the target has been deployed again since."
)


class Session:
    """Open it around a whole command. If that does not get to its end, the same command resumes from its journals.

    A journal holds the replies that the cache may not. One that an outage left unfinished is kept for a retry, and
    dropped once its version has run again, since the server may have been redeployed. A version that is not proven
    may be another by the next try, so it resumes only on the user's word.
    """

    def __init__(self, config: Config, command: str, progress: Progress = silent, budget: Budget | None = None) -> None:
        self.project, self.progress, self.concurrency = config.project, progress, config.concurrency
        self.command, self._resume, days = command, config.resume, config.gate.max_baseline_age_days
        self.home = make_home(config.home)
        self._replies = Replies(self.home, days)
        # A cache that forgets sooner than a journal could not resume a run.
        cache, budget = config.cache and days >= JOURNAL_DAYS, budget or Budget(config.max_calls, config.max_cost)
        self._idle = idle = IdleWorkers()
        self._calls = Calls(budget, self._replies, cache, executor=config.executor, workers=config.workers, idle=idle)
        self._journals: dict[str, str] = {}
        """Each that is in use, with the scope that lists the journals kept for a retry of its version."""
        self._unscored: Counter[bool] = Counter()
        """The samples that stayed unscored, by whether an outage was the cause."""
        self._recorders: dict[object, Recorder] = {}
        self._has_unproven = False
        self._cleanup = ExitStack()
        self._cleanup.callback(self._replies.close)
        self.restored: dict[str, ModelSpec] = {}
        """The stored versions that have been made ready to call, by their fingerprints."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._cleanup, closing(self._idle):  # Workers end before their scratch folders go.
            if error is None:
                self.drop_journals()
            elif isinstance(error, Outage):
                self._keep_for_retry()
            elif isinstance(error, StoreError) and self._calls.budget.calls:
                raise StoreError(f"{str(error).rstrip('.')}. {self._way_on()}") from None
            if isinstance(error, Stopped):
                raise error.with_message(f"{error.message} {self._way_on()}") from None
            if isinstance(error, KeyboardInterrupt):
                error.add_note(self._way_on())

    def _way_on(self) -> str:
        has_unseen = any(recorder.footprint.unseen for recorder in self._recorders.values())
        resumes = not (self._has_unproven or has_unseen) if self._resume is None else self._resume
        return REPLIES_KEPT if resumes else NEEDS_RESUME

    def recorder(self, target: ModelSpec) -> Recorder:
        """For a Python target. The two versions of a gate never share one."""
        if (key := _recorder_key(target)) not in self._recorders:
            taken = [recorder.name for recorder in self._recorders.values()]
            self._recorders[key] = Recorder(target, self._replies, self.home, taken, resumes=bool(self._resume))
        return self._recorders[key]

    def as_observed(self, version: Version, target: ModelSpec) -> Version:
        """The version, with what its target has read in this command."""
        recorder = self._recorders.get(_recorder_key(target))
        return recorder.version(version) if recorder else version

    def scratch_folder(self) -> Path:
        """It lasts as long as the session."""
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())).resolve()

    def calls(self, version: str, work: str, *, cache: bool = True, is_proven: bool = True) -> Calls:
        """For one piece of `work` with one version. A later command that names the same work plays it back."""
        self._has_unproven |= not is_proven
        if (journal := digest(work)) not in self._journals:
            self._journals[journal] = kept = f"held {digest(version)}"
            self._replies.forget(kept, journal)
            if not (is_proven if self._resume is None else self._resume):
                self._replies.drop({journal})
        return replace(self._calls, journal=journal, cache=self._calls.cache and cache)

    def drop_journals(self) -> None:
        """The results are stored, so nothing is left to resume, and what was kept for a retry is out of date."""
        if kept := set(self._journals.values()):
            self._replies.drop({*self._journals, *kept}.union(*map(self._replies.keys, kept)))
            for recorder in self._recorders.values():
                recorder.close()
        self._journals.clear()

    def note_unscored(self, *, by_outage: bool) -> None:
        self._unscored[by_outage] += 1

    def keep_journals_after_outage(self) -> None:
        """The command lacks evidence. If an outage is the main cause, the same command keeps the replies that came.

        Any other cause takes a change to mend, and replies from before a change say nothing of the version after it.
        """
        if self._unscored[True] > self._unscored[False]:
            self._keep_for_retry()

    def _keep_for_retry(self) -> None:
        for journal, kept in self._journals.items():
            self._replies.put(kept, journal, Reply())
        self._journals.clear()


def _recorder_key(target: ModelSpec) -> object:
    """A stored version that is called again can have the candidate's block and folder. Its `on_reads` is its own."""
    return target.version.declared, target.root, target.on_reads
