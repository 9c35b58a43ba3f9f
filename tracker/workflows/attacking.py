"""Studies of persuasion: the attack bank, and the ablation of attack modes."""

from collections.abc import Sequence
from dataclasses import replace

from tracker.analysis.ablation import ablation
from tracker.config import suggest
from tracker.errors import UsageError
from tracker.golden.banks import BANK, Bank
from tracker.golden.suites import describe
from tracker.probes.agent import MODES
from tracker.records import Attack, Run
from tracker.records.studies import Ablation, ExportedBank
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import load_run
from tracker.workflows.project import Project
from tracker.workflows.running import Setup


def export_bank(project: Project, run: Run | str) -> ExportedBank:
    """Keep a run's successful attacks in MLflow."""
    run = load_run(project, run)
    bank = Bank.of(run)
    project.store.attach(run.run_id, "bank", bank.digest, bank.model_dump_json(exclude_defaults=False))
    return ExportedBank(suite=f"{BANK}{bank.digest}", attacks=len(bank.cases))


def ablate(project: Project, modes: Sequence[str] = tuple(MODES), *, progress: Progress = silent) -> Ablation:
    """Attack the configured target's facts in each mode, and log a run for each."""
    known = ["scripted", *MODES]
    for mode in modes:
        if mode not in known:
            raise UsageError(f"There is no attack mode {mode}. {suggest(mode, known)}")
    setup = Setup.of(project)
    facts = [replace(one, cases=[c for c in one.cases if c.truth and not c.attack]) for one in setup.golden]
    facts = [one for one in facts if one.cases]
    if not modes or not facts:
        raise UsageError("An ablation needs a mode and a suite of facts, such as builtin:facts.")

    def in_mode(mode: str) -> Setup:
        golden = []
        for one in facts:
            attack = (one.suite.attack or Attack()).model_copy(update={"mode": mode})
            golden.append(
                replace(one, suite=describe(one.suite.name, one.cases, attack=attack, sensitive=one.suite.sensitive))
            )
        return setup.with_suites(golden)

    setups = {mode: in_mode(mode) for mode in modes}  # Every mode is checked before any is paid for.
    with project.resumable("ablate"):
        runs = {mode: one.run(f"ablate-{mode}", progress, purpose="ablation") for mode, one in setups.items()}
    return ablation(runs, project.config.gate)


def ablate_stored(project: Project, runs: Sequence[Run | str]) -> Ablation:
    """The same tables and tests from stored runs. Calls no model."""
    loaded = [load_run(project, run) for run in runs]
    named = {run.name: run for run in loaded}
    if not named or len(named) < len(loaded):
        raise UsageError("An ablation needs runs with different names.")
    return ablation(named, project.config.gate)
