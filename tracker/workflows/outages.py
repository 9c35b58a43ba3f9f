"""Carries a gate through an outage of the MLflow server."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from tracker.records import Comparison, Purpose, Run
from tracker.reporting.phrases import PENDING
from tracker.workflows.project import Project
from tracker.workflows.reuse import stored_run
from tracker.workflows.running import Setup

if TYPE_CHECKING:
    from tracker.store import Store
    from tracker.store.standby import Standby


class Cover(ExitStack):
    """Until it ends, what a covered project cannot upload is held. Then that goes in the project's outbox."""

    def __init__(self) -> None:
        super().__init__()
        self._standbys: list[Standby] = []

    def extend_to(self, project: Project) -> None:
        """Raises if the store is down already, before any reply is paid for."""
        from tracker.store.standby import Standby

        standby = Standby(project.store)
        self.callback(_release, project, project.store, standby)
        self._standbys.append(standby)
        project.store = standby

    def noted(self, comparison: Comparison) -> Comparison:
        if not any(standby.parcel for standby in self._standbys):
            return comparison
        return comparison.model_copy(update={"warnings": (PENDING, *comparison.warnings)})


def read_ahead(setup: Setup, name: str | None, purpose: Purpose, baseline: Run | None) -> None:
    """Read what the verdict needs from a covered store before the first call: the anchor, and what is done already."""
    store = setup.project.store
    anchor = store.load("anchor") if store.marked("anchor") else None
    if candidate := stored_run(setup, name, purpose):
        for reference in filter(None, (baseline, anchor)):
            store.comparisons.recheck(reference.run_id, candidate.run_id)


def _release(project: Project, store: "Store", standby: "Standby") -> None:
    from tracker.store.outbox import Outbox

    project.store = store
    if standby.parcel:
        Outbox(store, project.home).add(standby.parcel)
