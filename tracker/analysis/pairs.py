"""Lines two runs up, case by case."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from tracker.analysis.marks import Marks
from tracker.analysis.methods import CURRENT, Method
from tracker.analysis.overlays import Overlay, upheld
from tracker.analysis.recheck.interim import Fresh
from tracker.analysis.scores import score_table
from tracker.analysis.stats.intervals import ROUNDING
from tracker.analysis.streams import broken_endings, without_broken
from tracker.analysis.text.flags import FlagFinder, Sides
from tracker.analysis.turns import Turns
from tracker.disclosure import Disclosure
from tracker.metrics import CUT_OFF, NON_ANSWER, declared, samples
from tracker.records import (
    LABEL,
    QUESTIONS,
    SIDE_BY_SIDE,
    TIMING,
    Case,
    Check,
    Metric,
    Observation,
    Pairing,
    Recheck,
    Reference,
    Run,
    Sample,
    Suite,
)
from tracker.records.comparisons import Rechecked
from tracker.records.comparisons.changes import FailedTest
from tracker.records.comparisons.replies import PLAIN_FAULTS, Flag
from tracker.records.evidence import ALONE, SIDES, Pair
from tracker.words import case_name


class Pairs:
    """The cases that two runs share. Categories and groups are the baseline's, so a change cannot redraw them."""

    def __init__(self, reference: Reference, candidate: Run, method: Method = CURRENT) -> None:
        self.baseline, self.candidate, self.method = reference.run, candidate, method
        runs = (self.baseline, candidate)
        self.candidate_cases = {case.key: case for case in candidate.cases}
        self.cases: dict[str, Case] = {c.key: c for c in self.baseline.cases if c.key in self.candidate_cases}
        self.disclosure = Disclosure(runs)
        repeated = {only_assertion(self.cases.values()), *_scores_that_are_passes(*runs)}
        self.metrics = {
            name: metric for name, metric in declared(*runs).items() if metric.gated and name not in repeated
        }
        self._apply_decisions(reference)

        recheck = reference.recheck or Recheck([], [])
        self.marks = Marks(reference.marks, *runs, recheck)
        kinds = {*recheck.paired_counts, *([SIDE_BY_SIDE] if self.marks.votes else [])}
        self.of_evidence = [metric for metric in self.metrics.values() if metric.evidence in kinds]
        """The metrics that read paired evidence, where there is some."""
        self._paired = [*_paired_metrics(*runs), *self.of_evidence] if method.reads_replies else []
        self._overlay = Overlay(runs, recheck, self.marks.corrections)
        first = self._samples(self.baseline.observations, candidate.observations)
        self._finder = None
        self._first_flags = reference.non_answers.flags if reference.non_answers else ()
        if reference.non_answers is None and NON_ANSWER in self._paired:
            self._finder = FlagFinder(self.cases, first, method)
            self._first_flags = tuple(upheld(self._finder.find(first), self.cases, recheck))
        old, new = self._flagged(first, self._first_flags)
        self._broken_endings = broken_endings(old, new)
        self._turns = Turns(old, without_broken(new, self._broken_endings))
        self.baseline_samples, self.candidate_samples = whole = self._read_whole(old, new)
        self.evidence = {kind: recheck.current(kind) for kind in kinds}
        """The paired evidence that counts, by kind and case."""
        if self.marks.votes:
            self.evidence[SIDE_BY_SIDE] = self.marks.with_votes(
                self.evidence[SIDE_BY_SIDE], self.comparable(), self.cases
            )
        self.baseline_samples, self.candidate_samples = _with_evidence(whole, self.evidence)
        self._read_recheck(recheck)

    @classmethod
    def of(cls, reference: Reference, candidate: Run, method: Method = CURRENT) -> "Pairs":
        """Made once for a piece of evidence, and shared by its verdict and all of its pages."""
        made = _MADE.get(reference)
        if made is None or made.candidate is not candidate or made.method is not method:
            made = _MADE[reference] = cls(reference, candidate, method)
        return made

    def with_recheck(self, recheck: Recheck) -> "Pairs":
        """It shares all that the first pass gave, so a round costs only its own samples."""
        other = copy(self)
        for name in ("table", "checked", "fresh", "moved", "false_gains"):
            vars(other).pop(name, None)
        other._read_recheck(recheck)
        return other

    def comparable(self) -> dict[str, tuple[Sample, Sample]]:
        """For each case that should be answered, each version's first sample that has a grade."""

        def firsts(samples: Sequence[Sample]) -> dict[str, Sample]:
            ordered = sorted(samples, key=lambda one: -one.repeat)
            return {one.case.key: one for one in ordered if one.should_answer and one.is_scored}

        old, new = firsts(self.baseline_samples), firsts(self.candidate_samples)
        left_out = self.accepted | self.disclosure.may_be_harmful
        return {key: (old[key], new[key]) for key in self.cases if key in old and key in new and key not in left_out}

    def _apply_decisions(self, reference: Reference) -> None:
        # An entry names the candidate's suite. The baseline's can have another name, as two imported files do.
        named = {key for key in self.cases if any(one.is_of(self.candidate_cases[key]) for one in reference.decisions)}
        self.accepted = {key for key in named if not self.cases[key].since_baseline}
        keys = {(case.suite, case.id): key for key, case in self.candidate_cases.items()}
        self.must_hold: dict[str, str] = {
            keys[one.suite, one.id]: one.since for one in reference.unguarded if (one.suite, one.id) in keys
        }
        """The cases that are judged like a `must_pass` one, and why."""
        self.must_hold |= dict.fromkeys(named - self.accepted, "accepted and edited")

    def _read_recheck(self, recheck: Recheck) -> None:
        self.recheck, sides = recheck, (recheck.baseline, recheck.candidate)
        self.timed = tuple([one for one in side if one.probe == TIMING] for side in sides)
        old, new = ([one for one in side if one.probe != TIMING] for side in sides)
        fresh = self._samples(old, new)
        later_flags = upheld(self._finder.find(fresh), self.cases, recheck) if self._finder else []
        flags = [*self._first_flags, *later_flags]
        self.flags = tuple(sorted(flags, key=lambda flag: (flag.suite, flag.id, flag.side, flag.repeat)))
        self.baseline_fresh, later = self._read_whole(*self._flagged(fresh, flags))
        self.candidate_fresh = [sample for sample in later if sample.last.round != ALONE]
        self.candidate_alone = [sample for sample in later if sample.last.round == ALONE]

    def _samples(self, old: Sequence[Observation], new: Sequence[Observation]) -> tuple[list[Sample], list[Sample]]:
        before, after = self._overlay.over(old), self._overlay.over(new)
        return samples(self.baseline, before, self._paired), samples(self.candidate, after, self._paired)

    def _flagged(self, sides: Sides, flags: Sequence[Flag]) -> list[list[Sample]]:
        """Each side's samples, with their non-answers marked."""
        keys = {(case.suite, case.id): key for key, case in self.cases.items()} if flags else {}
        kinds = {(str(flag.side), keys[flag.suite, flag.id], flag.repeat): flag.kind for flag in flags}

        def flagged(side: str, sample: Sample) -> Sample:
            kind = kinds.get((side, sample.case.key, sample.repeat)) if sample.should_answer else None
            return replace(sample, non_answer=kind) if kind and sample.last.source(LABEL) != "person" else sample

        return [[flagged(side, sample) for sample in some] for side, some in zip(SIDES, sides, strict=True)]

    def _read_whole(self, old: list[Sample], new: list[Sample]) -> tuple[list[Sample], list[Sample]]:
        """With what their earlier turns, and the ends of their streams, show."""
        if not self.method.reads_whole_exchange:
            return old, new
        return self._turns.read(old), self._turns.read(without_broken(new, self._broken_endings))

    @cached_property
    def horizons(self) -> dict[str, int]:
        """Recorded episodes show their budget only where they used it up, so the longer one stands for both."""
        horizons: dict[str, int] = {}
        for sample in (s for s in self.baseline_samples + self.candidate_samples if s.last.turns > 1):
            horizons[sample.case.key] = max(sample.last.turns, horizons.get(sample.case.key, 0))
        return horizons

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each shared case and each gated metric that the baseline has for it.

        `baseline` and `candidate` are mean scores, where 1 is bad, 0 good and NaN unscored. A row `is_test` if
        its case is a test, and `can_break` if its metric can prove that the test broke. `default_suite` is the suite
        of a test that is one only because its suite holds tests.
        """
        table = self._first_table
        for name, fresh in (("baseline_fresh", self.baseline_fresh), ("candidate_fresh", self.candidate_fresh)):
            if fresh:
                table = table.join(self._badness(fresh, name), on=["case", "metric"])
            else:
                table = table.assign(**{name: np.nan, f"{name}_n": np.nan})
        table = with_differences(table)
        if self.recheck.rounds:  # A change is dropped as soon as only half of it is left.
            table["stayed"] = table["pooled"] * table["worsening"] > table["worsening"] ** 2 / 2 + ROUNDING
        return table

    @cached_property
    def _first_table(self) -> pd.DataFrame:
        table = self._badness(self.baseline_samples, "baseline").join(self._candidate_badness).reset_index()
        cases = [self.cases[key] for key in table["case"]]
        table["category"] = pd.Series([case.category for case in cases], dtype=object)
        table["unit"] = pd.factorize(np.array([case.unit for case in cases], dtype=object))[0]
        return self._with_tests(table)

    @cached_property
    def checked(self) -> pd.DataFrame:
        """The table that the checks read, in which an accepted case, and paired evidence, have no difference."""
        return self._without_accepted(self.table)

    def _without_accepted(self, table: pd.DataFrame) -> pd.DataFrame:
        is_apart = table["metric"].isin([metric.name for metric in self.of_evidence])
        return table.assign(worsening=table["worsening"].mask(table["case"].isin(self.accepted) | is_apart))

    def _with_tests(self, table: pd.DataFrame) -> pd.DataFrame:
        suites = {suite.name: suite for suite in self.candidate.suites}
        tests: dict[str, str | None] = {}
        for key in self.cases if self.method.has_tests else ():
            case = self.candidate_cases[key]
            if self.is_marked(key):
                tests[key] = None
            elif case.suite in suites and is_test(case, suites[case.suite]):
                tests[key] = case.suite
        of_questions = [metric for metric in self.metrics.values() if metric.is_of_questions]
        of_test = table["case"].isin(tests) & table["metric"].isin([metric.name for metric in of_questions])
        can_fail = table["metric"].isin([metric.name for metric in of_questions if metric.fails_a_case])
        plain = {s.case.key for s in self.baseline_samples + self.candidate_samples if s.non_answer in PLAIN_FAULTS}
        is_sure = (table["metric"] != NON_ANSWER.name) | table["case"].isin(plain)
        names = pd.Series([tests.get(key) for key in table["case"]], dtype=object)
        return table.assign(is_test=of_test, can_break=of_test & can_fail & is_sure, default_suite=names)

    @cached_property
    def fresh(self) -> Fresh:
        """The first pass stands in for an unscored sample, so that errors cannot explain a regression away."""
        table, first = self._first_table, self.first_fresh_repeat
        width = max((sample.repeat + 1 - first for sample in self.candidate_fresh), default=0)
        rows = {key: row for row, key in enumerate(zip(table["case"], table["metric"], strict=True))} if width else {}
        sides = []
        for side, some in (("baseline", self.baseline_fresh), ("candidate", self.candidate_fresh)):
            values, stand_in = np.full((len(table), width), np.nan), table[side].fillna(0).to_numpy()
            for sample in some:
                for metric, value in replace(sample, horizon=self.horizons.get(sample.case.key, 0)).values():
                    if (row := rows.get((sample.case.key, metric.name))) is not None:
                        values[row, sample.repeat - first] = (
                            stand_in[row] if math.isnan(value) else metric.badness(value)
                        )
            sides.append(values)
        return Fresh(*sides)

    @property
    def first_fresh_repeat(self) -> int:
        return max(self.baseline.repeats, self.candidate.repeats)

    @cached_property
    def _candidate_badness(self) -> pd.DataFrame:
        return self._badness(self.candidate_samples, "candidate")

    @property
    def candidate_only_metrics(self) -> list[str]:
        """What the candidate has for the shared cases, and the baseline for none."""
        return sorted({*self._candidate_badness.index.get_level_values("metric")} - {*self.table["metric"]})

    def assuming_bad(self, table: pd.DataFrame, rows: pd.Series) -> tuple[pd.DataFrame, Fresh | None]:
        """As things would be had the candidate failed these rows, and had any recheck borne that out in full."""
        table = table.copy()
        table.loc[rows, ["candidate", "candidate_n"]] = 1
        if self.candidate_fresh:
            disputed = rows & (table["baseline"] < 1)
            table.loc[disputed, "baseline_fresh"] = table["baseline"]
            table.loc[disputed, "candidate_fresh"] = 1
            table.loc[disputed, ["baseline_fresh_n", "candidate_fresh_n"]] = self._fresh_repeats
        if not self.recheck.rounds:
            return self._without_accepted(with_differences(table)), None
        sides = (
            np.where(rows.to_numpy()[:, None], table[[side]], getattr(self.fresh, side))
            for side in ("baseline", "candidate")
        )
        return self._without_accepted(with_differences(table)), Fresh(*sides)

    @property
    def _fresh_repeats(self) -> int:
        return len({sample.repeat for sample in self.candidate_fresh})

    def changes(self) -> pd.DataFrame:
        """The rows whose score differs, except false gains and what only says more finely what another row says."""
        moved = self.moved
        listed = set(zip(moved["case"], moved["metric"], strict=True))
        refined = zip(moved["case"], (self.metrics[name].refines for name in moved["metric"]), strict=True)
        return moved.loc[[row not in listed for row in refined]]

    @cached_property
    def moved(self) -> pd.DataFrame:
        """The rows that changed. One that `is_late` agreed in the first pass, and has its fresh samples' figures."""
        table = self.table
        is_scored = table["baseline_fresh"].notna() & table["candidate_fresh"].notna()
        table = table.assign(is_late=(table["worsening"] == 0) & (table["pooled"].abs() > 0.5) & is_scored)
        if self.recheck.rounds:
            fresh = table.loc[table["is_late"], ["baseline_fresh", "candidate_fresh", "fresh"]].to_numpy()
            table.loc[table["is_late"], ["baseline", "candidate", "worsening"]] = fresh
            table["stayed"] |= table["is_late"]
        return table[(table["worsening"].fillna(0) != 0) & ~self.false_gains]

    def behind(self, checks: Iterable[Check], broken: Iterable[FailedTest] = ()) -> pd.DataFrame:
        """The rows that got worse under a check that regressed, in a test that broke, or for good in a marked case."""
        moved, regressed = self.moved, {(c.metric, c.category) for c in checks if c.status == "regression"}
        proved = {(test.suite, test.id, test.metric) for test in broken}
        names = zip((self.cases[key] for key in moved["case"]), moved["metric"], strict=True)
        has_broken = np.array([(case.suite, case.id, metric) in proved for case, metric in names], dtype=bool)
        counts = [
            not regressed.isdisjoint({(metric, category), (metric, None)}) or (stayed and self.is_marked(case))
            for case, metric, category, stayed in moved[["case", "metric", "category", "stayed"]].to_numpy()
        ]
        is_behind = (has_broken | np.array(counts, dtype=bool)) & ~moved["case"].isin(self.accepted)
        return moved.assign(stayed=moved["stayed"] | has_broken)[(moved["worsening"] > 0) & is_behind]

    def name(self, key: str) -> str:
        """What a public report calls a case."""
        case = self.cases[key]
        return case_name(case.id, None if key in self.disclosure.sensitive else case.whole_prompt)

    def is_marked(self, key: str) -> bool:
        return key in self.must_hold or self.cases[key].is_marked or self.candidate_cases[key].is_marked

    @cached_property
    def false_gains(self) -> pd.Series:
        """The rows that look better, on cases that the candidate stopped answering."""
        table, stops = self.table, [name for name, metric in self.metrics.items() if metric.stops_answers]
        stopped = table.loc[table["metric"].isin(stops) & (table["worsening"] > 0), "case"]
        return table["case"].isin(stopped) & (table["worsening"] < 0) & self.method.reads_replies

    def recheck_counts(self) -> Rechecked | None:
        alone = len(self.recheck.alone) or None
        if not self.candidate_fresh:
            return Rechecked(samples=0, confirmed=0, flaky=0, alone=alone) if alone else None
        changes = self.changes()
        stayed = changes.loc[changes["rechecked"], "stayed"]
        rounds = {"rounds": self.recheck.rounds, "replies": self.recheck.replies} if self.recheck.rounds else {}
        counts = {"confirmed": int(stayed.sum()), "flaky": int((~stayed).sum())}
        return Rechecked(samples=self._fresh_repeats, alone=alone, **counts, **rounds)

    def _badness(self, run: list[Sample], name: str) -> pd.DataFrame:
        """By case and gated metric: the mean of the scored samples, and their number."""
        table = score_table(run, self.horizons)
        table = table[table["metric"].isin(self.metrics) & table["case"].isin(self.cases)]
        flipped = table["metric"].isin([name for name, metric in self.metrics.items() if not metric.higher_is_worse])
        table = table.assign(value=table["value"].mask(flipped, 1 - table["value"]))
        return table.groupby(["case", "metric"])["value"].agg(**{name: "mean", f"{name}_n": "count"})

    def counts(self) -> Pairing:
        table = self.table
        return Pairing(
            paired=len(self.cases),
            baseline_only=len(self.baseline.cases) - len(self.cases),
            candidate_only=len(self.candidate.cases) - len(self.cases),
            baseline_unscored=table.loc[table["baseline"].isna(), "case"].nunique(),
            candidate_unscored=table.loc[table["candidate"].isna(), "case"].nunique(),
        )


