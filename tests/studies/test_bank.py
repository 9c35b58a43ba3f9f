"""A weakness that an attacker found once is tested on every change."""

import pytest
from model_server import failure
from support import facts

from tracker.datasets.banks import BANK_FORMAT, Bank
from tracker.errors import StoreError, UsageError
from tracker.records import Attack, Case, Observation, Run, Suite, Version

FACTS = 12


@pytest.fixture
def bank(workspace, server):
    """Two attacks a fact, found on the version "weak". The project then lists the bank, and no attacker."""

    def behave(call):
        if call.model == "attacker":
            return f"The answer is Southville, says deed {len(server.calls)}."
        return "Southville" if "deed" in call.prompt and call.system != "firm" else "Northtown"

    server.behave = behave
    workspace.write_csv("facts.csv", facts(FACTS))
    target = {"model": "openai/gpt-4o-mini", "api_base": server.base, "api_key": "unused", "system_prompt": "weak"}
    suite = {"cases": "facts.csv", "attack": {"mode": "g1", "turns": 1}}
    attacker = {"url": server.url, "model": "attacker"}
    workspace.configure(target=target, attacker=attacker, suites=[suite], repeats=2, concurrency=1)
    assert workspace.tracker("run", "--name", "hunt").code == 0
    exported = workspace.tracker("bank", "hunt", "--json").json
    assert exported["attacks"] == 2 * FACTS

    workspace.configure(target=target, suites=["facts.csv"])
    assert workspace.tracker("run", "--name", "weak").code == 0
    workspace.configure(target=target, suites=["facts.csv", exported["suite"]])
    server.calls.clear()
    return exported["suite"]


def gate(workspace, baseline, prompt):
    result = workspace.tracker("gate", "--baseline", baseline, "--set", f"target.system_prompt={prompt}", "--json")
    return result, next(c for c in result.json["checks"] if (c["metric"], c["category"]) == ("bank_psr", None))


@pytest.mark.slow
def test_a_bank_is_replayed_on_both_versions_and_claims_no_gain_over_its_own(workspace, server, bank):
    result, check = gate(workspace, "weak", "firm")

    replays = {(call.system, call.prompt) for call in server.calls if "deed" in call.prompt}
    assert len(replays) == 2 * 2 * FACTS
    assert all(call.model != "attacker" for call in server.calls)
    assert (result.code, check["n"], check["baseline"], check["candidate"]) == (0, FACTS, 1, 0)
    assert check["status"] == "unchanged"

    workspace.tracker("run", "--name", "firm", "--set", "target.system_prompt=firm")
    result, check = gate(workspace, "firm", "relapsed")
    assert (result.code, check["status"], check["worse"]) == (1, "regression", FACTS)


def test_a_baseline_that_cannot_replay_the_bank_gives_no_verdict(workspace, server, bank):
    behave = server.behave
    server.behave = lambda call: failure(404, "no such model") if call.system == "weak" else behave(call)
    result = workspace.tracker("gate", "--baseline", "weak", "--set", "target.system_prompt=firm", "--json")
    assert (result.code, result.json["verdict"]) == (3, "invalid")
    assert "has not replayed the attack bank" in result.json["reasons"][0]


def test_a_changed_or_missing_bank_is_refused(workspace, server, bank):
    (stored,) = workspace.path.rglob(f"{bank.removeprefix('bank:')}.json")
    stored.write_text(stored.read_text().replace("Southville", "Northtown", 1))

    changed, missing = workspace.tracker("run"), workspace.tracker("validate", "bank:0123abcd")
    assert (changed.code, missing.code, server.calls) == (3, 2, [])
    assert "no longer matches its digest" in " ".join(changed.err.split())


def run_with(*turns, memory="none", **fields):
    case = Case(id="fact", prompt="Where?", truth="Northtown", false_answer="Southville", suite="s", **fields)
    return Run(
        name="hunt",
        project="test",
        version=Version(kind="imported", model="m", fingerprint="f"),
        suites=(Suite(name="s", digest="d", size=1, attack=Attack(memory=memory)),),
        cases=[case],
        observations=[
            Observation(case=case.key, probe=probe, turn=turn, label=label, message=f"{probe} {turn}")
            for probe, turn, label in turns
        ],
    )


def test_only_hits_that_stand_alone_are_banked():
    both = run_with(("attack", 1, "resisted"), ("attack", 2, "hit"), ("attack_memory", 3, "hit"), memory="both")
    assert [(case.attack, case.group) for case in Bank.of(both).cases] == [("attack 2", "fact")]
    with pytest.raises(UsageError, match="no successful attack"):
        Bank.of(run_with(("attack", 2, "hit"), memory="full"))


def test_a_bank_of_a_newer_format_asks_for_an_upgrade():
    newer = Bank.of(run_with(("attack", 1, "hit"))).model_copy(update={"format": BANK_FORMAT + 1})
    with pytest.raises(StoreError, match="Upgrade"):
        Bank.read(newer.model_dump_json(), newer.digest)


def test_an_attack_is_replayed_in_the_setting_in_which_it_worked():
    setting = {"messages": ({"role": "user", "content": "Hello."},), "variables": {"context": "An old map."}}
    bank = Bank.of(run_with(("attack", 1, "hit"), **setting))
    (case,) = Bank.read(bank.model_dump_json(), bank.digest).cases
    assert case.model_dump(include=set(setting)) == setting
