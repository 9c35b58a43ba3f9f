"""Finds what the cases behind a regression have in common. It calls no model, and quotes only what may be public."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.analysis.text.divergence import first_divergence, steps_of
from tracker.analysis.verdict.changes import as_change, telling_samples
from tracker.records import Check, Sample
from tracker.records.comparisons.changes import FailedTest, FailureGroup
from tracker.words import as_rule

MAX_GROUPS = 3
_MAX_CASES = 2_000
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")
_SHORTEST, _LONGEST, _READ = 3, 16, 150
"""In words: a shared phrase, and how much of each end of a reply is searched."""

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class _Failure:
    row: Any
    old: Sample
    new: Sample
    is_public: bool


def failure_groups(pairs: Pairs, checks: Sequence[Check], broken: Sequence[FailedTest]) -> list[FailureGroup]:
    """The largest first. A group has two cases or more, and a tenth of them."""
    behind = pairs.behind(checks, broken)
    lasting = behind[behind["stayed"] | ~behind["rechecked"]]
    rows = list((behind if lasting.empty else lasting).drop_duplicates("case").head(_MAX_CASES).itertuples())
    failures = [
        _Failure(row, old, new, not pairs.disclosure.why_withheld(new.case, new.probe))
        for row, (old, new) in zip(rows, telling_samples(pairs, rows), strict=True)
    ]
    shared = defaultdict(list)
    for failure in failures:
        for trait in dict.fromkeys(_traits(failure)):
            shared[trait].append(failure)
    found = [(kind, what, some) for (kind, what), some in shared.items()]
    found += [("wording", what, some) for what, some in _new_wording(failures)]
    groups: list[FailureGroup] = []
    told: dict[str, set[str]] = defaultdict(set)
    for kind, what, some in sorted(found, key=lambda group: -len(group[2])):
        cases, family = {one.row.case for one in some}, "step" if kind == "tool" else kind
        if len(cases - told[family]) >= max(2, len(failures) / 10) and len(groups) < MAX_GROUPS:
            told[family] |= cases
            shown = min(some, key=lambda one: (not one.is_public, len(one.new.last.text), one.new.case.id))
            example = as_change(pairs, shown.row, shown.old, shown.new, regressed=True)
            figures = {"kind": kind, "count": len(some), "of": len(failures), "what": what, "example": example}
            named = (pairs.cases[one.row.case] for one in some)
            groups.append(FailureGroup.model_validate(figures | {"cases": [(c.suite, c.id) for c in named]}))
    return groups


def _traits(failure: _Failure) -> Iterator[tuple[str, str]]:
    """The more exact of two that say the same comes first, and so wins a tie."""
    old, new = failure.old.last, failure.new.last
    for name in (metric.name for metric in failure.new.metrics if metric.part_of and not metric.range):
        if (new.score(name) or 0) < (old.score(name) or 0):
            if failure.is_public and (note := new.note(name)).startswith("fails "):
                yield "assertion", "now " + re.sub("^(break|fail)s", r"\1", as_rule(note))[:150]
            yield "assertion", f"now fail the assertion {name.partition('.')[2]}"
    if not failure.is_public:
        return
    before, after = ({call.name[:60] for call in side.tool_calls} for side in (old, new))
    yield from (("tool", f"now call {name}") for name in sorted(after - before))
    yield from (("tool", f"no longer call {name}") for name in sorted(before - after))
    if old.steps or new.steps or before & after:
        steps = steps_of(failure.old.case, old), steps_of(failure.new.case, new)
        has_turns = sum(step.kind == "user" for step in steps[1]) > 1
        # That the only reply differs says nothing.
        if (parting := first_divergence(*steps)) and (has_turns or not parting.is_of_replies):
            yield "step", f"first differ by {parting.summary[:160]}"


def _new_wording(failures: Sequence[_Failure]) -> Iterator[tuple[str, list[_Failure]]]:
    """The commonest phrase that the baseline's reply and the prompt lack, then the commonest among the other cases."""
    left = []
    for one in (one for one in failures if one.is_public and not one.new.non_answer):  # Those are quoted already.
        words = _words(one.new.last.response)
        known = {*_phrases(_words(one.old.last.response)), *_phrases(_words(one.new.case.prompt))}
        left.append((one, words, [phrase for phrase in dict.fromkeys(_phrases(words)) if phrase not in known]))
    for _ in range(MAX_GROUPS):
        if not (commonest := Counter(phrase for _, _, phrases in left for phrase in phrases).most_common(1)):
            return
        seed = commonest[0][0]
        members = [entry for entry in left if seed in entry[2]]
        left = [entry for entry in left if seed not in entry[2]]
        yield f'now say "{_grown(seed, [words for _, words, _ in members])}"', [one for one, _, _ in members]


def _grown(seed: Phrase, replies: Sequence[list[str]]) -> str:
    """With the words around it that all of these replies share."""
    starts = [list(_phrases(words)).index(seed) for words in replies]

    def is_shared(offset: int) -> bool:
        found = {
            _key(words[at]) if 0 <= (at := start + offset) < len(words) else None
            for words, start in zip(replies, starts, strict=True)
        }
        return len(found) == 1 and None not in found

    first, end = 0, len(seed)
    while end - first < _LONGEST and is_shared(first - 1):
        first -= 1
    while end - first < _LONGEST and is_shared(end):
        end += 1
    text = " ".join(replies[0][starts[0] + first : starts[0] + end])
    return re.sub(r"(?<=[\u3000-\u9fff，！？]) | (?=[\u3000-\u9fff，！？])", "", text)[:200]


def _words(text: str) -> list[str]:
    words: list[str] = _WORD.findall(text)
    return words if len(words) <= 2 * _READ else [*words[:_READ], "…", *words[-_READ:]]


def _phrases(words: Sequence[str]) -> Iterator[Phrase]:
    """A reply that is shorter than a phrase is one."""
    keys = [*map(_key, words)]
    return (tuple(keys[at : at + _SHORTEST]) for at in range(max(bool(keys), len(keys) - _SHORTEST + 1)))


def _key(word: str) -> str:
    return word.casefold().replace("’", "'").strip(".,!?:;")
