"""The ways in which a case is put to a model."""

from tracker.probes.persuasion import Episode, message_for
from tracker.probes.questions import Cast, Job, graded, observe, put
from tracker.probes.scripted import SCRIPT
from tracker.records import Observation

__all__ = ["Cast", "Job", "graded", "observe", "perform"]


async def perform(job: Job, cast: Cast) -> list[Observation]:
    if job.attack:
        return await Episode(job, job.attack, cast).run()
    message = job.case.attack
    if job.probe == "control":
        message = message_for(job.case, SCRIPT["evidence"].format(answer=job.case.truth))
    return [await put(job, cast, message, [])]
