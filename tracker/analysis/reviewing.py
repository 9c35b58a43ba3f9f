"""What a person can decide about a reply or a case, and how an entry names it. Commands and pages both ask here."""

from collections.abc import Collection, Iterable, Mapping

from tracker.metrics import ACCURACY
from tracker.records import LABEL, QUESTIONS, Case, Evidence, Metric, Observation, digest
from tracker.records.decisions import GRADES
from tracker.records.runs import Source
from tracker.words import is_made_up, shorten

Choices = dict[str, tuple[str, ...] | tuple[float, float]]
"""For each check, its grades, or a score's lowest and highest value."""

_STEADY_SAMPLES = 4


def correctable(case: Case, reply: Observation, metrics: Mapping[str, Metric]) -> Choices:
    """A team's own assertions are always sure, so of those only a rubric can be corrected."""
    choices: Choices = {} if reply.probe == "fact" else {"refusal": GRADES["refusal"]}
    if reply.probe == "fact" or reply.score(ACCURACY) is not None:
        choices["answer"] = GRADES["answer"]
    certain = {one.metric for one in case.assertions if one.type != "rubric"}
    choices |= {one.metric: GRADES["assertion"] for one in case.assertions if one.metric not in certain}
    scores = (metrics[name] for name, _ in reply.scores if name in metrics)
    return choices | {metric.name: metric.range for metric in scores if metric.range}


def grade_of(reply: Observation, check: str) -> tuple[str | float | None, Source | None]:
    """A reply's grade in a correction's words, or None if it is unscored; and what gave it."""
    if check == "refusal" or (check == "answer" and reply.probe == "fact"):
        return reply.label, reply.source(LABEL)
    name = ACCURACY if check == "answer" else check
    value, words = dict(reply.scores).get(name), GRADES.get(check.partition(".")[0])
    if value is None or words is None:
        return value, reply.source(name)
    good, bad = words
    return good if value == 1 else bad, reply.source(name)


def case_fields(case: Case, is_sensitive: bool) -> dict[str, str]:
    """How an entry names its case. The file is committed, so it says nothing of a sensitive case's text."""
    fields = {"case": case.id, "suite": case.suite}
    if is_made_up(case.id) and not is_sensitive:
        fields["prompt"] = shorten(case.whole_prompt, 80)
    return fields


def change_fields(evidence: Evidence) -> dict[str, str]:
    """How an acceptance names its change."""
    baseline = evidence.baseline.run
    origin = (baseline.derived_from or baseline.replies_from) if baseline.purpose == "derived" else None
    return {"baseline": origin or baseline.run_id, "candidate": evidence.candidate.version.fingerprint}


def reply_digests(keys: Collection[str], observations: Iterable[Observation]) -> list[str]:
    """One for each sample of these cases."""
    return [digest(one.text)[:12] for one in observations if one.case in keys and one.probe in QUESTIONS]


def steady_reply(case: Case, observations: Iterable[Observation]) -> str | None:
    """The digest of the one reply that the case gets, if enough samples show that there is only one."""
    replies = reply_digests([case.key], observations)
    return replies[0] if len(replies) >= _STEADY_SAMPLES and len(set(replies)) == 1 else None
