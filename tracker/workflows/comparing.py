"""Verdicts on stored runs."""

from typing import Any

from tracker.analysis.reviews import with_review
from tracker.analysis.verdict import decide
from tracker.records import Comparison, Evidence, Reference, Run, RunSummary
from tracker.workflows.project import Project

_TIME_ALONE: Any = {"created": True, "baseline_age_days": True, "anchor": {"created", "baseline_age_days"}}


def load_run(project: Project, run: Run | str) -> Run:
    """A finished run, by its name (the newest of that name), its id, `baseline` or `anchor`."""
    return run if isinstance(run, Run) else project.store.load(run)


def runs(project: Project, limit: int | None = None) -> list[RunSummary]:
    """The project's history, newest first."""
    return project.store.history(limit)


def compare(project: Project, baseline: Run | str, candidate: Run | str) -> Comparison:
    """The verdict on two stored runs. Calls no model.

    Runs that were compared before keep their recheck and anchor, and their policy unless the project sets one.
    A policy given with `--set` is a what-if: its verdict is not stored, and replaces none.
    """
    baseline, candidate = load_run(project, baseline), load_run(project, candidate)
    earlier = last_comparison(project, baseline.run_id, candidate.run_id)
    if earlier is None:
        recheck = project.store.comparisons.recheck(baseline.run_id, candidate.run_id)
        evidence, policy = Evidence(candidate, Reference(baseline, recheck)), project.policy
    else:
        evidence = evidence_of(project, earlier, baseline, candidate)
        if earlier.review:  # Its policy was the base's, which the work tree's may not replace.
            return keep(project, with_review(decide(evidence, earlier.policy), earlier.review))
        policy = project.policy if "gate" in project.config.model_fields_set else earlier.policy
    is_what_if = any(key.partition(".")[0] == "gate" for key in project.overrides)
    comparison = decide(evidence, policy)
    project.evidence = {comparison.created: evidence}
    return comparison if is_what_if else keep(project, comparison)


def last_comparison(project: Project, baseline_id: str, candidate_id: str) -> Comparison | None:
    return next(iter(project.store.comparisons.of(candidate_id, baseline_id, last=1)), None)


def evidence_of(project: Project, comparison: Comparison, *loaded: Run) -> Evidence:
    """All that a stored comparison rests on. `loaded` runs are not read again."""

    def run(run_id: str) -> Run:
        return next((one for one in loaded if one.run_id == run_id), None) or project.store.load(run_id)

    def reference(one: Comparison) -> Reference:
        ids = one.baseline.run_id, one.candidate.run_id
        return Reference(run(ids[0]), project.store.comparisons.recheck(*ids) if one.recheck else None, one.frozen)

    anchor = reference(comparison.anchor) if comparison.anchor else None
    return Evidence(run(comparison.candidate.run_id), reference(comparison), anchor)


def keep(project: Project, comparison: Comparison) -> Comparison:
    """Store a comparison, unless it is the last one over again."""
    ids = {"baseline": comparison.baseline.run_id, "candidate": comparison.candidate.run_id}
    links = {side: link for side, run_id in ids.items() if (link := project.store.link(run_id))}
    comparison = comparison.model_copy(update={"links": links})
    earlier = last_comparison(project, *ids.values())
    if earlier is None or earlier.model_dump(exclude=_TIME_ALONE) != comparison.model_dump(exclude=_TIME_ALONE):
        from tracker.workflows.reports import show_in_run  # It imports this module.

        project.store.comparisons.add(comparison)
        show_in_run(project, comparison)
    return comparison
