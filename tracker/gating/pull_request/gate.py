"""Gates the work tree against a git commit. The policy, suites and graders are the commit's."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tracker import secrets
from tracker.analysis.verdict import reviews
from tracker.analysis.verdict.decide import decide
from tracker.config import Config, ModelSpec
from tracker.datasets import GoldenSet
from tracker.errors import BudgetSpent, ModelUnavailable, Outage, TrackerError, UsageError
from tracker.gating.comparing import save_comparison
from tracker.gating.decisions import FILE, Decisions, read_decisions, without_cases
from tracker.gating.edited_files import with_edits
from tracker.gating.gather import Versions, gather, load_anchor
from tracker.gating.pull_request import environment
from tracker.gating.pull_request.approvals import Approvals
from tracker.gating.pull_request.base import Base, checked_out
from tracker.gating.pull_request.changes import added_cases, check_gate, deferred_changes, differs, only, required_cases
from tracker.gating.pull_request.versions import (
    callable_base,
    is_redeclared,
    is_unchanged,
    one_endpoint_error,
    pin_alias,
)
from tracker.gating.standing import in_turn, stops_the_change
from tracker.git import current_commit
from tracker.github.context import current_pull_request
from tracker.progress import Progress
from tracker.records import (
    AddedCases,
    Case,
    Commit,
    Comparison,
    Evidence,
    Policy,
    PullRequest,
    Purpose,
    Review,
    Run,
    RunHeader,
    Version,
)
from tracker.runner.footprints.checking import as_target
from tracker.runner.running import RunRequest, ensure_run
from tracker.runner.session import Session
from tracker.runner.setup import Setup, grading_of, grading_with, suites_of, with_prompt
from tracker.store import Store
from tracker.words import counted, listed


class Merged(NamedTuple):
    """A change that is gated after its merge: the run that is to be promoted, and the pull request that it came in."""

    run: Run
    pull: PullRequest | None


def gate_against(
    head: Config,
    store: Store,
    reference: str,
    name: str | None,
    url: str | None,
    progress: Progress,
    merged: Merged | None = None,
) -> tuple[Comparison, Evidence | None]:
    pull, commit = merged.pull if merged else current_pull_request(), current_commit(head.root)
    store = store.surviving_outage()
    with checked_out(head, reference) as base:
        head = _with_prompt(head, store)
        sha = pull.head_sha if pull else commit.sha if commit else None
        review = Review(base=base.sha, head=sha, config=base.config_path, pull_request=pull)
        made = merged.run if merged else None
        name = name or (f"pr-{pull.number}-{pull.head_sha[:7]}" if pull else None)
        with Session(base.config or head, "gate", progress) as session:  # The base's budget covers every call.
            if base.config:
                comparison, evidence = _Gate(base, head, review, store, session, made).run(name, url)
            else:
                request = RunRequest.new(Setup.of(head, store), name, "pull_request").reusing(store, made)
                store.check_writable()
                first = reviews.first_version(ensure_run(request, store, session), review.config, head.policy)
                comparison, evidence = reviews.with_review(first, review), None
            if comparison.verdict == "invalid":
                session.keep_journals_after_outage()
            return comparison, evidence


class _Gate:
    """Gates a change whose base has a configuration, and fills in the `Review` as it goes."""

    def __init__(
        self, checkout: Base, head: Config, review: Review, store: Store, session: Session, made: Run | None
    ) -> None:
        """`made` is the change's run, if it has been merged already."""
        assert checkout.config
        self._made, self._decisions = made, Decisions()
        self._required: list[Case] = []
        self._checkout, self._head, self._review, self._session = checkout, head, review, session
        self._head_store, self._store = store, store.of_project(checkout.config.project)
        self._base = base = _with_prompt(checkout.config, store)
        self._is_redeclared = is_redeclared(base.require_target(), head.require_target())
        self._approvals = Approvals(base.gate, review.pull_request)
        expired = (waiver for waiver in base.gate.waivers if waiver not in base.policy.waivers)
        self._notes = [f"The waiver for {waiver.check} expired on {waiver.expires}." for waiver in expired]

    def run(self, name: str | None, url: str | None) -> tuple[Comparison, Evidence | None]:
        try:
            comparison, evidence = self._compare(name, url)
        except TrackerError as error:
            if isinstance(error, BudgetSpent) or self._approvals.command("override") is None:
                # The notes may hold the way out, such as accepting a new judge.
                raise error.with_message("\n".join([*self._all_notes(), error.message])) from None
            failed = reviews.failed_to_run(*self._headers(), self._base.policy, self._public(error))
            comparison, evidence = self._reviewed(failed), None
        if evidence is None and self._review.override:  # It has nothing but this record, so that cannot wait.
            self._store.comparisons.upload(comparison)
        return comparison, evidence

    def _compare(self, name: str | None, url: str | None) -> tuple[Comparison, Evidence | None]:
        head, store, session = self._head, self._store, self._session
        old, new = suites_of(self._base, store), suites_of(head, self._head_store)
        self._record(deferred=tuple(map(secrets.scrub, deferred_changes(self._base, head, old, new))))
        check_gate(head, new)
        added, policy = added_cases(old, new), self._policy()
        self._decisions = self._counted_decisions(old, new)
        self._required = required_cases(old, new, self._decisions.added or ())
        doubt = self._pin_base()
        promoted = environment.baseline_for_base(self._base, head, store)
        if not promoted:
            self._record(untested=environment.untested_edits(self._base, head, store))
        if not promoted and is_unchanged(self._base, head):
            return self._unchanged(added, doubt), None

        store.check_writable()
        has_new_judge = differs(self._base, head, "judge") and self._accepts_new_judge()
        if self._is_redeclared:
            self._notes.append("This changes target.watch or target.version, so no stored run stands for the change.")
        setup = Setup.of(self._base.model_copy(update={"judge": None}) if has_new_judge else self._base, store, old)
        setup = replace(setup, commit=Commit(sha=self._review.base))
        if has_new_judge:
            setup = replace(setup, grading=grading_with(setup.config, grading_of(head, store).judge_spec))
        # Under a fingerprint of the change's own making, nothing is reused or left for others to reuse.
        purpose: Purpose = "derived" if self._is_redeclared else "pull_request"
        live = None if promoted else self._callable_base(setup, url)
        baseline: RunRequest | Run | TrackerError
        if promoted:
            baseline, reason = promoted
            self._notes.append(f"The promoted baseline stands for the base, as {reason}.")
        elif live:
            baseline = RunRequest.new(replace(setup, target=live)).reusing(store)
        else:
            baseline = one_endpoint_error(setup.config, head)
        candidate = RunRequest.new(self._of_the_change(setup), name, purpose).reusing(store, self._made)
        chosen = Versions(candidate, baseline, policy, setup, load_anchor(store), self._decisions)
        if chosen.has_one_run and setup.target.is_observed and not self._is_redeclared:
            return self._unchanged(added, doubt), None  # All that its run read is the same in both.

        for versions in in_turn(chosen, store):
            evidence = gather(versions, store, session)
            self._run_added(added, None if evidence.baseline.stands_in else live, evidence)
            self._note_other_replies(evidence)
            comparison = self._reviewed(decide(evidence, policy))
            if stops_the_change(comparison):
                break
        return save_comparison(with_edits(comparison, head), evidence, store, *versions.notices), evidence

    def _pin_base(self) -> str | None:
        """Give the base what git does not show of it. Returns what stays in doubt."""
        doubt = None
        for pin in (pin_alias, environment.pin_variables):
            pinned = pin(self._base, self._store)
            self._base, doubt = pinned.base, doubt or pinned.doubt
            self._notes += [pinned.note] if pinned.note else []
        return doubt

    def _unchanged(self, added: list[GoldenSet], doubt: str | None) -> Comparison:
        self._run_added(added, None, None)
        return self._reviewed(reviews.unchanged(*self._headers(), self._base.policy, doubt))

    def _callable_base(self, setup: Setup, url: str | None) -> ModelSpec | None:
        """After the merge, the base's own deployment may serve the change too."""
        live = callable_base(setup, self._head, url)
        is_elsewhere = live and live.config.url != self._head.require_target().url
        return None if self._made and is_elsewhere else live

    def _target(self) -> ModelSpec:
        return as_target(ModelSpec.resolve(self._head.require_target(), self._head.root), self._head)

    def _of_the_change(self, setup: Setup) -> Setup:
        """The same test, of the change's version."""
        changed = setup.with_target(self._target())
        return replace(changed, commit=current_commit(self._head.root), is_trusted=not self._is_redeclared)

    def _reviewed(self, comparison: Comparison) -> Comparison:
        if reviews.with_review(comparison, self._review).exit_code:
            self._record(override=self._approvals.command("override"))
        self._record(notes=self._all_notes())
        return reviews.with_review(comparison, self._review)

    def _policy(self) -> Policy:
        """The base's, with the waivers that the pull request adds and that their approvers have approved."""
        policy = self._base.policy
        proposed = [waiver for waiver in self._head.gate.waivers if waiver not in self._base.gate.waivers]
        current = [waiver for waiver in proposed if waiver in self._head.policy.waivers]
        self._notes += [f"The waiver for {w.check} expired on {w.expires}." for w in proposed if w not in current]
        approved = self._approvals.of_waivers(current)
        self._record(waivers_approved=tuple(approved.values()))
        return policy.model_copy(update={"waivers": (*policy.waivers, *approved)})

    def _counted_decisions(self, old: list[GoldenSet], new: list[GoldenSet]) -> Decisions:
        """What the base's file holds was decided for earlier changes."""
        settled, proposed = read_decisions(self._base.root), read_decisions(self._head.root)
        added = [entry for entry in proposed if entry not in settled]
        if removed := [entry.name for entry in settled if entry not in proposed]:
            what = f"{counted(len(removed), 'decision')} on {listed([*dict.fromkeys(removed)], 5)}"
            self._record(deferred=(*self._review.deferred, secrets.scrub(f"{FILE}: removes {what}")))
        weighty = [entry for entry in added if entry.kind != "note"]
        if weighty and self._base.gate.reviews == "approved":
            self._record(decisions_approved=self._approvals.of_decisions(len(weighty)))
            if not self._review.decisions_approved:
                self._notes += [f"Waits for approval: {entry.sentence}" for entry in weighty[:20]]
                added = [entry for entry in added if entry.kind == "note"]
        # A must_pass case that is merged as it was would block every later change.
        before = {case.key for one in old for case in one.cases}
        must_pass = [case for one in new for case in one.cases if case.must_pass and case.key in before]
        decisions = Decisions.of(settled, added)
        return replace(decisions, added=without_cases(decisions.added or (), must_pass))

    def _note_other_replies(self, evidence: Evidence) -> None:
        """A version can answer otherwise here than where it was accepted, and accepting again there would not help."""
        used = {entry.case for entry in evidence.baseline.decisions}
        judged = (entry for entry in self._decisions.added or () if any(map(entry.is_of, evidence.candidate.cases)))
        if names := [*dict.fromkeys(entry.name for entry in judged if entry.case not in used)]:
            self._notes.append(
                f"Accepted with another reply than it now gets: {listed(names, 5)}. If this one is right too, accept "
                f'it again, or delete "reply" from its line in {FILE}.'
            )

    def _accepts_new_judge(self) -> bool:
        self._record(new_judge=self._approvals.command("accept-judge"))
        if not self._review.new_judge:
            self._notes.append(
                "The base's judge grades this change. To use the new one now, an approver approves with a line "
                "`/tracker accept-judge <reason>`."
            )
        return self._review.new_judge is not None

    def _run_added(self, added: list[GoldenSet], base: ModelSpec | None, evidence: Evidence | None) -> None:
        """They take no part in the checks, so they may use the pull request's own graders.

        An edited case is graded on the replies that its old form got.
        """
        if not added:
            return
        cases, store = [case for one in added for case in one.cases], self._head_store

        def run(setup: Setup, name: str, made: Run | None) -> Run:
            request = RunRequest.new(setup, name, "derived")
            reusing = store.read_or_default(lambda: request.reusing(store, made), request)
            return ensure_run(reusing, store, self._session)

        try:
            setup = Setup.of(self._head, store, added)
            candidate = replace(setup, is_trusted=not self._is_redeclared)
            after = run(candidate, "added-cases", evidence.candidate if evidence else None)
            before = None if evidence else after
            if base and evidence:
                with suppress(ModelUnavailable, UsageError):  # A retired base must not hide how the change does.
                    before = run(
                        replace(setup, target=base, commit=Commit(sha=self._review.base)),
                        "added-cases-base",
                        evidence.baseline.run,
                    )
            if (failing := reviews.never_passed(self._required, after)) and (more := self._base.gate.recheck):
                # One unlucky sample must not block.
                again = replace(candidate, config=candidate.config.model_copy(update={"repeats": after.repeats + more}))
                failing = reviews.never_passed(failing, run(again.with_suites(only(added, failing)), "required", None))
            self._record(added=reviews.tally_added(before, after, failing))
        except (BudgetSpent, Outage):
            raise
        except TrackerError as error:
            self._notes.append(f"The added cases could not be run. {self._public(error)}")
            blocking = tuple(case.id for case in self._required)
            self._record(added=AddedCases(total=len(cases), unscored=len(cases), has_baseline=False, blocking=blocking))

    def _headers(self) -> tuple[RunHeader, RunHeader]:
        """What stands for the two runs, where there are none."""

        def header(config: Config, name: str, commit: Commit | None) -> RunHeader:
            target = config.require_target()
            version = Version(kind=target.kind, model="unknown", fingerprint="unknown")
            with suppress(UsageError):  # This may be the very failure that is overridden.
                version = ModelSpec.resolve(target, config.root, read_environment=False).version
            return RunHeader(name=name[:7], project=self._base.project, version=version, commit=commit)

        base, head = self._review.base, self._review.head or "work tree"
        return header(self._base, base, Commit(sha=base)), header(self._head, head, current_commit(self._head.root))

    def _all_notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes + self._approvals.notes))

    def _public(self, error: TrackerError) -> str:
        return f"{secrets.scrub(self._checkout.named(error.message)).rstrip('.')}."

    def _record(self, **fields: object) -> None:
        self._review = self._review.model_copy(update=fields)


def _with_prompt(config: Config, store: Store) -> Config:
    return config.model_copy(update={"target": with_prompt(config.require_target(), store)})
