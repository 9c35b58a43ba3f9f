"""The kinds of paired evidence: what is found by setting two versions' replies side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tracker.analysis.pairs import Pairs
from tracker.config import Config
from tracker.gating.recheck.second_opinions import second_opinions
from tracker.gating.recheck.side_by_side import judge_pairs
from tracker.grading.graders import Grading
from tracker.records import SECOND_OPINION, SIDE_BY_SIDE, Policy, Recheck
from tracker.records.evidence import Pair
from tracker.runner.session import Session

Gatherer = Callable[[Mapping[str, Pair], Pairs, Config, Grading, Policy, Session], list[Pair] | None]
"""Given the stored pairs of its kind, by case, it returns the ones to add. None means that it is switched off."""

KINDS: dict[str, Gatherer] = {SECOND_OPINION: second_opinions, SIDE_BY_SIDE: judge_pairs}


@dataclass(frozen=True)
class Gathered:
    to_store: Recheck
    in_use: Recheck
    """Without the kinds that are switched off."""


def with_paired_evidence(
    recheck: Recheck, pairs: Pairs, config: Config, grading: Grading, policy: Policy, session: Session
) -> Gathered:
    paired, in_use = list(recheck.paired), []
    for probe, gather in KINDS.items():
        if (added := gather(recheck.current(probe), pairs, config, grading, policy, session)) is not None:
            paired += added
            in_use += [pair for pair in paired if pair[0].probe == probe]
    return Gathered(replace(recheck, paired=paired), replace(recheck, paired=in_use))
