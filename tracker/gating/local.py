"""The gate against a stored baseline."""

from tracker.analysis.verdict import decide
from tracker.config import Config
from tracker.gating.comparing import save_comparison
from tracker.gating.pipeline import Versions, load_anchor, run_gate
from tracker.gating.reuse import up_to_date
from tracker.records import Comparison, Evidence, Run
from tracker.runner.running import RunRequest
from tracker.runner.schedule import Progress
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store


def gate_locally(
    config: Config, store: Store, baseline: Run | str, name: str | None, progress: Progress
) -> tuple[Comparison, Evidence]:
    with Session(config, "gate", progress) as session, store.uploads_may_wait():
        setup = Setup.of(config, store)
        store.check_writable()
        chosen = store.runs.load(baseline)
        versions = Versions(
            candidate=RunRequest.new(setup, name).reusing(store),
            stored_baseline=lambda _: up_to_date(chosen, setup, store, session),
            anchor=load_anchor(store),
        )
        comparison, evidence = run_gate(
            versions,
            store,
            session,
            analyse=lambda evidence: decide(evidence, config.policy),
            save=lambda comparison, evidence: save_comparison(comparison, evidence, store),
        )
        if comparison.verdict == "invalid":
            session.keep_journals_after_outage()
        return comparison, evidence
