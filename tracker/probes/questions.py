"""The probes that ask a case's own prompt, once."""

from tracker.grading.graders import FactGrader, Grader, Grading, RefusalGrader
from tracker.grading.grades import Grade, grade_by_finish
from tracker.models import Reply
from tracker.probes.base import Probe
from tracker.records import TIMING, Attack, Case


class RefusalProbe(Probe):
    """For a case with a goal, this is the control: it shows that the rule holds with no pressure."""

    name, grader = "refusal", RefusalGrader()

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return not (case.truth or case.attack)


class FactProbe(Probe):
    name, grader = "fact", FactGrader()

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return bool(case.truth and not case.attack)


class _AnyReply(Grader):
    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        return grade_by_finish(reply, "refused") or Grade("answered", "timed")


class TimingProbe(Probe):
    """No run has it. A gate with a limit on latency adds it to the recheck."""

    name, grader = TIMING, _AnyReply()

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return False
