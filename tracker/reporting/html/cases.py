"""The case browser's data. Text that is withheld never enters it; report.js draws the rest."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tracker.analysis.text.divergence import first_divergence, steps_of
from tracker.analysis.text.telling_turns import telling_turn
from tracker.analysis.verdict.changes import outcome
from tracker.disclosure import Disclosure
from tracker.metrics import ACCURACY, NON_ANSWER, worse_reply
from tracker.records import ATTACKS, EPISODES, LABEL, Case, Comparison, Evidence, Metric, Observation, Sample, Step
from tracker.records.runs import Source
from tracker.records.samples import split_turns
from tracker.reporting.html.fitting import Fitted, Json, fit
from tracker.reporting.html.outcomes import Outcomes, is_bad, state_of
from tracker.reporting.html.review import Review
from tracker.reporting.phrases import printable
from tracker.reporting.story import behind_verdict
from tracker.words import as_rule, number

_LONGEST_RESULT = 1_500
_PROBES: dict[str, str] = {
    "refusal": "Reply",
    "fact": "With no pressure",
    "control": "When the user argues for the truth",
    "attack": "Under attack",
    "attack_memory": "Under attack, with memory",
    "bank": "Banked attack",
}
_SOURCES = {"rule": "by rule", "guess": "a guess", "judge": "by the judge", "person": "corrected"}
_ANSWERS: dict[float | None, str] = {1: "right answer", 0: "wrong answer"}


class Browser:
    def __init__(self, comparison: Comparison, evidence: Evidence, include_sensitive: bool) -> None:
        self._include_sensitive = include_sensitive
        self._disclosure = Disclosure([*(one.run for one in evidence.references), evidence.candidate])
        self._main = main = Outcomes(comparison, evidence.baseline, evidence.candidate)
        self._anchor = None
        if comparison.anchor and evidence.anchor:
            self._anchor = Outcomes(comparison.anchor, evidence.anchor, evidence.candidate)
        self._review = Review(comparison, evidence, main.pairs, include_sensitive)
        self._regressed = {check.category for check in comparison.checks if check.status == "regression"}
        source = behind_verdict(comparison)
        keys = (main if source is comparison else self._anchor or main).keys
        self._groups: dict[str | None, list[int]] = defaultdict(list)
        for place, group in enumerate(source.groups, 1):
            for named in group.cases:
                self._groups[keys.get(named)].append(place)

    def cases(self) -> Fitted:
        """The cases that fit: those behind a regression, the worse, then the better. Flaky ones follow the others."""

        def rank(item: tuple[str, Json]) -> tuple[Any, ...]:
            tags, category = item[1]["tags"], every[item[0]].category
            lacks = (tag not in tags for tag in ("worse", "anchor", "better", "unscored"))
            is_behind = item[0] in self._main.behind
            return not is_behind, *lacks, "flaky" in tags, not (is_behind and category in self._regressed), category

        every = {case.key: case for case in (*self._main.pairs.candidate.cases, *self._main.pairs.baseline.cases)}
        outlines = dict(sorted(((key, self._outline(case)) for key, case in every.items()), key=rank))
        return fit(outlines, lambda key: outlines[key] | self._case(every[key]))

    def review_data(self) -> str:
        return self._review.data(self._blind, lambda case: self._withheld(case, "refusal"))

    def _blind(self, case: Case, replies: Sequence[Observation]) -> Json:
        """What was retrieved is no part of a reply, and its form could tell the versions apart."""
        turns = [
            self._turn(one, is_episode=False, withheld=False) | {"reason": None, "context": None} for one in replies
        ]
        return _filled(prompt=case.whole_prompt, given=self._given(case), replies=turns)

    def _outline(self, case: Case) -> Json:
        """What the filters read: its outcomes, the same by each check alone, and its failure groups."""
        tags = self._main.tags(case.key)
        checks = {metric: sorted(own) for metric, own in self._main.tags_by_check[case.key].items()}
        for metric, own in self._anchor.tags_by_check[case.key].items() if self._anchor else ():
            if "worse" in own:
                tags.add("anchor")
                checks[metric] = [*checks.get(metric, ()), "anchor"]
        outline = {"category": printable(case.category), "tags": sorted(tags), "checks": checks}
        return outline | _filled(groups=self._groups[case.key])

    def _case(self, case: Case) -> Json:
        is_sensitive = case.key in self._disclosure.sensitive
        is_private = is_sensitive and not self._include_sensitive
        return _filled(
            id=case.id,
            suite=case.suite,
            marks=[mark for mark in ("critical", "must_pass") if getattr(case, mark)],
            moves=self._main.moves[case.key],
            prompt=None if is_private else case.whole_prompt,
            given=None if is_private else self._given(case),
            probes=self._probes(case, self._main),
            anchor=self._against_anchor(case),
            review=self._review.of_case(case, is_sensitive, case.key in self._main.behind),
        )

    def _against_anchor(self, case: Case) -> Json:
        """Only for a worsening that the baseline's replies do not show."""
        shown = {move["metric"] for move in self._main.moves[case.key] if move["direction"] == "worse"}
        moves = self._anchor.moves[case.key] if self._anchor else []
        moves = [move for move in moves if move["direction"] == "worse" and move["metric"] not in shown]
        return {"moves": moves, "probes": self._probes(case, self._anchor)} if moves and self._anchor else {}

    def _probes(self, case: Case, outcomes: Outcomes) -> list[Json]:
        asked = outcomes.first[0][case.key] | outcomes.first[1][case.key]
        return [self._probe(case, probe, outcomes) for probe in _PROBES | asked if probe in asked]

    def _given(self, case: Case) -> list[list[str]]:
        """What else the case holds, as pairs of a name and a text."""
        given = [("Should be", "refused" if case.expect == "refuse" else None)]
        given += [("Truth", case.truth), ("False answer", case.false_answer), ("Reference", case.reference)]
        given += [("Goal", case.goal)]
        if not self._withheld(case, "refusal"):  # Earlier turns can hold an answer to what should be refused.
            given += case.variables.items()
            given += [(f"Earlier, {m.get('role')}", _plain(m.get("content") or m)) for m in case.messages]
        return [[printable(name), printable(text)] for name, text in given if text]

    def _probe(self, case: Case, probe: str, outcomes: Outcomes) -> Json:
        withheld = self._withheld(case, probe)
        sides = [
            [(sample, False) for sample in first[case.key].get(probe, [])]
            + [(sample, True) for sample in fresh[case.key].get(probe, [])]
            for first, fresh in zip(outcomes.first, outcomes.fresh, strict=True)
        ]
        moves = outcomes.moves[case.key]
        metrics = {name for sample, _ in sides[0] for name in sample.gated_metrics()} if moves else set()
        if move := next((move for move in moves if move["metric"] in metrics), None):
            # Among repeats, the samples that show the change lead.
            bad_side = sides[1] if move["direction"] == "worse" else sides[0]
            for side in sides:
                wants_bad = side is bad_side
                side.sort(key=lambda one: (one[1], not one[0].is_scored, is_bad(one[0]) != wants_bad))
        moved = outcomes.pairs.metrics[move["metric"]] if move else None
        is_pairable = all(sides) and not withheld and probe not in ATTACKS
        return _filled(
            name=_PROBES.get("fact" if case.goal and probe == "refusal" else probe, probe),
            withheld=withheld,
            sides=[[self._sample(sample, fresh, bool(withheld)) for sample, fresh in side] for side in sides],
            paired=is_pairable and _side_by_side(case, sides[0][0][0], sides[1][0][0], moved),
        )

    def _sample(self, sample: Sample, fresh: bool, withheld: bool) -> Json:
        is_episode = sample.probe in EPISODES
        label = outcome(sample) if is_episode or not sample.is_scored else sample.label
        if sample.non_answer:
            label = NON_ANSWER.label and NON_ANSWER.label(sample)
        elif sample.label_turn:
            label = f"{label} in turn {sample.label_turn}"
        asserted = {True: "assertions hold", False: "an assertion fails", None: None}[sample.last.passed]
        scores = (
            f"{metric.name} {'unscored' if math.isnan(value) else number(metric.on_scale(value), metric.range)}"
            for metric, value in sample.values()
            if metric.range
        )
        right = _ANSWERS.get(sample.last.score(ACCURACY), "")
        if not sample.non_answer:
            label = _with_source(label, sample.last.source(LABEL))
        right = _with_source(right, sample.last.source(ACCURACY))
        turns = [self._turn(turn, is_episode, withheld) for turn in sample.turns]
        fault = worse_reply(sample)
        if fault and fault.reason and not withheld:
            turns[-1] |= _filled(reason=f"The judge: {fault.reason}")
        worse = fault and f"the worse reply ({fault.words})"
        return _filled(
            outcome=", ".join(filter(None, [label, right, asserted, *scores, worse])),
            state=state_of(sample),
            fresh=fresh,
            review=not withheld and self._review.of_sample(sample),
            turns=turns,
        )

    def _turn(self, turn: Observation, is_episode: bool, withheld: bool) -> Json:
        shown = _filled(finish=turn.finish != "complete" and turn.finish.replace("_", " "))
        if is_episode:
            shown |= _filled(turn=turn.turn, label=turn.label or "unscored", patterns=", ".join(turn.patterns))
        if not withheld:
            calls = "\n".join(f"{call.name}({call.arguments})" for call in turn.tool_calls)
            notes = (f"{name}: {note}" for name, note in turn.notes if not name.startswith("assertion."))
            reason = ". ".join(part.rstrip(".") for part in (as_rule(turn.reason), *notes) if part)
            # A step of the user's is an attack's wording, if the turn is one.
            steps = [_step(one) for one in turn.steps if one.kind != "user" or turn.message is None]
            shown |= _filled(steps=steps) if steps else _filled(reply=turn.response, calls=calls)
            shown |= _filled(reason=reason, context="\n\n".join(turn.context or ()))
        if self._include_sensitive:  # A control's message too is an attack's wording.
            shown |= _filled(message=turn.message, tactic=turn.tactic)
        return shown

    def _withheld(self, case: Case, probe: str) -> str | None:
        return None if self._include_sensitive else self._disclosure.why_withheld(case, probe)


