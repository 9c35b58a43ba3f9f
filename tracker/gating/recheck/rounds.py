"""Turns the rounds that the analysis asks for into jobs, within the recheck's budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tracker.analysis.checks.testing import run_checks
from tracker.analysis.pairs import Pairs
from tracker.analysis.recheck.rounds import SMALLEST_BUDGETED, Rounds
from tracker.analysis.verdict.tests import to_ask_alone
from tracker.probes import Job
from tracker.records import QUESTIONS, Policy, Recheck

_FIRST_ALONE = 100_000
"""The candidate's own samples are numbered from here, so that rounds can still be added if the baseline comes back."""


class RoundPlanner:
    reason = ""
    """Why the latest jobs are wanted."""

    def __init__(self, pairs: Pairs, jobs: Sequence[Job], policy: Policy) -> None:
        """`pairs` holds the first pass, and `jobs` are the candidate's."""
        self._pairs, self._policy = pairs, policy
        by_source: dict[tuple[str, str | None], Job] = {job.key[:2]: job for job in jobs}
        table = pairs.checked
        sources = [
            next(((key, probe) for probe in pairs.metrics[name].probes if (key, probe) in by_source), (key, None))
            for key, name in zip(table["case"], table["metric"], strict=True)
        ]
        numbers, distinct = pd.factorize(pd.Series(sources, dtype=object))
        self._jobs = {number: by_source[source] for number, source in enumerate(distinct) if source in by_source}
        calls = [self._jobs[number].turns if number in self._jobs else 0 for number in numbers]
        table = table.assign(source=numbers, calls=calls, is_marked=[*map(pairs.is_marked, table["case"])])
        has_checks = table["worsening"].notna().any()
        self._rounds = Rounds(table, pairs.metrics.values(), policy) if policy.recheck and has_checks else None

    def jobs_alone(self, recheck: Recheck) -> list[Job]:
        """For the candidate, where the baseline cannot be called: one more of each test that it has always failed."""
        old = self._pairs
        pairs = old.with_recheck(recheck)
        if self._rounds is None or not (wanted := to_ask_alone(pairs, self._policy)):
            return []
        first_pass = run_checks(old.checked, old.metrics.values(), self._policy)
        if any(result.check.status == "regression" for result in first_pass):
            return []
        jobs = {job.case.key: job for job in self._jobs.values() if job.probe in QUESTIONS}
        calls_left = self._policy.recheck_budget * max(len(jobs), SMALLEST_BUDGETED) - len(recheck.alone)
        return [replace(jobs[key], repeat=_FIRST_ALONE + n) for key, n in wanted.items()][: max(0, int(calls_left))]

    def next_jobs(self, recheck: Recheck) -> list[Job]:
        """Empty once the recheck is over. One that method 1 drew stands as it is."""
        if self._rounds is None or (recheck.replies and not recheck.rounds):
            return []
        pairs = self._pairs.with_recheck(recheck)
        if (found := self._rounds.next(pairs.fresh)) is None:
            return []
        self.reason, first = found.reason, pairs.first_fresh_repeat
        return [
            replace(self._jobs[int(source)], repeat=first + number)
            for source in np.flatnonzero(found.counts > found.before)
            for number in range(found.before[source], found.counts[source])
        ]
