"""Replaces chosen text with its digest. Labels stay, so the verdict can still be recomputed."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from tracker.audit.contents import Upgrade, sha256
from tracker.audit.verify import recompute
from tracker.config import suggest
from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.records import (
    AddedCases,
    Case,
    Comparison,
    Evidence,
    Observation,
    Recheck,
    Reference,
    Run,
    RunHeader,
    ToolCall,
)
from tracker.records.evidence import SIDES
from tracker.secrets import map_text
from tracker.words import case_name

KINDS = {
    "attacks": "attack messages, and the replies to them",
    "harmful": "replies to prompts that should be refused",
    "sensitive": "all text of suites marked sensitive",
    "prompts": "the text of every case",
    "replies": "every reply, and what the judge wrote",
    "system-prompt": "both versions' system prompts, templates and tools",
}

Header = TypeVar("Header", bound=RunHeader)

_CASE_TEXT = (
    "prompt",
    "truth",
    "false_answer",
    "aliases",
    "false_aliases",
    "reference",
    "answer_pattern",
    "messages",
    "variables",
    "turns",
    "tool_results",
    "goal",
)


def chosen_kinds(kinds: Collection[str]) -> tuple[str, ...]:
    for kind in set(kinds) - {*KINDS, "all"}:
        raise UsageError(f"--redact does not know {kind}. {suggest(kind, [*KINDS, 'all'])}")
    return tuple(kind for kind in KINDS if kind in kinds or "all" in kinds)


def hidden(value: Any) -> Any:
    """Whoever has the text can show that it was this: the digest is SHA-256 of its UTF-8."""
    return map_text(value, lambda text: text and f"sha256:{sha256(text.encode())}")


class Redactor:
    """One for a whole bundle: a case must be redacted alike in every run, or it would no longer pair."""

    def __init__(self, kinds: Collection[str], upgrades: Sequence[Upgrade]) -> None:
        self._kinds = set(kinds)
        self._disclosure = Disclosure(run for upgrade in upgrades for run in upgrade.runs)
        self._private = self._disclosure.sensitive if "sensitive" in kinds else {}
        cases = [case for upgrade in upgrades for run in upgrade.runs for case in run.cases]
        self._quoted = {
            (case_name(case.id, case.whole_prompt), case.id)
            for case in cases
            if case.is_marked and ("prompts" in kinds or case.key in self._private)
        }
        """How a warning names each marked case whose prompt is to be hidden, and its id."""
        recites = "system-prompt" in kinds and any(map(_may_recite, cases))
        self._hides_examples = recites or bool(self._kinds & {"prompts", "replies"})

    def upgrade(self, upgrade: Upgrade) -> Upgrade:
        if evidence := upgrade.evidence:
            baseline = self._reference(evidence.baseline, evidence.candidate)
            anchor = self._reference(evidence.anchor, evidence.candidate) if evidence.anchor else None
            evidence = Evidence(self._run(evidence.candidate), baseline, anchor)
        comparison = self._comparison(upgrade.comparison) if upgrade.comparison else None
        if comparison and evidence:
            # A reason can quote a reply, an error or a cell, so they are worded again from the redacted evidence.
            comparison = _with_reasons(comparison, recompute(comparison, evidence, is_redacted=True))
        return replace(upgrade, comparison=comparison, evidence=evidence)

    def _reference(self, reference: Reference, candidate: Run) -> Reference:
        if recheck := reference.recheck:
            recheck = Recheck(
                self._observations(recheck.baseline, reference.run), self._observations(recheck.candidate, candidate)
            )
        return replace(reference, run=self._run(reference.run), recheck=recheck)

    def _run(self, run: Run) -> Run:
        expectations = run.expectations
        if self._kinds - {"system-prompt"}:  # A problem can quote any cell.
            expectations = tuple(e.model_copy(update={"problems": hidden(e.problems)}) for e in expectations)
        cases, observations = list(map(self._case, run.cases)), self._observations(run.observations, run)
        hidden_rows = {"cases": cases, "observations": observations, "expectations": expectations}
        return self._header(run).model_copy(update=hidden_rows)

    def _header(self, run: Header) -> Header:
        if "system-prompt" not in self._kinds:
            return run
        version = run.version
        private = version.settings.keys() & {"prompt_template", "tools", "request"}
        settings = version.settings | {key: hidden(json.dumps(version.settings[key])) for key in private}
        version = version.model_copy(update={"system_prompt": hidden(version.system_prompt), "settings": settings})
        return run.model_copy(update={"version": version})

    def _case(self, case: Case) -> Case:
        fields = dict(case)
        if is_private := "prompts" in self._kinds or case.key in self._private:
            fields |= {name: hidden(fields[name]) for name in _CASE_TEXT}
            fields["assertions"] = [
                a.model_copy(update={"value": hidden(json.dumps(a.value))}) for a in case.assertions
            ]
        if is_private or "attacks" in self._kinds:
            fields["attack"] = hidden(case.attack)
        return Case(**fields)

    def _observations(self, observations: Sequence[Observation], run: Run) -> list[Observation]:
        cases = {case.key: (case, self._case(case).key) for case in run.cases}
        return [self._observation(one, *cases[one.case]) for one in observations]

    def _observation(self, one: Observation, case: Case, key: str) -> Observation:
        private = self._kinds & {"prompts", "replies", *self._disclosure.private_kinds(case, one.probe)}
        if _may_recite(case):
            private |= self._kinds & {"system-prompt"}
        if private:
            one = replace(one, steps=tuple(replace(step, text=hidden(step.text)) for step in one.steps))
            one = replace(one, reason=hidden(one.reason), judgement=hidden(one.judgement))
            one = replace(
                one, notes=tuple((name, hidden(note)) for name, note in one.notes), context=hidden(one.context)
            )
        if private - {"replies", "harmful"}:
            one = replace(one, message=hidden(one.message))
        if private - {"prompts"}:
            calls = tuple(ToolCall(call.name, hidden(call.arguments)) for call in one.tool_calls)
            one = replace(one, response=hidden(one.response), tool_calls=calls, hidden=None)
        return replace(one, case=key)

    def _comparison(self, comparison: Comparison) -> Comparison:
        """Its examples hold no attack or harmful text, but may be from before a suite was marked sensitive."""
        update: dict[str, Any] = {side: self._header(getattr(comparison, side)) for side in SIDES}
        private = {case.id for case in self._private.values()}
        update["warnings"] = _with_ids(comparison.warnings, self._quoted)
        if self._hides_examples:
            update["changes"] = ()
        elif private:
            update["changes"] = tuple(one for one in comparison.changes if one.id not in private)
        if "changes" in update:
            patterns = tuple(one.model_copy(update={"quote": None}) for one in comparison.non_answers.patterns)
            update["groups"] = ()
            update["non_answers"] = comparison.non_answers.model_copy(update={"patterns": patterns})
            update["added"] = _without_prompts(comparison.added)
            if review := comparison.review:
                update["review"] = review.model_copy(update={"added": _without_prompts(review.added)})
                prompts = review.added.prompts if review.added else {}
                update["reasons"] = _with_ids(
                    comparison.reasons, {(case_name(*one), one[0]) for one in prompts.items()}
                )
        if comparison.anchor:
            update["anchor"] = self._comparison(comparison.anchor)
        return comparison.model_copy(update=update)


def _with_ids(texts: Sequence[str], names: Collection[tuple[str, str]]) -> tuple[str, ...]:
    """Each case is named by its id, in place of the start of its prompt."""
    for name, case_id in sorted(names):
        texts = [text.replace(f"case {name}", f"case {case_id}") for text in texts]
    return tuple(texts)


def _may_recite(case: Case) -> bool:
    return any(assertion.type == "recites_prompt" for assertion in case.assertions)


def _without_prompts(added: AddedCases | None) -> AddedCases | None:
    return added and added.model_copy(update={"prompts": {}})


def _with_reasons(stated: Comparison, found: Comparison) -> Comparison:
    anchor = stated.anchor and found.anchor and _with_reasons(stated.anchor, found.anchor)
    return stated.model_copy(update={"reasons": found.reasons, "anchor": anchor})
