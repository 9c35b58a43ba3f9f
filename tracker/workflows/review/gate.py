"""Gates the work tree against a git commit. The policy, suites and graders are the commit's."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from tracker import secrets
from tracker.analysis.reviews import tally_added, with_review
from tracker.analysis.verdict import METHOD, decide
from tracker.config import ModelSpec
from tracker.errors import BudgetSpent, ModelUnavailable, Outage, TrackerError, UsageError, without_body
from tracker.github.context import current_pull_request
from tracker.golden import GoldenSet
from tracker.records import (
    AddedCases,
    Comparison,
    Evidence,
    Pairing,
    Policy,
    Purpose,
    Reference,
    Review,
    RunHeader,
    Verdict,
    Version,
)
from tracker.runner.schedule import Progress
from tracker.workflows.comparing import keep
from tracker.workflows.outages import Cover, read_ahead
from tracker.workflows.project import Project
from tracker.workflows.rechecking import anchored, rechecked
from tracker.workflows.reuse import drawn_together, run_once, stored_run
from tracker.workflows.review.aliases import pin_alias
from tracker.workflows.review.approvals import Approvals
from tracker.workflows.review.base import Base, checked_out
from tracker.workflows.review.changes import added_cases, check_gate, deferred_changes, differs
from tracker.workflows.review.versions import as_in_git, baseline_of, callable_base, is_redeclared, is_unchanged
from tracker.workflows.running import Setup


def gate_against(head: Project, reference: str, name: str | None, url: str | None, progress: Progress) -> Comparison:
    pull = current_pull_request()
    with checked_out(head, reference) as base, Cover() as cover:
        commit = pull.head_sha if pull else head.commit.sha if head.commit else None
        review = Review(base=base.sha, head=commit, config=base.config, pull_request=pull)
        name = name or (f"pr-{pull.number}-{pull.head_sha[:7]}" if pull else None)
        if base.project is None:
            cover.extend_to(head)
            return cover.noted(_first_gate(head, review, name, progress))
        return cover.noted(_Gate(base, head, review, progress, cover).run(name, url))


def _first_gate(head: Project, review: Review, name: str | None, progress: Progress) -> Comparison:
    """With nothing to compare, the run must only be sound and keep its own limits."""
    run = run_once(Setup.of(head), name, progress, "pull_request")
    comparison = decide(Evidence(run, Reference(run)), head.policy)
    if comparison.verdict in ("pass", "inconclusive"):
        reason = f"The base has no {review.config}, so there is nothing to compare. Once merged, this is the baseline."
        update = {"verdict": "inconclusive", "exit_code": 0, "reasons": (reason,), "cases_needed": None}
        comparison = comparison.model_copy(update=update)
    return with_review(
        comparison.model_copy(update={"evaluated": False, "checks": (), "warnings": (), "drift": ()}), review
    )


class _Gate:
    def __init__(self, checkout: Base, head: Project, review: Review, progress: Progress, cover: Cover) -> None:
        base = checkout.project
        assert base
        self._checkout, self._base, self._head = checkout, base, head
        self._review, self._progress, self._cover = review, progress, cover
        self._is_redeclared = is_redeclared(base.require_target(), head.require_target())
        self._approvals = Approvals(base.config.gate, review.pull_request)
        self._notes = [
            f"The waiver for {w.check} expired on {w.expires}."
            for w in base.config.gate.waivers
            if w not in base.policy.waivers
        ]

    def run(self, name: str | None, url: str | None) -> Comparison:
        try:
            comparison = self._compare(name, url)
        except TrackerError as error:
            if isinstance(error, BudgetSpent) or self._approvals.command("override") is None:
                # The notes may hold the way out, such as accepting a new judge.
                raise type(error)("\n".join([*self._all_notes(), str(error)])) from None
            comparison = self._unevaluated("invalid", self._public(error))
        if with_review(comparison, self._review).exit_code:
            self._record(override=self._approvals.command("override"))
        self._record(notes=self._all_notes())
        comparison = with_review(comparison, self._review)
        if not comparison.evaluated and self._review.override:
            self._base.store.comparisons.add(comparison)
        return keep(self._base, comparison) if comparison.evaluated else comparison

    def _compare(self, name: str | None, url: str | None) -> Comparison:
        base, head, progress = self._base, self._head, self._progress
        old, new = base.golden(), head.golden()
        self._record(deferred=tuple(map(secrets.scrub, deferred_changes(base, head, old, new))))
        check_gate(head, new)
        added, policy = added_cases(old, new), self._policy()
        knows_prompt, note = pin_alias(base)
        self._notes += [note] if note else []
        if added:
            self._cover.extend_to(head)
        if is_unchanged(base, head):
            self._run_added(added, None)
            if not knows_prompt:
                return self._unevaluated(
                    "inconclusive", "Nothing changed in git, but the prompt's alias may have moved."
                )
            return self._unevaluated("pass", "The model, its prompt and the files that it watches are unchanged.")

        if differs(base, head, "judge"):
            self._consider_new_judge()
        if self._is_redeclared:
            self._notes.append("This changes target.watch or target.version, so no stored run stands for the change.")
        setup = Setup.of(base, old)
        # The base's test, of the change's version.
        changed = setup.with_target(ModelSpec.resolve(as_in_git(head.require_target()), head.root), head.commit)
        # Under a fingerprint of the change's own making, nothing is reused or left for others to reuse.
        changed = replace(changed, is_trusted=not self._is_redeclared)
        purpose: Purpose = "derived" if self._is_redeclared else "pull_request"
        live = callable_base(setup, head, url)
        self._cover.extend_to(base)
        read_ahead(changed, name, purpose, stored_run(live, None, "version") if live else None)
        live, drawn = drawn_together(live, changed, name, purpose, progress) if live else (None, changed)
        baseline, of_base = baseline_of(setup, live, progress)
        candidate = run_once(drawn, name, progress, purpose)
        reference = Reference(baseline, frozen="the base cannot be called, so its stored run stands for it")
        if of_base:
            reference = rechecked(changed, baseline, candidate, progress, of_base)
        self._run_added(added, of_base, asks_base=True)
        evidence = Evidence(candidate, reference, anchored(changed, baseline, candidate, progress))
        comparison = decide(evidence, policy)
        base.evidence = head.evidence = {comparison.created: evidence}
        return comparison

    def _policy(self) -> Policy:
        """The base's, with the waivers that the pull request adds and that their approvers have approved."""
        policy = self._base.policy
        proposed = [w for w in self._head.config.gate.waivers if w not in self._base.config.gate.waivers]
        current = [waiver for waiver in proposed if waiver in self._head.policy.waivers]
        self._notes += [f"The waiver for {w.check} expired on {w.expires}." for w in proposed if w not in current]
        approved = self._approvals.of_waivers(current)
        self._record(waivers_approved=tuple(decision for _, decision in approved))
        return policy.model_copy(update={"waivers": (*policy.waivers, *(waiver for waiver, _ in approved))})

    def _consider_new_judge(self) -> None:
        if decision := self._approvals.command("accept-judge"):
            self._base.judge = self._head.judge
            self._record(new_judge=decision)
        else:
            self._notes.append(
                "The base's judge grades this change. To use the new one now, an approver approves with a line "
                "`/tracker accept-judge <reason>`."
            )

    def _run_added(self, added: list[GoldenSet], base: ModelSpec | None, *, asks_base: bool = False) -> None:
        """They take no part in the checks, so they may use the pull request's own graders."""
        if not added:
            return
        cases = [case for one in added for case in one.cases]
        try:
            setup = Setup.of(self._head, added)
            target = ModelSpec.resolve(as_in_git(self._head.require_target()), self._head.root)
            changed = replace(setup, target=target, is_trusted=not self._is_redeclared)
            after = run_once(changed, "added-cases", self._progress, "derived")
            before = None if asks_base else after
            if base:
                with suppress(ModelUnavailable, UsageError):  # A retired base must not hide how the change does.
                    of_base = replace(setup, target=base, commit=self._base.commit)
                    before = run_once(of_base, "added-cases-base", self._progress, "derived")
            self._record(added=tally_added(before, after))
        except (BudgetSpent, Outage):
            raise
        except TrackerError as error:
            self._notes.append(f"The added cases could not be run. {self._public(error)}")
            blocking = tuple(case.id for case in cases if case.must_pass)
            self._record(added=AddedCases(total=len(cases), unscored=len(cases), has_baseline=False, blocking=blocking))

    def _unevaluated(self, verdict: Verdict, reason: str) -> Comparison:
        def header(project: Project, name: str) -> RunHeader:
            target = project.require_target()
            version = Version(kind=target.kind, model="unknown", fingerprint="unknown")
            with suppress(UsageError):  # This may be the very failure that is overridden.
                version = ModelSpec.resolve(target, project.root, read_environment=False).version
            return RunHeader(name=name, project=self._base.config.project, version=version, commit=project.commit)

        blocks = self._base.policy.on_inconclusive == "block"
        return Comparison(
            verdict=verdict,
            exit_code={"pass": 0, "inconclusive": 4 * blocks}.get(verdict, 3),
            reasons=(reason,),
            evaluated=False,
            cases=Pairing(paired=0, baseline_only=0, candidate_only=0, baseline_unscored=0, candidate_unscored=0),
            baseline=header(self._base, self._review.base[:7]),
            baseline_age_days=0,
            candidate=header(self._head, (self._review.head or "work tree")[:7]),
            policy=self._base.policy,
            created=datetime.now(UTC),
            method=METHOD,
        )

    def _all_notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes + self._approvals.notes))

    def _public(self, error: TrackerError) -> str:
        return f"{without_body(secrets.scrub(self._checkout.named(str(error))))}."

    def _record(self, **fields: object) -> None:
        self._review = self._review.model_copy(update=fields)
