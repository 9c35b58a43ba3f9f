"""Says which of the edits between two versions caused a regression. Its trials are stored as no run."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tracker import secrets
from tracker.analysis.pairs import Pairs
from tracker.analysis.recheck.interim import NOTABLE_CHANGE
from tracker.config import Config
from tracker.datasets import golden_sets
from tracker.errors import ModelUnavailable, UsageError
from tracker.gating.comparing import configured_version
from tracker.gating.recheck.side_by_side import PairJudge, has_labels
from tracker.metrics import WORSE_REPLY, is_worse, samples
from tracker.probes import Job, plan_jobs
from tracker.progress import Progress
from tracker.records import Comparison, Observation, Recheck, Run, Sample
from tracker.records.commands.studies import Bisection
from tracker.runner.evaluation import Evaluation
from tracker.runner.plan import Asking
from tracker.runner.schedule import run_sync
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store
from tracker.studies.culprits import BATCH, MAX_CASES, MAX_SAMPLES, CannotTell, DoesNotRun, Edits, Search, find_culprits
from tracker.studies.variants import Variants
from tracker.words import counted, listed


def bisect(
    config: Config,
    store: Store,
    run: Run | str | None,
    budget: int | None,
    progress: Progress,
    announce: Callable[[str], None],
) -> Bisection:
    comparison = _regression(config, store, run)
    evidence = store.evidence_of(comparison)
    reference = evidence.baseline
    if comparison.anchor and evidence.anchor and not any(change.regressed for change in comparison.changes):
        comparison, reference = comparison.anchor, evidence.anchor
    pairs = Pairs.of(reference, evidence.candidate)
    versions = pairs.baseline.version, pairs.candidate.version
    if "imported" in (version.kind for version in versions):
        raise UsageError("An imported run has no settings to split into edits, and cannot be called.")
    setup = Setup.of(config, store).with_suites(golden_sets(pairs.candidate))
    with Session(config, "bisect") as session:
        variants = Variants(pairs.baseline, pairs.candidate, setup.target, session)
        rows, edits = _worse_rows(pairs, comparison), len(variants)
        halvings = math.ceil(math.log2(max(edits, 1)))
        budget = budget or 2 * MAX_SAMPLES * (halvings + 5)

        calls = 0
        if not rows:
            search = Search((), doubt="No single case stayed worse, so there is none to test the edits on.")
        elif not edits:
            search = Search((), doubt="The two versions have the same prompt and settings.")
        else:
            announce(
                f"Testing {counted(edits, 'edit')} on {counted(len(rows), 'case')} that got worse. The budget is "
                f"{budget:,} samples; steady replies take about {min(budget, BATCH * (halvings + 4) + len(rows))}."
            )
            trials = _Trials(pairs, rows, variants, setup, session, budget, progress)
            search = find_culprits(edits, len(rows), trials.ask)
            calls = trials.spent
    found = [
        edit.model_copy(update={"cause": number})
        for number, cause in enumerate(search.causes, 1)
        for n in sorted(cause)
        for edit in variants.edits(n)
    ]
    files = variants.unsplit_files
    elsewhere = f" These files changed too, and bisect cannot take that back: {listed(files)}." if files else ""
    return Bisection(
        baseline=pairs.baseline.name,
        candidate=pairs.candidate.name,
        culprits=() if search.doubt else tuple(found),
        suspects=tuple(found) if search.doubt else (),
        doubt=search.doubt and search.doubt + elsewhere,
        recovered=search.recovered,
        edits=edits,
        cases=len(rows),
        calls=calls,
        budget=budget,
    )


class _Trials:
    def __init__(
        self,
        pairs: Pairs,
        rows: Sequence[Any],
        variants: Variants,
        setup: Setup,
        session: Session,
        budget: int,
        progress: Progress,
    ) -> None:
        self._pairs, self._rows, self._variants, self._setup, self._session = pairs, rows, variants, setup, session
        self._budget, self._progress, self.spent = budget, progress, 0
        self._jobs = {job.key[:2]: job for job in plan_jobs(setup.suites, range(1))}
        self._repeats: Counter[str] = Counter()
        self._numbers: dict[Edits, int] = {}

    def ask(self, edits: Edits, cases: Sequence[int]) -> list[float | None]:
        if self.spent + len(cases) > self._budget:
            raise CannotTell(f"The budget of {self._budget:,} samples ran out. Raise it with --budget.")
        rows = [self._rows[case] for case in cases]
        jobs = [self._job(row) for row in rows]
        task = f"bisect {self._numbers.setdefault(edits, len(self._numbers) + 1)}, with {counted(len(edits), 'edit')}"
        try:
            target = self._variants.with_only(edits)
            asking = Asking(self._setup.with_target(target), jobs, task, cache=False)
            drawn, _ = run_sync(Evaluation(asking, self._session).run())
        except (ModelUnavailable, UsageError, ValueError) as error:
            said = secrets.scrub_error(str(error)).partition("\n")[0].rstrip(".")
            raise DoesNotRun(f"A version with {len(edits)} of the edits cannot be called ({said}).") from None
        self.spent += len(jobs)
        self._progress(task, len(jobs), len(jobs))
        graded = {sample.key: sample for sample in self._samples(drawn)}
        trials = [(row, graded[job.key]) for row, job in zip(rows, jobs, strict=True)]
        judged = iter(self._judged([sample for row, sample in trials if row.metric == WORSE_REPLY.name]))
        return [next(judged) if row.metric == WORSE_REPLY.name else self._value(row, sample) for row, sample in trials]

    def _judged(self, drawn: Sequence[Sample]) -> list[float | None]:
        """Whether each is worse than the baseline's reply that the gate's judge was shown."""
        if not drawn:
            return []
        if not (judge := PairJudge.of(self._setup.config, self._setup.grading, self._session)):
            raise CannotTell("The judge found these replies worse, so bisect needs `judge` and `side_by_side` too.")
        shown = self._pairs.comparable()
        found = judge.judge([(shown[sample.case.key][0], sample) for sample in drawn if sample.is_scored])
        if found and not any(map(has_labels, found)):
            raise CannotTell(f"The judge could not compare the replies ({found[0][0].reason}).")
        values = (float(is_worse(new, old)) if has_labels((old, new)) else None for old, new in found)
        return [next(values) if sample.is_scored else None for sample in drawn]

    def _job(self, row: Any) -> Job:
        self._repeats[row.case] += 1
        keys = ((row.case, probe) for probe in self._pairs.metrics[row.metric].probes)
        job = next(self._jobs[key] for key in keys if key in self._jobs)
        return replace(job, repeat=self._pairs.first_fresh_repeat + self._repeats[row.case])

    def _samples(self, drawn: list[Observation]) -> list[Sample]:
        """A non-answer, or an earlier turn that got worse, shows only beside the baseline's reply."""
        pairs = self._pairs
        if any(pairs.metrics[row.metric].is_paired or pairs.cases[row.case].turns for row in self._rows):
            return pairs.with_recheck(Recheck([], drawn)).candidate_fresh
        return samples(pairs.candidate, drawn)

    def _value(self, row: Any, sample: Sample) -> float | None:
        value = next((m.badness(value) for m, value in sample.values() if m.name == row.metric), math.nan)
        if math.isnan(value):
            return None
        return float(min(1.0, max(0.0, (value - row.baseline) / row.worsening)))


