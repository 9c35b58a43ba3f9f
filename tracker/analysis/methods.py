"""The released methods of reaching a verdict. An audit bundle names its method, so each stays here for ever.

A change that could alter a verdict needs a new method, once between two releases.
"""

from dataclasses import dataclass, replace

from tracker.analysis.stats.intervals import ONE_SIDED_95


@dataclass(frozen=True)
class Method:
    number: int
    reads_replies: bool = True
    """Whether it judges what only two runs' replies show: non-answers, cut-off replies, cost, latency and length."""
    has_rounds: bool = True
    """Whether its recheck goes in rounds. If not, each case that changed got a fixed number of samples."""
    has_tests: bool = True
    """Whether a test that provably broke blocks, and so does a check that looks worse and is not settled."""
    reads_whole_exchange: bool = True
    """Whether it reads earlier turns, long stack traces and how a stream ended, and doubts an assumed `expect`."""
    allows_reasoning: bool = True
    """Whether reasoning in a fixed pattern, and an option's letter that many cases get, are answers."""
    interim_z: float = 1.96
    """The bound on a worsening that lets a recheck stop early with a pass, in standard errors."""
    final_z: float = 1.7
    """The same where a recheck has ended. Each interim analysis is a chance to pass by luck, so both are above 1.645,
    as in the Haybittle-Peto rule. They were chosen on `benchmarks/verdict.py --only reruns` to give 95% in all."""


_THIRD = Method(3)
_SECOND = Method(
    2, has_tests=False, reads_whole_exchange=False, allows_reasoning=False, interim_z=ONE_SIDED_95, final_z=ONE_SIDED_95
)
_FIRST = replace(_SECOND, number=1, reads_replies=False, has_rounds=False)
METHODS = {method.number: method for method in (_FIRST, _SECOND, _THIRD)}
CURRENT = METHODS[max(METHODS)]
