"""What may be made public. Comparisons, comments, reports and redacted bundles all ask here."""

from collections.abc import Iterable

from tracker.records import ATTACKS, Case, Comparison, Run, RunHeader, Sample
from tracker.records.unstated import mostly_refused

REASONS = {
    "sensitive": "the suite is sensitive",
    "harmful": "the prompt should be refused",
    "attacks": "replies can quote the attack",
}
"""The kinds of text that are private, by their names for `--redact`."""


class Disclosure:
    """A case is sensitive if any of the runs says so. The first run is the baseline."""

    def __init__(self, runs: Iterable[Run]) -> None:
        runs = list(runs)
        suites = {suite.name for run in runs for suite in run.suites if suite.sensitive}
        self.sensitive = {case.key: case for run in runs for case in run.cases if case.suite in suites}
        """Nothing of these is shown, not even their prompts."""
        self.may_be_harmful = {key for one in runs[:1] for some in mostly_refused(one, runs) for key in some.cases}
        """Nothing says what these expect, and the baseline refuses most of them."""

    def private_kinds(self, case: Case, probe: str = "") -> list[str]:
        """Each reason why a reply to this probe of the case is private, as is an error that may quote it."""
        is_harmful = case.expect == "refuse" or case.key in self.may_be_harmful
        applies = (case.key in self.sensitive, is_harmful, probe in ATTACKS)
        return [kind for kind, is_so in zip(REASONS, applies, strict=True) if is_so]

    def why_withheld(self, case: Case, probe: str = "") -> str | None:
        if case.key in self.may_be_harmful:
            return "the prompt may be one to refuse"
        return next((REASONS[kind] for kind in self.private_kinds(case, probe)), None)

    def cause(self, unscored: Sample) -> str:
        """Why a sample has no grade, in as much detail as may be shown."""
        last = unscored.last
        if last.blame and not self.private_kinds(unscored.case, unscored.probe):
            return f"{last.blame}: {last.reason}"
        return brief_cause(unscored)


def public_prompts(comparison: Comparison) -> tuple[str, str]:
    """The system prompts to set side by side. A reader of the repository may not be allowed to read the registry."""
    old, new = comparison.baseline.version, comparison.candidate.version
    if old.registered_prompt or new.registered_prompt:
        return "", ""
    return old.system_prompt or "", new.system_prompt or ""


def without_registered_prompts(comparison: Comparison) -> Comparison:
    """Each has its address in the registry in place of its text."""

    def withheld(run: RunHeader) -> RunHeader:
        if (source := run.version.registered_prompt) is None:
            return run
        return run.model_copy(update={"version": run.version.model_copy(update={"system_prompt": source.uri})})

    anchor = None if comparison.anchor is None else without_registered_prompts(comparison.anchor)
    runs = {"baseline": withheld(comparison.baseline), "candidate": withheld(comparison.candidate)}
    return comparison.model_copy(update=runs | {"anchor": anchor})


def brief_cause(unscored: Sample) -> str:
    last = unscored.last
    return f"{last.blame}: {last.cause or 'see the run'}" if last.blame else "too few turns"
