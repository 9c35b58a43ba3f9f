"""The released methods of reaching a verdict. An audit bundle names its method, so each stays here for ever.

A change that could alter a verdict needs a new method, once between two releases.
"""

from dataclasses import dataclass

from tracker.analysis.intervals import ONE_SIDED_95


@dataclass(frozen=True)
class Method:
    number: int
    reads_replies: bool = True
    """Whether it judges what only two runs' replies show: non-answers, cut-off replies, cost, latency and length."""
    has_rounds: bool = True
    """Whether its recheck goes in rounds. If not, each case that changed got a fixed number of samples."""
    has_tests: bool = True
    """Whether a test that provably broke blocks, and so does a check that looks worse and is not settled."""
    interim_z: float = 1.96
    """The bound on a worsening that lets a recheck stop early with a pass, in standard errors."""
    final_z: float = 1.7
    """The same where a recheck has ended. Every look is a chance to pass by luck, so both are above 1.645, as in the
    Haybittle-Peto rule. They were chosen on `benchmarks/verdict.py --only reruns` to give 95% over all looks."""


METHODS = {
    1: Method(1, reads_replies=False, has_rounds=False, has_tests=False, interim_z=ONE_SIDED_95, final_z=ONE_SIDED_95),
    2: Method(2, has_tests=False, interim_z=ONE_SIDED_95, final_z=ONE_SIDED_95),
    3: Method(3),
}
CURRENT = METHODS[max(METHODS)]
