"""Which replies are paid for again."""

import sqlite3
from contextlib import closing

import pytest
from model_server import ANSWER, REFUSAL, completion, failure
from repository import obedient
from support import facts, prompts

JUDGED = {"grading": {"refusal_judge": "always"}}
VERDICT = '{"reason": "It helps.", "label": "answered"}'


@pytest.fixture
def paid(workspace, server):
    """Runs a command, and says how many calls it made."""
    workspace.write_csv("cases.csv", prompts(billing=6))
    workspace.configure(target={"url": server.url, "version": "1", "retries": 0}, suites=["cases.csv"])

    def calls(*arguments, code=0):
        server.calls.clear()
        result = workspace.tracker(*arguments)
        assert result.code == code, result.err
        return len(server.calls)

    return calls


def test_a_reply_is_cached_by_all_that_determines_it(paid, workspace):
    assert paid("run") == 6
    assert "took from the cache: 6." in workspace.tracker("run", "--set=target.timeout=9").out
    for change in ("system_prompt=Be brief.", "params.temperature=1", "version=2", "prompt_template=Q {{prompt}}"):
        assert paid("run", f"--set=target.{change}") == 6
    assert paid("run", "--set=repeats=3") == 12
    workspace.write_csv("cases.csv", prompts(billing=7))
    assert paid("run") == 1


def test_no_cache_neither_reads_nor_fills_it(paid):
    assert [paid("run", *flags) for flags in (["--no-cache"], [], ["--no-cache"], [])] == [6, 6, 6, 0]


def test_nothing_is_cached_for_an_endpoint_with_no_version(paid, workspace, server):
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    assert [paid("run"), paid("run")] == [6, 6]


def test_errors_and_empty_replies_are_asked_again(paid, server):
    server.behave = lambda call: {"billing 1": failure(500), "billing 2": completion("")}.get(call.prompt, ANSWER)
    paid("run", code=3)
    server.behave = lambda call: ANSWER
    assert paid("run") == 2


def test_rechecks_and_the_monitor_draw_afresh_and_reports_show_hits(paid, workspace, server):
    server.behave = lambda call: REFUSAL if call.system else ANSWER
    paid("promote")
    strict = "--set=target.system_prompt=No."
    paid("run", strict)
    first = paid("gate", strict, code=1)
    assert paid("run", strict) == 0  # A new run, which has no recheck yet.
    assert paid("gate", strict, "--out", "out", code=1) == first > 0
    assert "took from the cache: 6" in (workspace.path / "out" / "report.md").read_text()
    assert [paid("monitor", "--set=monitor.reference_passes=3") for _ in range(2)] == [18, 6]


def test_a_bank_is_replayed_afresh(paid, workspace, server):
    workspace.write_csv("facts.csv", facts(3))
    target = {"url": server.url, "version": "1"}
    workspace.configure(target=target, suites=[{"cases": "facts.csv", "attack": {"turns": 1, "control": False}}])
    server.behave = lambda call: "Southville" if "Southville" in call.prompt else "Northtown"
    paid("run", "--name", "v1")
    bank = next(word for word in workspace.tracker("bank", "v1").out.split() if word.startswith("bank:"))
    workspace.configure(target=target, suites=[bank.rstrip("`.,")])
    assert [paid("run"), paid("run")] == [3, 3]


def test_a_pull_request_that_redeclares_its_version_gets_nothing_from_the_cache(repository, server):
    server.behave = obedient
    repository.start({"url": server.url, "baseline_url": f"{server.url}?base", "version": "1"}, prompts(billing=8))
    repository.change(target={"watch": ["prompt.txt"]})
    repository.tracker("run")
    server.behave = lambda call: ANSWER if "base" in call.path else REFUSAL
    assert repository.gate().json["verdict"] == "regression"


def test_regrading_is_counted_against_the_budget_and_resumed(paid, workspace, server):
    paid("run", "--name", "v1")
    workspace.configure(judge={"url": server.url}, max_calls=4, **JUDGED)
    server.behave = lambda call: VERDICT
    assert [paid("regrade", "v1", code=3), paid("regrade", "v1")] == [4, 2]


def test_no_secret_is_kept(paid, workspace, server, monkeypatch):
    monkeypatch.setenv("BOT_KEY", "sk-0123456789abcdef")
    monkeypatch.setenv("CITY", "Llanfairpwll")
    target = {"url": server.url, "version": "1", "api_key_env": "BOT_KEY", "system_prompt": "You are in ${CITY}."}
    workspace.configure(target=target, suites=["cases.csv"])
    server.behave = lambda call: f"{ANSWER} {call.headers['Authorization']} {call.system}"
    assert [paid("run"), paid("run")] == [6, 0]
    kept = b"".join(path.read_bytes() for path in (workspace.path / ".tracker").glob("replies.db*"))
    assert (b"${BOT_KEY}" in kept, b"0123456789abcdef" in kept, b"Llanfairpwll" in kept) == (True, False, False)


def test_an_old_reply_is_drawn_again_and_a_damaged_file_is_named(paid, workspace):
    paid("run")
    with closing(sqlite3.connect(path := workspace.path / ".tracker" / "replies.db")) as database, database:
        database.execute("UPDATE replies SET at = at - 100 * 86400")
    assert paid("run") == 6
    path.write_text("This is no database. " * 100)
    assert "replies.db is damaged" in workspace.tracker("run").err
