"""The review mode's data. A reply whose text is withheld cannot be read, so it gets no grade and no vote."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from tracker.analysis import reviewing
from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.side_by_side import AGREEING
from tracker.metrics import declared, is_worse
from tracker.records import QUESTIONS, SIDE_BY_SIDE, Case, Comparison, Evidence, Observation, Sample, digest
from tracker.records.comparisons.replies import BY_VOTE, EQUAL
from tracker.reporting.html import fitting
from tracker.reporting.html.fitting import Json, script_data
from tracker.reporting.phrases import printable

MAX_PAIRS = 300
"""In the random queue, and again of those that the judge was asked about."""
_QUESTIONS = {"refusal": "Did it answer?", "answer": "Is the answer right?"}

DrawPair = Callable[[Case, Sequence[Observation]], Json]
"""Gives a case's text and its replies, with no grades."""


class Review:
    def __init__(self, comparison: Comparison, evidence: Evidence, pairs: Pairs, include_sensitive: bool) -> None:
        self._comparison, self._evidence, self._pairs = comparison, evidence, pairs
        self._include_sensitive = include_sensitive
        self._metrics = declared(pairs.baseline, pairs.candidate)
        self._checks: dict[str, Json] = {}
        self._new_replies: dict[str, list[Observation]] = defaultdict(list)
        for one in (*pairs.candidate.observations, *pairs.recheck.candidate):
            self._new_replies[one.case].append(one)

    def of_case(self, case: Case, is_sensitive: bool, is_behind: bool) -> Json:
        """`named` is how an entry names the case, and `steady` the reply that an acceptance is limited to."""
        case = self._pairs.candidate_cases.get(case.key, case)
        found: Json = {"named": reviewing.case_fields(case, is_sensitive)}
        if not is_sensitive and (steady := reviewing.steady_reply(case, self._new_replies[case.key])):
            found["steady"] = steady
        if rubrics := [printable(one.value) for one in case.assertions if one.type == "rubric"]:
            found["rubrics"] = rubrics if self._include_sensitive or not is_sensitive else []
        if is_behind:
            found["behind"] = True
        return found

    def of_sample(self, sample: Sample) -> Json:
        """The reply's id, and for each check that can be corrected, its grade and what gave it."""
        reply = sample.last
        if sample.probe not in QUESTIONS:
            return {}
        choices = reviewing.correctable(sample.case, reply, self._metrics) if reply.label else {}
        grades = {check: reviewing.grade_of(reply, check) for check in choices}
        if "refusal" in grades and (sample.non_answer or sample.label_turn):
            # Its label is `answered`, and a reviewer who merely agreed with that would clear the fault.
            grades["refusal"] = None, None
        for check in choices.keys() - self._checks.keys():
            self._checks[check] = self._check(check, choices[check])
        return {"id": reply.reply_id, "grades": grades}

    def data(self, draw: DrawPair, withheld: Callable[[Case], object]) -> str:
        """All that is not part of one case, as JSON. Call it after the cases are written."""
        comparison = self._comparison
        replies = {key: (old.last, new.last) for key, (old, new) in self._pairs.comparable().items()}
        ids = {key: sorted(one.reply_id for one in both) for key, both in replies.items()}
        # Digests are as good as dice, give every reviewer the same order, and do not know which version is which.
        differing = sorted((key for key in ids if ids[key][0] != ids[key][1]), key=lambda key: digest(ids[key]))
        readable = [key for key in differing if not withheld(self._pairs.cases[key])]
        judged = self._judge_doubts(readable)

        def blind(key: str) -> Json:
            case, both = self._pairs.candidate_cases[key], sorted(replies[key], key=lambda one: one.reply_id)
            named = reviewing.case_fields(case, key in self._pairs.disclosure.sensitive)
            return draw(case, both) | {"named": named, "ids": ids[key]}

        decided = [*comparison.decisions, *comparison.marks]
        found = {
            "runs": {"baseline": comparison.baseline.run_id, "candidate": comparison.candidate.run_id},
            "change": reviewing.change_fields(self._evidence),
            "checks": self._checks,
            "decided": [entry.model_dump(mode="json", exclude_none=True) for entry in decided],
            "drawn": _first_that_fit(map(blind, readable)),
            "judged": _first_that_fit(blind(key) | {"judge": doubt} for key, doubt in judged.items()),
            "withheld": len(differing) - len(readable),
        }
        return script_data(found)

    def _judge_doubts(self, keys: Collection[str]) -> dict[str, str]:
        """The pairs on which its two orders disagree, and then those in which it found either reply worse."""
        answers = self._pairs.evidence.get(SIDE_BY_SIDE, {})
        split, worse = {}, {}
        for key in (key for key in keys if key in answers):
            old, new = answers[key]
            if old.cause in (BY_VOTE, EQUAL) or not (old.label and new.label):
                continue
            if (old.label, new.label) not in AGREEING:
                split[key] = "split"
            elif is_worse(new, old) or is_worse(old, new):
                worse[key] = "worse"
        return split | worse

    def _check(self, check: str, allowed: Sequence[str] | Sequence[float]) -> Json:
        kind, _, name = check.partition(".")
        if kind == "score":
            return {"question": f"Score for {printable(name)}", "range": allowed}
        rubric = "Does it meet the requirement?" if name == "rubric" else f"Does it meet “{printable(name)}”?"
        return {"question": _QUESTIONS.get(check, rubric), "grades": allowed}


def _first_that_fit(pairs: Iterable[Json]) -> list[Json]:
    """The start of a random order is a fair sample too. A pair that is too long for anyone to read is passed over."""
    kept: list[Json] = []
    room = whole = fitting.MAX_BYTES // 10
    for pair in pairs:
        size = len(script_data(pair))
        if size > whole // 10:
            continue
        if size > room or len(kept) == MAX_PAIRS:
            break
        kept.append(pair)
        room -= size
    return kept
