"""What the side-by-side judge's answers come to, and what goes unchecked where there is no judge."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from tracker.analysis.checks.paired import paired_checks
from tracker.analysis.pairs import Pairs
from tracker.analysis.stats.intervals import ROUNDING
from tracker.analysis.verdict.rules import Finding
from tracker.metrics import WORSE_REPLY, is_worse
from tracker.records import SIDE_BY_SIDE, Check, Policy, Sample, Verdict
from tracker.records.comparisons.replies import BY_VOTE, EQUAL, FAULTS, SideBySide
from tracker.records.evidence import Pair
from tracker.words import counted, listed, shorten

AGREEING = {("worse", "better"), ("better", "worse"), ("same", "same")}
_MOST_NAMED = 5
_FEW = 5
"""On fewer pairs than this, a sound judge can disagree with itself on most."""


def summarise(pairs: Pairs) -> SideBySide | None:
    if not (found := _judged(pairs)):
        return None
    asked = [pair for pair in found if pair[0].cause != EQUAL]
    decided = [(old, new) for old, new in asked if old.label and new.label]
    judged = [(old, new) for old, new in decided if old.cause != BY_VOTE]
    faults = Counter(new.cause or "none" for old, new in decided if is_worse(new, old))
    return SideBySide(
        cases=len(pairs.comparable()),
        equal=len(found) - len(asked),
        judged=len(judged),
        failed=len(asked) - len(decided),
        votes=len(decided) - len(judged),
        agreed=sum((old.label, new.label) in AGREEING for old, new in judged),
        faults=dict(sorted(faults.items(), key=lambda item: (-item[1], item[0]))),
        better=sum(is_worse(old, new) for old, new in decided),
    )


def side_by_side_findings(
    found: SideBySide | None, checks: Sequence[Check], pairs: Pairs, policy: Policy
) -> Iterator[Finding]:
    if found is None:
        return
    own = [check for check in checks if check.metric == WORSE_REPLY.name]
    regressed = [check for check in own if check.status == "regression"]
    overall = next((check for check in own if check.category is None), None)
    margin = policy.margin_of(WORSE_REPLY, None)
    said = f"{found.sentence} {found.basis}"
    if overall and overall in regressed:
        yield Finding("regression", "side_by_side", said, overall.key)
        yield from _worse_replies(pairs, "regression")
    elif regressed:
        for check in regressed:
            text = f"In {check.category}, {check.worse} of {check.n} replies are worse, and {check.better} better."
            yield Finding("regression", "side_by_side", text, check.key)
        yield Finding("regression", "side_by_side", f"In all, {said}")
        yield from _worse_replies(pairs, "regression", {check.category for check in regressed})
    elif overall and overall.status == "unchanged" and overall.difference >= margin - ROUNDING:
        yield Finding("inconclusive", "side_by_side", f"{said} That may be chance, so read them.", overall.key)
        yield from _worse_replies(pairs, "inconclusive")
    elif found.worse:
        names = [pairs.name(new.case) for old, new in _judged(pairs) if is_worse(new, old)]
        yield Finding("warning", "side_by_side", f"{said} The worse: {listed(sorted(names), _MOST_NAMED)}.")

    if found.failed:
        yield _failures(found, pairs, policy)
    if found.judged >= _FEW and found.agreed < found.judged / 2:
        text = (
            f"The judge agreed with itself on only {found.agreed} of {found.judged} pairs when the two replies changed "
            "places, so it would miss a worse reply. Use a stronger judge."
        )
        yield Finding("inconclusive", "side_by_side", text)


def unread_changes(pairs: Pairs) -> list[Sample]:
    """The candidate's replies that differ from the baseline's, and that no judge or person has set beside them."""
    if pairs.recheck.current(SIDE_BY_SIDE):
        return []
    read = pairs.evidence.get(SIDE_BY_SIDE, {})
    unread = (both for key, both in pairs.comparable().items() if key not in read)
    return [new for old, new in unread if (old.last.text, old.last.steps) != (new.last.text, new.last.steps)]


def _worse_replies(pairs: Pairs, effect: Verdict, categories: Collection[str | None] = ()) -> Iterator[Finding]:
    """The first few, each with the judge's reason where that may be shown."""
    worse = [(pairs.cases[new.case], new) for old, new in _judged(pairs) if is_worse(new, old)]
    worse = [(case, new) for case, new in worse if not categories or case.category in categories]
    for case, new in sorted(worse, key=lambda one: one[0].id)[:_MOST_NAMED]:
        text = f"{pairs.name(case.key)} is now {FAULTS.get(new.cause or '', 'worse')}"
        is_shown = new.reason and not pairs.disclosure.why_withheld(case)
        yield Finding(effect, "worse_reply", f"{text}: {shorten(new.reason, 200)}" if is_shown else f"{text}.")


def _judged(pairs: Pairs) -> list[Pair]:
    return [pair for key, pair in pairs.evidence.get(SIDE_BY_SIDE, {}).items() if key not in pairs.accepted]


def _failures(found: SideBySide, pairs: Pairs, policy: Policy) -> Finding:
    """A few are a warning, unless they could hide a regression."""
    failed = [pair for pair in _judged(pairs) if not (pair[0].label and pair[1].label)]
    cause = Counter(one.cause for pair in failed for one in pair if not one.label).most_common(1)[0][0]
    asked = found.judged + found.failed
    text = f"The judge could not compare {found.failed} of {counted(asked, 'pair')} of replies: {cause}."
    if found.failed > asked * policy.max_unscored_in_category or _could_regress(failed, pairs, policy):
        return Finding("invalid", "side_by_side", f"{text} Mend that and run again, or set `side_by_side: false`.")
    return Finding("warning", "side_by_side", text)


def _could_regress(failed: Sequence[Pair], pairs: Pairs, policy: Policy) -> bool:
    """Were the candidate's reply the worse in each of these."""
    table = pairs.table
    lost = table[table["case"].isin([pair[0].case for pair in failed])].drop_duplicates("case")
    worse = lost.assign(metric=WORSE_REPLY.name, baseline=0.0, candidate=1.0, worsening=1.0)
    results = paired_checks(pairs, policy, pd.concat([table, worse], ignore_index=True))
    return any(result.check.status == "regression" for result in results)
