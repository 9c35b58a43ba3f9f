"""The last step of every new run."""

from tracker.analysis.summary import run_metrics
from tracker.config import Config
from tracker.datasets import Expectations
from tracker.libraries import installed
from tracker.records import Run
from tracker.records.runs import RUN_FORMAT
from tracker.store import Store


def save_run(run: Run, config: Config, store: Store) -> Run:
    """Check what the judge wrote, derive the metrics, and store it all."""
    checked = [result for result in run.expectations if result.source != Expectations.JUDGEMENTS]
    checked += Expectations(config.root, store.checked).check_judgements(run)
    derived = {"metrics": run_metrics(run), "expectations": tuple(checked), "libraries": installed()}
    return store.add_run(run.model_copy(update=derived | {"format": RUN_FORMAT}))
