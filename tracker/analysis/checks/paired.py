"""Tests the metrics that read paired evidence, which is gathered in stages and never sampled again.

The design is group-sequential. An interim analysis stops for a regression or for a pass only on much stronger evidence
than the last one needs, as in the Haybittle-Peto rule. Each metric has an alpha of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tracker.analysis.checks.results import CheckResult
from tracker.analysis.checks.testing import run_checks
from tracker.analysis.pairs import Pairs
from tracker.analysis.stats.intervals import Shift
from tracker.analysis.stats.signflip import SignFlipTest
from tracker.records import Case, Metric, Policy

INTERIM_SHARE = 0.2
"""Of alpha. The first interim analysis spends half of it, the second a quarter, and so on."""
INTERIM_Z = 2.5
"""The bound on a worsening that lets the gathering stop early with a pass, in standard errors."""


def paired_checks(pairs: Pairs, policy: Policy, table: pd.DataFrame | None = None) -> list[CheckResult]:
    """With no fresh samples to clear it, a worsening that may be chance does not block."""
    table = pairs.table if table is None else table
    table = table[~table["case"].isin(pairs.accepted)].assign(rechecked=False)
    last = policy.model_copy(update={"alpha": policy.alpha * (1 - INTERIM_SHARE)})
    results = [result for metric in pairs.of_evidence for result in run_checks(table, [metric], last)]
    return [replace(one, check=one.check.model_copy(update={"worse_by_margin": None})) for one in results]


def is_settled(differences: Sequence[tuple[Case, int]], stage: int, metric: Metric, policy: Policy) -> bool:
    """Whether to stop after this stage, counted from 1. A case's difference is 1 if it got worse, and -1 if better."""
    if not differences:
        return False
    by_unit = pd.Series([value for _, value in differences]).groupby([case.unit for case, _ in differences])
    means = by_unit.mean().to_numpy(dtype=float)
    worsening, margin = Shift.of(means), policy.margin_of(metric, None)
    if worsening.upper(INTERIM_Z) < margin:
        return True
    # The last analysis also tests each category, and a regression must survive the correction for that.
    checks = 1 + len({case.category for case, _ in differences})
    level = policy.alpha * min(INTERIM_SHARE / 2**stage, (1 - INTERIM_SHARE) / checks)
    return worsening.mean > margin and SignFlipTest(np.arange(len(means)), means).p <= level and not policy.waivers
