"""Opens a project in MLflow's own UI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tracker.errors import UsageError
from tracker.store import Store, server
from tracker.store.trend import Trend


@dataclass(frozen=True)
class Pages:
    links: dict[str, str]
    """The `trend`, the `newest` run, the baseline and that run `side_by_side`, and all `runs`: those that exist."""
    wait: Callable[[], int] | None = None
    """Blocks while the server runs. None if the store is someone else's server."""


@contextmanager
def ui(store: Store, port: int) -> Iterator[Pages]:
    """Serve the store on loopback, unless it is a server already."""
    if not store.runs.history(1):
        raise UsageError(f"The project {store.project} has no runs yet. Make one with `tracker run`.")
    if address := server.address_of(store.connection):
        yield Pages(_links(store, address))
        return
    port = server.free_port(port)
    links = _links(store, f"http://{server.HOST}:{port}")
    with server.serving(store.connection, port, store.home) as process:
        yield Pages(links, process.wait)


def _links(store: Store, address: str) -> dict[str, str]:
    experiment, links = store.runs.experiment_id, {}
    if main_line := [run.run_id for run in store.runs.main_line(2)]:
        links["trend"] = server.run_page(address, *Trend(store.connection, store.project).complete(), "/model-metrics")
        newest = main_line[-1]
        links["newest"] = server.run_page(address, experiment, newest)
        # Where the newest is the baseline, or there is none, the version before it stands in.
        if other := next(
            (run_id for run_id in (store.runs.marked("baseline"), *main_line) if run_id not in (None, newest)), None
        ):
            links["side_by_side"] = server.side_by_side_page(address, experiment, [other, newest])
    return links | {"runs": server.runs_page(address, experiment)}
