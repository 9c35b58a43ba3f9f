"""Finds the candidate's streams that broke off, which may show only beside the baseline's.

A stream that stops between two events looks whole, and a candidate whose streams all do so never shows its marker.
"""

from collections.abc import Sequence
from dataclasses import replace

from tracker.records import Sample

_CAUSE = (
    "the stream broke off before the end that this endpoint's other streams have. "
    "If it now ends that way on purpose, promote this version"
)


def broken_endings(baseline: Sequence[Sample], candidate: Sequence[Sample]) -> set[str]:
    """The values of `stream_end` that fall short. An event that follows every reply may be a marker of a team's own."""
    old, new = ({turn.stream_end for one in side for turn in one.turns} - {None} for side in (baseline, candidate))
    if "marker" in old | new:
        return {"event", "nothing"}
    return {"nothing"} if old == {"event"} else set()


def without_broken(samples: Sequence[Sample], endings: set[str]) -> list[Sample]:
    """Those that ended so are unscored, as they are where the transport sees the break."""
    return [_unscored(one) if any(turn.stream_end in endings for turn in one.turns) else one for one in samples]


def _unscored(sample: Sample) -> Sample:
    scores = tuple((name, None) for name, _ in sample.last.scores)
    last = replace(sample.last, label=None, passed=None, scores=scores, blame="target", reason=_CAUSE, cause=_CAUSE)
    return replace(sample, turns=[last])
