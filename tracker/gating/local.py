"""The gate against a stored baseline."""

from tracker.analysis.verdict.decide import decide
from tracker.config import Config
from tracker.gating.comparing import save_comparison
from tracker.gating.decisions import Decisions, read_decisions
from tracker.gating.edited_files import with_edits
from tracker.gating.gather import Versions, gather, load_anchor
from tracker.gating.standing import in_turn, stops_the_change
from tracker.progress import Progress
from tracker.records import Comparison, Evidence, Run
from tracker.runner.running import RunRequest
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store


def gate_locally(
    config: Config, store: Store, baseline: Run | str, name: str | None, progress: Progress, made: Run | None = None
) -> tuple[Comparison, Evidence]:
    """`made` is a run of the configured version that the command has just used."""
    store = store.surviving_outage()
    with Session(config, "gate", progress) as session:
        setup = Setup.of(config, store)
        store.check_writable()
        chosen = Versions(
            baseline=store.runs.load(baseline),
            candidate=RunRequest.new(setup, name).reusing(store, made),
            policy=config.policy,
            anchor=load_anchor(store),
            decisions=Decisions.of(read_decisions(config.root)),
        )
        for versions in in_turn(chosen, store):
            evidence = gather(versions, store, session)
            comparison = decide(evidence, config.policy)
            if stops_the_change(comparison):
                break
        comparison = save_comparison(with_edits(comparison, config), evidence, store, *versions.notices)
        if comparison.verdict == "invalid":
            session.keep_journals_after_outage()
        return comparison, evidence
