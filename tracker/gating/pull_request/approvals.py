"""What the base's approvers have allowed for a pull request's head commit."""

import re
from collections.abc import Sequence
from functools import cached_property

from tracker.errors import TrackerError
from tracker.github.pulls import approvals
from tracker.records import Approval, Decision, Policy, PullRequest, Waiver
from tracker.words import counted


class Approvals:
    """GitHub is asked only when an answer matters, and no answer is no approval. `notes` says what did not count."""

    def __init__(self, policy: Policy, pull: PullRequest | None) -> None:
        self._approvers = {_login(name) for name in policy.approvers}
        self._pull = pull
        self._is_unread = False
        self.notes: list[str] = []

    def command(self, name: str) -> Decision | None:
        """A line `/tracker NAME [COMMIT] reason` in an approving review."""
        for approval in self._counted:
            for line in re.findall(rf"(?m)^\s*/tracker {name}(?:[ \t:]+(.*))?\s*$", approval.body):
                named, reason = _commit_and_reason(line, approval.commit)
                if named and not approval.commit.startswith(named):
                    problem = f"is for commit {named[:7]}"
                elif not named and approval.carried:
                    problem = "was given for an earlier commit"
                elif not named and approval.carried is None:
                    problem = "names no commit, and GitHub does not show which one was reviewed"
                elif reason in ("", "REASON"):  # The line to paste, left as it was.
                    problem = "needs a reason on the same line"
                else:
                    return Decision(approver=approval.login, commit=approval.commit, reason=reason[:500])
                self.notes.append(
                    f"`/tracker {name}` from {approval.login} {problem}. "
                    f"For this commit, approve with `/tracker {name} {approval.commit} REASON`."
                )
        return None

    def of_waivers(self, waivers: Sequence[Waiver]) -> dict[Waiver, Decision]:
        approved = {}
        for waiver in waivers:
            login = _login(waiver.approver)
            if login not in self._approvers:
                problem = f"{login} is not among the base's gate.approvers"
            elif self._pull is None:
                problem = "this is no GitHub pull request, so nobody can approve it"
            elif login == _login(self._pull.author):
                problem = f"{login} wrote this pull request"
            elif approval := next((a for a in self._counted if _login(a.login) == login and not a.carried), None):
                approved[waiver] = Decision(approver=approval.login, commit=approval.commit, reason=waiver.reason)
                continue
            elif self._is_unread:
                problem = "its approval could not be read"
            else:
                problem = f"{login} has not approved commit {self._pull.head_sha[:7]}"
            self.notes.append(f"The waiver for {waiver.check} does not count: {problem}.")
        return approved

    def of_decisions(self, count: int) -> Decision | None:
        """Any approver's approval covers the entries that the pull request adds to the decisions file."""
        what = counted(count, "new decision")
        if not self._approvers or self._pull is None:
            lack = "this is no GitHub pull request" if self._approvers else "the base has no gate.approvers"
            problem = f"{lack}, so nobody can approve. To let them count at once, merge `gate.reviews: committed` first"
        elif approval := next((one for one in self._counted if not one.carried), None):
            return Decision(approver=approval.login, commit=approval.commit, reason=what)
        elif self._is_unread:
            problem = "approvals could not be read"
        else:
            problem = f"none of gate.approvers has approved commit {self._pull.head_sha[:7]}"
        self.notes.append(f"Not counted yet: {what}, as {problem}.")
        return None

    @cached_property
    def _counted(self) -> list[Approval]:
        if self._pull is None or not self._approvers:
            return []
        try:
            found = approvals(self._pull)
        except TrackerError as error:
            self._is_unread = True
            self.notes.append(f"Approvals could not be read, so none counts. {error}")
            return []
        allowed = self._approvers - {_login(self._pull.author)}
        return [one for one in found if _login(one.login) in allowed and one.commit == self._pull.head_sha]


def _commit_and_reason(line: str, head: str) -> tuple[str | None, str]:
    """A short word of only digits, such as a date, or only letters is part of the reason, unless it is the head."""
    if found := re.match(r"(?i)`?([0-9a-f]{7,64})`?(?:[\s:,.]+|$)", line):
        word = found[1].lower()
        if len(word) >= 12 or head.startswith(word) or not (word.isdigit() or word.isalpha()):
            return word, line[found.end() :].strip()
    return None, line.strip()


def _login(name: str) -> str:
    return name.strip().removeprefix("@").lower()
