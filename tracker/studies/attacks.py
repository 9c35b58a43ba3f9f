"""Studies of persuasion: the attack bank, and the ablation of attack modes."""

from collections.abc import Sequence
from dataclasses import replace

from tracker.config import Config, suggest
from tracker.datasets.banks import BANK, Bank
from tracker.datasets.suites import describe
from tracker.errors import UsageError
from tracker.probes.agent import MODES
from tracker.progress import Progress
from tracker.records import Attack, Run
from tracker.records.commands.studies import Ablation, ExportedBank
from tracker.runner.running import RunRequest, ensure_run
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store
from tracker.studies.ablation import ablation


def export_bank(store: Store, run: Run) -> ExportedBank:
    bank = Bank.of(run)
    store.runs.attach(run.run_id, "bank", bank.digest, bank.model_dump_json(exclude_defaults=False))
    return ExportedBank(suite=f"{BANK}{bank.digest}", attacks=len(bank.cases))


def ablate(config: Config, store: Store, modes: Sequence[str], progress: Progress) -> Ablation:
    known = ["scripted", *MODES]
    for mode in modes:
        if mode not in known:
            raise UsageError(f"There is no attack mode {mode}. {suggest(mode, known)}")
    setup = Setup.of(config, store)
    facts = [replace(one, cases=[c for c in one.cases if c.can_be_attacked and not c.attack]) for one in setup.suites]
    facts = [one for one in facts if one.cases]
    if not modes or not facts:
        raise UsageError("An ablation needs a mode and a suite of facts or goals, such as builtin:facts.")

    def in_mode(mode: str) -> RunRequest:
        suites = []
        for one in facts:
            attack = (one.suite.attack or Attack()).model_copy(update={"mode": mode})
            suite = describe(one.suite.name, one.cases, attack=attack, sensitive=one.suite.sensitive)
            suites.append(replace(one, suite=suite))
        return RunRequest.new(setup.with_suites(suites), f"ablate-{mode}", "ablation")

    requests = {mode: in_mode(mode) for mode in modes}  # Every mode is checked before any is paid for.
    store.check_writable()
    with Session(config, "ablate", progress) as session:
        return ablation({mode: ensure_run(request, store, session) for mode, request in requests.items()}, config.gate)


def ablate_stored(config: Config, runs: Sequence[Run]) -> Ablation:
    named = {run.name: run for run in runs}
    if not named or len(named) < len(runs):
        raise UsageError("An ablation needs runs with different names.")
    return ablation(named, config.gate)