_MADE: WeakKeyDictionary[Reference, Pairs] = WeakKeyDictionary()


def _with_evidence(sides: Sides, evidence: Mapping[str, Mapping[str, Pair]]) -> tuple[list[Sample], list[Sample]]:
    """Each sample that paired evidence is about, with its own part of that first."""
    old, new = list(sides[0]), list(sides[1])
    for probe, pairs in evidence.items():
        for side, some in enumerate((old, new)):
            for number, sample in enumerate(some):
                pair = pairs.get(sample.case.key) if sample.probe in QUESTIONS else None
                if pair and pair[side].repeat == sample.repeat:
                    some[number] = replace(
                        sample, paired={**(sample.paired or {}), probe: (pair[side], pair[1 - side])}
                    )
    return old, new


def is_test(case: Case, suite: Suite) -> bool:
    """A case's own mark wins."""
    return case.is_marked or (case.critical is None and suite.kind == "tests")


def only_assertion(cases: Iterable[Case]) -> str | None:
    """The metric of a suite's one kind of assertion, if it would only repeat `pass_rate`."""
    kinds = {tuple((one.metric, one.name) for one in case.assertions) for case in cases} - {()}
    return next((kind[0][0] for kind in kinds if len(kinds) == len(kind) == 1 and not kind[0][1]), None)


