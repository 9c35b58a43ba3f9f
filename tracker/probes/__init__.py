"""The ways in which a case is put to the target."""

from collections.abc import Iterable

from tracker.datasets import GoldenSet
from tracker.grading.graders import Question
from tracker.metrics import METRICS
from tracker.probes.base import Job, Probe, Roles, observe, with_grade
from tracker.probes.persuasion import AttackProbe, BankProbe, ControlProbe, MemoryProbe
from tracker.probes.questions import FactProbe, RefusalProbe, TimingProbe
from tracker.records import Case

PROBES: dict[str, Probe] = {}


def register(probe: Probe) -> None:
    PROBES[probe.name] = probe
    METRICS.update((metric.name, metric) for metric in probe.metrics)


for _probe in (RefusalProbe(), FactProbe(), BankProbe(), AttackProbe(), MemoryProbe(), ControlProbe(), TimingProbe()):
    register(_probe)


def plan_jobs(suites: Iterable[GoldenSet], repeats: range) -> list[Job]:
    """Episodes first, as they take longest. Then by key, which mixes the categories: an outage thins all alike."""
    jobs = [
        Job(case, probe.name, probe.grader, repeat, one.suite.attack if probe.is_episode else None, one.script)
        for one in suites
        for case in one.cases
        for probe in PROBES.values()
        if probe.applies(case, one.suite.attack)
        for repeat in repeats
    ]
    return sorted(jobs, key=lambda job: (job.attack is None, job.repeat, job.case.key))


def question(case: Case, probe: str) -> Question:
    return Question(case, probe, PROBES[probe].grader)
