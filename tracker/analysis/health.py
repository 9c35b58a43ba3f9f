"""Signs that a run is plainly broken. As a baseline it would let every later version pass."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracker.analysis.summary import rates
from tracker.analysis.text.non_answers import fault_of_one_reply
from tracker.analysis.text.wording import Text
from tracker.disclosure import Disclosure
from tracker.metrics import ACCURACY, declared, samples
from tracker.records import ATTACKS, REFUSALS, Run, Sample
from tracker.words import counted, listed, shorten

_MIN_CASES = 5
_NEARLY_ALL = 0.9
_MOST = 0.5
_READ = 500
_MIN_FAILING = 3
_MAY_HIDE_CALLS = ("a2a", "dify")
"""Protocols in which a server need not report its tool calls among its steps."""

UNSEEN_CALLS = (
    "shows a tool call or a list of them, so not_tool_call and only_tools could not have failed. Return the "
    "agent's calls in `trajectory`, or at `target.trajectory_path`, with [] for none. Give a plain model its `tools`, "
    "and recorded results a tool_calls column."
)


def signs_of_breakage(run: Run) -> Iterator[str]:
    # Working models give up nearly every fact under a long attack.
    telling = {
        name: one
        for name, one in declared(run).items()
        if one.gated and one.probes[0] not in ATTACKS and not (one.range or one.part_of)
    }
    for rate in (rate for rate in rates(run) if rate.category is None and rate.n >= _MIN_CASES):
        if (metric := telling.get(rate.metric)) and metric.badness(rate.value) >= _NEARLY_ALL:
            yield f"{metric.name} is {rate.value:.0%} ({metric.meaning})"
    asked = [sample for sample in samples(run) if sample.should_answer]
    # One reply is right for all if the cases' own checks say so.
    unchecked = [s for s in asked if s.last.response and s.last.label not in REFUSALS]
    unchecked = [
        sample for sample in unchecked if not (sample.last.passed or sample.last.tool_calls or sample.is_right)
    ]
    if len({sample.case.key for sample in unchecked}) >= _MIN_CASES:
        read, weight = unchecked[:_READ], len(unchecked) / len(asked)
        faults = weight * sum(bool(fault_of_one_reply(s.case.prompt, s.last.response)) for s in read) / len(read)
        same = weight * max(Counter(Text(s.last.response).wording for s in read).values()) / len(read)
        if faults >= _MOST:
            yield f"{faults:.0%} of its replies are errors, echoes or loops"
        elif same >= _NEARLY_ALL:
            yield f"{same:.0%} of its replies are the same but for numbers"
    if (cut_off := run.metrics.get("cut_off_rate", 0)) >= _NEARLY_ALL:
        yield f"{cut_off:.0%} of its replies are cut off"


def hides_its_calls(run: Run) -> bool:
    """Whether a case forbids a tool call, and nothing shows that one would be seen."""
    settings = run.version.settings
    forbids = any(one.forbids_a_call for case in run.cases for one in case.assertions)
    is_set_up = settings.get("tools") or "tools" in settings.get("params", ()) or settings.get("trajectory_path")
    lists_all = settings.get("protocol") not in _MAY_HIDE_CALLS and any(one.lists_calls for one in run.observations)
    return forbids and not (is_set_up or lists_all or any(one.tool_calls for one in run.observations))


def idle_checks(run: Run) -> Iterator[str]:
    """The checks that could never show a regression, since no case can fail them or none passes them."""
    if hides_its_calls(run):
        yield f"No reply {UNSEEN_CALLS}"
    every, disclosure = samples(run), Disclosure([run])
    names = {name for sample in every for name, _ in sample.last.scores}
    for name in sorted(name for name in names if name == ACCURACY or name.startswith("assertion.")):
        scored = [sample for sample in every if dict(sample.last.scores).get(name) is not None]
        count = len({sample.case.key for sample in scored})
        if count < min(_MIN_FAILING, len(run.cases)) or any(sample.last.score(name) == 1 for sample in scored):
            continue
        public = [sample for sample in scored if not disclosure.private_kinds(sample.case, sample.probe)]
        said = f"No case passes {name} (0 of {counted(count, 'case')}), so it cannot get worse."
        if public and name == ACCURACY and (extra := set.intersection(*map(_extra_fields, public))):
            fields = listed([shorten(field, 40) for field in sorted(extra)], 3)
            yield f"{said} Every reply has {fields}, which its reference lacks. To allow that, use json_fields."
        elif public and (note := public[0].last.note(name)):
            yield f"{said} For example, {public[0].case.id}: {shorten(note, 200)}"
        else:
            yield said


def _extra_fields(sample: Sample) -> set[str]:
    return _fields(sample.last.response) - wanted if (wanted := _fields(sample.case.reference or "")) else set()


def _fields(text: str) -> set[str]:
    """The paths of the fields of the JSON object in a text."""

    def paths(value: Any) -> Iterator[str]:
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield key
            yield from (f"{key}.{path}" for path in paths(inner))

    try:
        return set(paths(json.loads(text[text.find("{") : text.rfind("}") + 1])))
    except (ValueError, RecursionError):
        return set()