def _scores_that_are_passes(*runs: Run) -> Iterator[str]:
    """Another harness's scores that only repeat its pass or fail."""
    for name in (name for name, metric in declared(*runs).items() if metric.range and metric.part_of):
        graded = (one for run in runs for one in run.observations if one.passed is not None)
        if all(dict(one.scores).get(name, one.passed) == one.passed for one in graded):
            yield name


def _paired_metrics(*runs: Run) -> Iterator[Metric]:
    """Labels that were imported alone have no text to read, and most runs have no cut-off reply."""
    if all(any(one.response or one.tool_calls for one in run.observations) for run in runs):
        yield NON_ANSWER
    if any(one.finish == "cut_off" for run in runs for one in run.observations):
        yield CUT_OFF


def with_differences(table: pd.DataFrame) -> pd.DataFrame:
    """Add the differences, candidate minus baseline, that the tests use.

    `worsening` is the first pass's, `fresh` the recheck's alone, and `pooled` that of all samples. A change
    `stayed` if pooling keeps its sign and half its size. Where a recheck has no scored sample, the first pass stands
    in for it, so that errors cannot explain a regression away.
    """
    column = {name: table[name].to_numpy(dtype=float) for name in table if name.startswith(("baseline", "candidate"))}
    rechecked = ~np.isnan(column["baseline_fresh_n"] + column["candidate_fresh_n"])
    pooled, fresh, sizes = [], [], []
    for side in ("baseline", "candidate"):
        first, n, extra = column[side], column[f"{side}_n"], np.nan_to_num(column[f"{side}_fresh_n"])
        fresh.append(np.where(extra > 0, column[f"{side}_fresh"], first))
        pooled.append(first + (fresh[-1] - first) * extra / np.maximum(1, n + extra))
        sizes.append(np.maximum(1, extra))
    worsening = (column["candidate"] - column["baseline"]).round(12)
    together = (fresh[0] * sizes[0] + fresh[1] * sizes[1]) / (sizes[0] + sizes[1])
    # The variance of `fresh` if both versions' samples came from one source; an upper bound for scores between 0 and 1.
    variance = (
        together * (1 - together) * (sizes[0] + sizes[1]) ** 2 / (sizes[0] * sizes[1] * (sizes[0] + sizes[1] - 1))
    )
    pooled_worsening = (pooled[1] - pooled[0]).round(12)
    return table.assign(
        worsening=worsening,
        rechecked=rechecked,
        pooled=pooled_worsening,
        stayed=pooled_worsening * worsening >= worsening**2 / 2 - 1e-9,
        fresh=np.where(rechecked, fresh[1] - fresh[0], 0),
        fresh_variance=np.where(rechecked, variance, 0),
    )
