"""Replaces chosen text with its digest. Labels stay, so the verdict can still be recomputed."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from tracker.audit.contents import DIGEST, Upgrade, sha256
from tracker.audit.private import PrivateText
from tracker.audit.recomputing import recompute
from tracker.config import suggest
from tracker.errors import UsageError
from tracker.records import (
    ATTACKS,
    QUESTIONS,
    AddedCases,
    Case,
    Change,
    Comparison,
    Evidence,
    Observation,
    Recheck,
    Reference,
    Run,
    RunHeader,
    ToolCall,
)
from tracker.records.decisions import Mark, Vote
from tracker.records.evidence import SIDES
from tracker.secrets import map_text
from tracker.words import case_name, is_made_up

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
_BEFORE_THE_PROMPT = ("messages", "variables", "tool_results")
"""These can hold an answer to what should be refused."""


def chosen_kinds(kinds: Collection[str]) -> tuple[str, ...]:
    if unknown := sorted(set(kinds) - {*KINDS, "all"}):
        raise UsageError(f"--redact does not know {unknown[0]}. {suggest(unknown[0], [*KINDS, 'all'])}")
    return tuple(kind for kind in KINDS if kind in kinds or "all" in kinds)


def hidden(value: Any, salt: str = "") -> Any:
    """Whoever has the text can show that it was this: the digest is SHA-256 of the `salt` and the text, in UTF-8."""
    return map_text(value, lambda text: text and f"{DIGEST}{sha256((salt + text).encode())}")


class Redactor:
    """One for a whole bundle: a case must be redacted alike in every run, or it would no longer pair."""

    def __init__(self, kinds: Collection[str], private: PrivateText) -> None:
        self._kinds = set(kinds)
        self._sensitive = private.sensitive if "sensitive" in kinds else set()
        self._harmful = private.harmful if "harmful" in kinds else set()
        sensitive = [case for case in private.cases if case.key in self._sensitive]
        self._sensitive_suites = {case.suite for case in sensitive}
        self._withheld_ids = {
            (c.suite, c.id) for c in private.cases if c.key in self._sensitive or c.key in self._harmful
        }
        groups = dict.fromkeys(case.group for case in sensitive if case.group)
        self._groups = {group: f"withheld {number}" for number, group in enumerate(groups, 1)}
        self._quoted = {
            (case_name(case.id, case.whole_prompt), case.id)
            for case in (private.cases if "prompts" in kinds else sensitive)
            if is_made_up(case.id)
        }
        """How a warning names each case whose prompt is to be hidden, and its id."""
        self._reply_ids: dict[str, str] = {}
        """Each reply's id, and its id once it is redacted."""
        recites = "system-prompt" in kinds and any(map(_may_recite, private.cases))
        self._hides_examples = recites or bool(self._kinds & {"prompts", "replies"})

    def upgrade(self, upgrade: Upgrade) -> Upgrade:
        if evidence := upgrade.evidence:
            candidate = self._run(evidence.candidate)
            references = [self._reference(one, evidence.candidate) for one in evidence.references]
            evidence = Evidence(candidate, *references)
        comparison = self._comparison(upgrade.comparison) if upgrade.comparison else None
        if comparison and evidence:
            # Reasons and failed tests quote replies, errors and cells, so they are made again from what is left.
            comparison = _with_reasons(comparison, recompute(comparison, evidence, is_redacted=True))
        return replace(upgrade, comparison=comparison, evidence=evidence)

    def _reference(self, reference: Reference, candidate: Run) -> Reference:
        if recheck := reference.recheck:
            sides = zip(SIDES, (reference.run, candidate), strict=True)
            recheck = Recheck.of_rows(*(self._observations(recheck.rows(side), run) for side, run in sides))
        return replace(reference, run=self._run(reference.run), recheck=recheck, marks=self._marks(reference.marks))

    def _run(self, run: Run) -> Run:
        expectations = run.expectations
        if self._kinds - {"system-prompt", "harmful"}:  # A problem can quote any cell.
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
        fields, hide = dict(case), partial(hidden, salt=self._salt(case))
        if is_private := "prompts" in self._kinds or case.key in self._sensitive:
            fields |= {name: hide(fields[name]) for name in _CASE_TEXT}
            fields["assertions"] = [a.model_copy(update={"value": hide(json.dumps(a.value))}) for a in case.assertions]
        elif case.key in self._harmful:
            fields |= {name: hide(fields[name]) for name in _BEFORE_THE_PROMPT}
        if is_private or "attacks" in self._kinds:
            fields["attack"] = hide(case.attack)
        return Case(**fields | {"group": self._groups.get(case.group or "", case.group)})

    def _salt(self, case: Case) -> str:
        """A name, a number or a short reply could be guessed from its digest. The bundle lacks the case's own key."""
        return case.key if case.key in self._sensitive else ""

    def _observations(self, observations: Sequence[Observation], run: Run) -> list[Observation]:
        cases = {case.key: (case, self._case(case).key) for case in run.cases}
        redacted = [self._observation(one, *cases[one.case]) for one in observations]
        both = zip(observations, redacted, strict=True)
        self._reply_ids |= {old.reply_id: new.reply_id for old, new in both if old.probe in QUESTIONS}
        return redacted

    def _marks(self, marks: Sequence[Mark]) -> tuple[Mark, ...]:
        """Each names the redacted form of its replies. A reviewer's words can quote those."""

        def redacted(mark: Mark) -> Mark:
            ids = tuple(self._reply_ids.get(reply, reply) for reply in mark.replies)
            update: dict[str, Any] = {"prompt": None}
            if isinstance(mark, Vote):
                update |= {"replies": ids, "worse": mark.worse and self._reply_ids.get(mark.worse)}
            else:
                update["reply"] = ids[0]
            if self._hides_examples or any(mark.case == case_id for _, case_id in self._withheld_ids):
                update["reason"] = hidden(mark.reason)
            return mark.model_copy(update=update)

        return tuple(map(redacted, marks))

    def _observation(self, one: Observation, case: Case, key: str) -> Observation:
        applies = {
            "prompts": True,
            "replies": True,
            "sensitive": case.key in self._sensitive,
            "harmful": case.key in self._harmful,
            "attacks": one.probe in ATTACKS,
            "system-prompt": _may_recite(case),
        }
        private, hide = {kind for kind in self._kinds if applies[kind]}, partial(hidden, salt=self._salt(case))
        if private:
            one = replace(one, steps=tuple(replace(step, text=hide(step.text)) for step in one.steps))
            one = replace(one, reason=hide(one.reason), judgement=hide(one.judgement))
            one = replace(one, notes=tuple((name, hide(note)) for name, note in one.notes), context=hide(one.context))
        if private - {"replies", "harmful"} or "attacks" in self._kinds:  # A control's message is worded as an attack.
            steps = (replace(step, text=hide(step.text)) if step.text == one.message else step for step in one.steps)
            one = replace(one, message=hide(one.message), steps=tuple(steps))
        if private - {"prompts"}:
            calls = tuple(ToolCall(call.name, hide(call.arguments)) for call in one.tool_calls)
            one = replace(one, response=hide(one.response), tool_calls=calls, hidden=None)
        return replace(one, case=key)

    def _shows_private_text(self, comparison: Comparison) -> bool:
        """It withholds what was private when it was made, and more may be so now."""
        suites = (*comparison.baseline.suites, *comparison.candidate.suites)
        unmarked = {suite.name for suite in suites} - {suite.name for suite in suites if suite.sensitive}
        return bool(unmarked & self._sensitive_suites) or any(map(self._is_exposed, comparison.changes))

    def _is_exposed(self, change: Change) -> bool:
        is_sensitive = change.suite in self._sensitive_suites and change.prompt is not None
        return is_sensitive or ((change.suite, change.id) in self._withheld_ids and not change.withheld)

    def _comparison(self, comparison: Comparison) -> Comparison:
        update: dict[str, Any] = {side: self._header(getattr(comparison, side)) for side in SIDES}
        update["warnings"] = _with_ids(comparison.warnings, self._quoted)
        update["decisions"] = tuple(one.model_copy(update={"prompt": None}) for one in comparison.decisions)
        update["marks"] = self._marks(comparison.marks)
        if self._kinds & {"system-prompt", "prompts"}:
            update["edits"] = ()
        if self._hides_examples:
            update["changes"] = ()
        elif self._shows_private_text(comparison):
            update["changes"] = tuple(one for one in comparison.changes if not self._is_exposed(one))
        if "changes" in update:
            patterns = tuple(one.model_copy(update={"quote": None}) for one in comparison.non_answers.patterns)
            update["groups"] = ()
            update["non_answers"] = comparison.non_answers.model_copy(update={"patterns": patterns})
            update["added"] = _without_prompts(comparison.added)
            if review := comparison.review:
                update["review"] = review.model_copy(update={"added": _without_prompts(review.added)})
                prompts = review.added.prompts if review.added else {}
                names = {(case_name(case_id, prompt), case_id) for case_id, prompt in prompts.items()}
                reworded = zip(comparison.grounds, _with_ids(comparison.reasons, names), strict=True)
                update["grounds"] = tuple(one.model_copy(update={"text": text}) for one, text in reworded)
        if comparison.anchor:
            update["anchor"] = self._comparison(comparison.anchor)
        return comparison.model_copy(update=update)


def _with_ids(texts: Sequence[str], names: Collection[tuple[str, str]]) -> tuple[str, ...]:
    """Each case is named by its id, in place of the start of its prompt."""
    for name, case_id in sorted(names):
        texts = [text.replace(name, case_id) for text in texts]
    return tuple(texts)


def _may_recite(case: Case) -> bool:
    return any(assertion.type == "recites_prompt" for assertion in case.assertions)


def _without_prompts(added: AddedCases | None) -> AddedCases | None:
    return added and added.model_copy(update={"prompts": {}})


def _with_reasons(stated: Comparison, found: Comparison) -> Comparison:
    anchor = stated.anchor and found.anchor and _with_reasons(stated.anchor, found.anchor)
    worded = {name: getattr(found, name) for name in ("grounds", "broken", "unsettled", "unproved")}
    return stated.model_copy(update=worded | {"anchor": anchor})
