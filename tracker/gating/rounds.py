"""Turns the rounds that the analysis asks for into jobs, within the recheck's budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tracker.analysis.pairs import Pairs
from tracker.analysis.rounds import Rounds
from tracker.probes import Job
from tracker.records import Policy, Recheck


class RoundPlanner:
    reason = ""
    """Why the latest jobs are wanted."""

    def __init__(self, pairs: Pairs, jobs: Sequence[Job], policy: Policy) -> None:
        """`pairs` holds the first pass, and `jobs` are the candidate's."""
        self._pairs = pairs
        by_source: dict[tuple[str, str | None], Job] = {job.key[:2]: job for job in jobs}
        table = pairs.table
        sources = [
            next(((key, probe) for probe in pairs.metrics[name].probes if (key, probe) in by_source), (key, None))
            for key, name in zip(table["case"], table["metric"], strict=True)
        ]
        numbers, distinct = pd.factorize(pd.Series(sources, dtype=object))
        self._jobs = {number: by_source[source] for number, source in enumerate(distinct) if source in by_source}
        calls = [self._jobs[number].turns if number in self._jobs else 0 for number in numbers]
        table = table.assign(source=numbers, calls=calls, is_marked=[*map(pairs.is_marked, table["case"])])
        self._rounds = Rounds(table, pairs.metrics.values(), policy) if policy.recheck else None

    def next_jobs(self, recheck: Recheck) -> list[Job]:
        """Empty once the recheck is over. One that method 1 drew stands as it is."""
        if self._rounds is None or (recheck.replies and not recheck.rounds):
            return []
        pairs = Pairs(self._pairs.baseline, self._pairs.candidate, recheck) if recheck.rounds else self._pairs
        if (found := self._rounds.next(pairs.fresh)) is None:
            return []
        self.reason, first = found.reason, pairs.first_fresh_repeat
        return [
            replace(self._jobs[int(source)], repeat=first + number)
            for source in np.flatnonzero(found.counts > found.before)
            for number in range(found.before[source], found.counts[source])
        ]