def _regression(config: Config, store: Store, run: Run | str | None) -> Comparison:
    """The newest one of this run. By default that of the version in the work tree, or else of any."""

    def has_regressed(comparison: Comparison) -> bool:
        return comparison.verdict == "regression"

    if run is None:
        is_configured = configured_version(config, store)
        found = store.comparisons.newest(lambda one: has_regressed(one) and is_configured(one.candidate.version))
        found = found or store.comparisons.newest(has_regressed)
    else:
        found = next(filter(has_regressed, reversed(store.comparisons.of(store.runs.load(run).run_id, last=3))), None)
    if found is None:
        said = "No recent run was" if run is None else "That run was not"
        raise UsageError(f"{said} found to be a regression. Run `tracker gate` first; no other verdict will do.")
    return found


def _worse_rows(pairs: Pairs, comparison: Comparison) -> list[Any]:
    """Those that stayed worse by most, from each check's categories in turn."""
    rows = pairs.behind(comparison.checks, comparison.broken)
    rows = rows[rows["stayed"] & (rows["pooled"] > 0)].sort_values("pooled", ascending=False, kind="stable")
    rows = rows.drop_duplicates("case")
    if (notable := rows["pooled"] > NOTABLE_CHANGE).sum() >= BATCH:
        rows = rows[notable]
    turn = rows.groupby(["metric", "category"]).cumcount()
    return list(rows.assign(turn=turn).sort_values("turn", kind="stable").head(MAX_CASES).itertuples())