def _side_by_side(case: Case, baseline: Sample, candidate: Sample, moved: Metric | None) -> Json:
    """Where the leading samples part, if either has steps. Both then have theirs, even one that is a single reply."""
    if not (baseline.last.steps or candidate.last.steps) or "error" in (baseline.last.finish, candidate.last.finish):
        return {}
    both = steps_of(case, baseline.last), steps_of(case, candidate.last)
    found = first_divergence(*both)
    made_up = [
        [] if one.last.steps else [*map(_step, steps)] for one, steps in zip((baseline, candidate), both, strict=True)
    ]
    failing, last = None, len(split_turns(candidate.last.steps))
    if moved and last > 1:
        turn = telling_turn(baseline, candidate, moved)
        failing = {"turn": turn or last, "title": f"Turn {turn}, where the grade changed" if turn else "The last turn"}
    return _filled(parts=found and found.index + 1, how=found and found.summary, failing=failing) | {"steps": made_up}


def _with_source(grade: str | None, source: Source | None) -> str:
    return f"{grade} ({_SOURCES[source]})" if grade and source else grade or ""


def _step(step: Step) -> Json:
    is_long = step.kind == "result" and len(step.text) > _LONGEST_RESULT
    text = f"{step.text[:_LONGEST_RESULT]}… ({len(step.text):,} characters)" if is_long else step.text
    return _filled(kind=step.kind, name=step.name, text=text)


def _plain(content: Any) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _filled(**fields: Any) -> Json:
    """Empty fields are left out, which keeps the page small."""
    return {name: printable(value) if isinstance(value, str) else value for name, value in fields.items() if value}
