"""What lasts for one command: its budget, its limits and its journals."""

from collections import Counter
from dataclasses import replace
from types import TracebackType
from typing import Self

from tracker.config import Config
from tracker.errors import REPLIES_KEPT, Outage, StoreError
from tracker.models import Budget, Calls, Replies, Reply
from tracker.models.replies import JOURNAL_DAYS
from tracker.records import digest
from tracker.runner.schedule import Progress, silent
from tracker.store.disk import make_home


class Session:
    """Open it around a whole command. If that does not get to its end, the same command resumes from its journals.

    A journal holds the replies that the cache may not. One that an outage left unfinished is kept for a retry, and
    dropped once its version has run again, since the server may have been redeployed.
    """

    def __init__(self, config: Config, command: str, progress: Progress = silent, budget: Budget | None = None) -> None:
        self.project, self.progress, self.concurrency = config.project, progress, config.concurrency
        self.command, self._resume, days = command, config.resume, config.gate.max_baseline_age_days
        self._replies = Replies(make_home(config.home), days)
        # A cache that forgets sooner than a journal could not resume a run.
        cache, budget = config.cache and days >= JOURNAL_DAYS, budget or Budget(config.max_calls, config.max_cost)
        self._calls = Calls(budget, self._replies, cache, executor=config.executor, workers=config.workers)
        self._journals: dict[str, str] = {}
        """Each that is in use, with the scope that lists the journals kept for a retry of its version."""
        self._unscored: Counter[bool] = Counter()
        """The samples that stayed unscored, by whether an outage was the cause."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self.drop_journals()
            elif isinstance(error, Outage):
                self._keep_for_retry()
            elif isinstance(error, StoreError) and self._calls.budget.calls:
                raise StoreError(f"{str(error).rstrip('.')}. {REPLIES_KEPT}") from None
        finally:
            self._replies.close()

    def calls(self, version: str, work: str, *, cache: bool = True) -> Calls:
        """For one piece of `work` with one version. A later command that names the same work plays it back."""
        if (journal := digest(work)) not in self._journals:
            self._journals[journal] = kept = f"held {digest(version)}"
            self._replies.forget(kept, journal)
            if not self._resume:
                self._replies.drop({journal})
        return replace(self._calls, journal=journal, cache=self._calls.cache and cache)

    def drop_journals(self) -> None:
        """The results are stored, so nothing is left to resume, and what was kept for a retry is out of date."""
        if kept := set(self._journals.values()):
            self._replies.drop({*self._journals, *kept}.union(*map(self._replies.keys, kept)))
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
