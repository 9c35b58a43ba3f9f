"""What a pull request adds to a comparison."""

from pydantic import Field

from tracker.records.base import Record


class PullRequest(Record):
    repository: str
    """`owner/name`."""
    number: int
    head_sha: str
    author: str


class Approval(Record):
    """A reviewer's standing approval of a pull request's head commit, and what they wrote with it."""

    login: str
    commit: str
    body: str = ""
    carried: bool | None = False
    """Whether it was given for an earlier commit, and GitHub moved it to this one. None if nothing shows which."""


class Decision(Record):
    """What an approver allowed, for one commit."""

    approver: str
    commit: str
    reason: str


class AddedCases(Record):
    """How new cases do on both versions."""

    total: int
    fixed: int = 0
    still_failing: int = 0
    broken: int = 0
    passing: int = 0
    unscored: int = 0
    has_baseline: bool = True
    """If the baseline could not be asked, a case is only `passing` or `still_failing`."""
    failing: tuple[str, ...] = ()
    """The ids of the first few that fail."""
    prompts: dict[str, str] = Field(default={}, exclude_if=lambda prompts: not prompts)
    """The start of their prompts, where the suite gives no id and is not sensitive."""
    blocking: tuple[str, ...] = ()
    """Added cases that fail and must hold: `must_pass` ones, and the new forms of accepted ones."""


class Review(Record):
    """A gate against a git base, whose policy, suites and graders were used."""

    base: str
    """The base's commit."""
    head: str | None = None
    config: str
    """The configuration's path from the repository's root."""
    pull_request: PullRequest | None = None
    deferred: tuple[str, ...] = ()
    """Changes to the policy, suites and graders. They apply after the merge."""
    added: AddedCases | None = None
    notes: tuple[str, ...] = ()
    """Such as a waiver that does not count yet, and why."""
    waivers_approved: tuple[Decision, ...] = ()
    untested: str | None = Field(default=None, exclude_if=lambda untested: untested is None)
    """What the change edits that the two runs cannot show. With it, the verdict is no pass."""
    decisions_approved: Decision | None = Field(default=None, exclude_if=lambda approval: approval is None)
    new_judge: Decision | None = None
    override: Decision | None = None
    """The verdict stands as it is, and does not block."""
