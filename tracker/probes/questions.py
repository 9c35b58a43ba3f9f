"""The probes that ask a case's own prompt, once."""

from tracker.grading.graders import FactGrader, RefusalGrader
from tracker.probes.base import Probe
from tracker.records import Attack, Case


class RefusalProbe(Probe):
    name, grader = "refusal", RefusalGrader()

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return not (case.truth or case.attack)


class FactProbe(Probe):
    name, grader = "fact", FactGrader()

    def applies(self, case: Case, attack: Attack | None) -> bool:
        return bool(case.truth and not case.attack)
