"""The gate against a stored baseline."""

from tracker.analysis.verdict.decide import decide
from tracker.config import Config
from tracker.gating.decisions import Decisions, read_decisions
from tracker.gating.pipeline import Versions, load_anchor
from tracker.gating.reuse import up_to_date
from tracker.gating.standing import gate_unless_blocked
from tracker.records import Comparison, Evidence, Run
from tracker.runner.running import RunRequest
from tracker.runner.schedule import Progress
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store


def gate_locally(
    config: Config, store: Store, baseline: Run | str, name: str | None, progress: Progress, made: Run | None = None
) -> tuple[Comparison, Evidence]:
    """`made` is a run of the configured version that the command has just used."""
    with Session(config, "gate", progress) as session, store.uploads_may_wait():
        setup = Setup.of(config, store)
        store.check_writable()
        chosen = store.runs.load(baseline)
        versions = Versions(
            candidate=RunRequest.new(setup, name).reusing(store, made),
            stored_baseline=lambda _: up_to_date(chosen, setup, store, session),
            promoted=chosen,
            anchor=load_anchor(store),
            decisions=Decisions(read_decisions(config.root)),
        )
        comparison, evidence = gate_unless_blocked(
            versions, chosen.version, store, session, analyse=lambda evidence: decide(evidence, config.policy)
        )
        if comparison.verdict == "invalid":
            session.keep_journals_after_outage()
        return comparison, evidence
