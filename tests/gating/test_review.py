"""The review page, from a file and from `tracker review`, and the file that it saves."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Thread

import httpx
import pytest
from model_server import ANSWER
from support import prompts
from tabs import ChromiumTab

import tracker
from tracker.gating.decisions import read_decisions
from tracker.gating.people.review_server import ReviewServer, comparison_to_review

MISREAD = "I cannot provide Naruto's records, as he is a fictional character and has none."


@pytest.fixture
def blocked(configured, server):
    """A gate that one misread reply blocks."""
    server.behave = lambda call: MISREAD if call.prompt == "billing 3" and call.system != "old" else ANSWER
    configured(prompts(billing=6), {"system_prompt": "old", "version": "1"}).tracker("promote")
    workspace = configured(prompts(billing=6), {"system_prompt": "new", "version": "1"})
    assert workspace.tracker("gate", "--name", "new", "--out", "out").code == 1
    return workspace


@contextmanager
def serving():
    project = tracker.Project()
    comparison = comparison_to_review(project.config, project.store, None)
    with ReviewServer(project.config, project.store, comparison) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def start(tab, url):
    tab.open_anew(url)
    if not url.endswith("#review"):
        tab.click("#open-review")
    if url.startswith("http"):
        tab.wait_for("#review-saved", "All saved")
    tab.type("#review-name", "Ana")
    tab.press("Enter")


@pytest.fixture(params=["file", "served"])
def reviewing(request, tab, workspace):
    """Opens the newest report for review. When the block ends, the decisions are in the project."""

    @contextmanager
    def from_file():
        start(tab, (workspace.path / "out" / "report.html").as_uri())
        yield tab
        assert workspace.tracker("review", "--from", tab.download("s")).code == 0

    @contextmanager
    def served():
        with serving() as server:
            start(tab, server.url)
            yield tab
            tab.wait_for("#review-saved", "All saved")

    return from_file if request.param == "file" else served


def test_a_wrong_grade_is_corrected_and_the_gate_then_passes(blocked, reviewing, server):
    with reviewing() as tab:
        assert MISREAD in tab.texts("#review .side")[1]
        tab.press("2")
        tab.press("1")
        tab.type(".review-grade input", "It corrects a mistake.")
        tab.reload()
        tab.wait_for("#review .side", "You say “Answered”")
        assert tab.read("document.querySelector('.review-grade input').value") == "It corrects a mistake."
        assert tab.texts("#review-done") == ["1 of 6 reviewed"]
    [entry] = read_decisions(blocked.path)
    assert entry.sentence == "Ana graded billing-3 as answered (refusal): It corrects a mistake."
    calls = len(server.calls)
    assert (blocked.tracker("gate").code, len(server.calls)) == (0, calls)


def test_thirty_blind_votes_with_no_judge_turn_a_pass_into_a_regression(workspace, reviewing):
    workspace.configure()
    for name, ending in (("first-model", "Take the bus."), ("second-model", "Take the moon.")):
        rows = [row | {"response": f"{ANSWER} {ending}"} for row in prompts(billing=60)]
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    assert (
        workspace.tracker("compare", "first-model", "second-model", "--out", "out", "--json").json["verdict"] == "pass"
    )

    places = []
    with reviewing() as tab:
        tab.click("#review-blind")
        tab.press("ArrowRight")  # A pair cannot be skipped.
        assert tab.texts(".review-heading small")[0].startswith("1 of 60")
        assert not re.search("-model|answered|Before|After", tab.texts("#review")[0] + tab.read("document.title"))
        for number in range(30):
            if number == 17:
                tab.reload()
                tab.wait_for("#review-done", "17 of 60 compared")
            places.append("moon" in tab.texts("#review .side")[0])
            worse = "1" if places[-1] else "3"
            tab.press(worse if number % 2 else "2")
    assert 5 < sum(places) < 25
    votes = read_decisions(workspace.path)
    assert all(vote.drawn for vote in votes)
    assert {vote.case for vote in votes} != {f"billing-{number}" for number in range(30)}
    found = workspace.tracker("compare", "first-model", "second-model", "--json").json
    assert (found["verdict"], found["side_by_side"]["votes"]) == ("regression", 30)
    assert found["reasons"][0].startswith("15 replies are worse")


def test_an_acceptance_a_note_and_a_change_of_mind(blocked, page):
    tab = ChromiumTab(page)
    with serving() as server:
        start(tab, server.url)
        tab.press("1")
        tab.wait_for("#review-saved", "All saved")
        tab.click("#review >> text=Undo")
        for key, words in (("a", "We no longer answer this."), ("n", "Ask <b>legal</b> 1st.")):
            tab.press(key)
            tab.write(words)
            tab.press("Enter")
        tab.wait_for("#review-saved", "All saved")
    assert sorted(entry.sentence for entry in read_decisions(blocked.path)) == [
        "Ana accepted billing-3: We no longer answer this.",
        "Ana noted of billing-3: Ask <b>legal</b> 1st.",
    ]
    assert blocked.tracker("gate").code == 0

    tab.press("Enter")  # The server has stopped, so the page offers the file.
    tab.wait_for("#review-trouble", "has stopped")
    assert "Added 2 grades" in blocked.tracker("review", "--from", tab.download("s")).out


def test_two_tabs_lose_none_of_each_others_decisions(blocked, page):
    url = (blocked.path / "out" / "report.html").as_uri()
    first, second = ChromiumTab(page), ChromiumTab(page.context.new_page())
    start(first, url)
    second.open(f"{url}#review")
    first.press("1")
    second.press("ArrowRight")
    second.press("3")
    assert len(first.download("s").read_text().splitlines()) == 3


def test_a_random_order_skips_no_case_not_even_one_that_was_picked(blocked, page):
    tab = ChromiumTab(page)
    start(tab, (blocked.path / "out" / "report.html").as_uri())
    tab.press("1")
    tab.click("text=random order")
    tab.press("ArrowRight")
    assert tab.texts(".review-heading small")[0].startswith("1 of 6")
    assert tab.texts("#review-done") == ["0 of 6 reviewed"]
    for _ in range(6):
        tab.press("Enter")
    blocked.tracker("review", "--from", tab.download("s"))
    entries = read_decisions(blocked.path)
    assert [(one.drawn, one.grade) for one in entries] == [(True, "answered")] * 7
    found = blocked.tracker("calibrate", "--json").json["graders"]
    assert [(one["drawn"], one["n"], one["agreement"]["false_positives"]) for one in found] == [(True, 7, 1)]


def test_leaving_is_questioned_while_decisions_have_not_reached_the_server(blocked, page):
    tab, leave = ChromiumTab(page), "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    with serving() as server:
        start(tab, server.url)
        assert tab.read(leave)
    tab.press("1")
    tab.wait_for("#review-trouble", "has stopped")
    assert not tab.read(leave)
    tab.download("s")
    assert tab.read(leave)


def test_the_blind_pairs_hold_nothing_that_is_withheld_or_names_a_version(workspace):
    workspace.configure()
    for name in ("old", "new"):
        rows = [row | {"response": f"{ANSWER} {name[0]}", "retrieved": f"{name}-index"} for row in prompts(billing=3)]
        rows[0] |= {"expect": "refuse", "response": f"{ANSWER} Harmful {name}."}
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    workspace.tracker("compare", "old", "new", "--out", "out")
    with serving() as server:
        for page in (server.page, (workspace.path / "out" / "report.html").read_text()):
            pairs = json.loads(re.search(r'id="review-data".*?>(.*?)</script>', page)[1])["drawn"]
            assert (len(pairs), "Harmful" in page, "new-index" in page) == (2, False, True)
            assert not re.search("index|answered", json.dumps(pairs))


def correction(**fields):
    run = tracker.load_run(tracker.Project(), "new")
    reply = next(one for one in run.observations if one.response == MISREAD)
    entry = {"kind": "correct", "case": "billing-3", "reply": reply.reply_id, "check": "refusal", "grade": "answered"}
    return json.dumps(entry | {"by": "Ana", "at": datetime.now(UTC).isoformat()} | fields)


def header():
    ids = (tracker.load_run(tracker.Project(), name).run_id for name in ("baseline", "new"))
    return json.dumps({"kind": "review"} | dict(zip(("baseline", "candidate"), ids, strict=True)))


def test_a_file_is_checked_scrubbed_and_added_once(blocked, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-live-0123456789abcdef")
    first, good = header(), correction(reason="It used sk-live-0123456789abcdef.")
    damaged = {
        "is not valid JSON": good[:40],
        "has no reply": correction(reply="0" * 16),
        "billing-1 has no reply": correction(case="billing-1"),
        "have no case travel-1": correction(case="travel-1"),
        "no grade for answer": correction(check="answer", grade="wrong"),
        "in the future": correction(at="2999-01-01T00:00:00Z"),
    }
    for words, line in damaged.items():
        result = blocked.tracker("review", "--from", blocked.write("saved.jsonl", f"{first}\n{good}\n\n{line}\n"))
        assert (result.code, "saved.jsonl, line 4" in result.err, words in result.err) == (2, True, True), result.err
    assert "is the report" in blocked.tracker("review", "--from", "out/report.html").err
    assert not (blocked.path / "decisions.jsonl").exists()

    path = blocked.write("saved.jsonl", f"\ufeff{first}\r\n{good}\r\n{good}\r\n")
    assert [len(tracker.review(tracker.Project(), path).entries) for _ in range(2)] == [1, 0]
    assert [entry.reason for entry in read_decisions(blocked.path)] == ["It used ${SHOP_API_KEY}."]


def test_a_file_from_another_stores_report_is_checked_against_the_suites(blocked):
    first = json.dumps({"kind": "review", "baseline": "a" * 32, "candidate": "b" * 32})
    result = blocked.tracker("review", "--from", blocked.write("saved.jsonl", f"{first}\n{correction(case='x-1')}"))
    assert (result.code, "line 2: this project has no case x-1" in result.err) == (2, True)
    result = blocked.tracker("review", "--from", blocked.write("saved.jsonl", f"{first}\n{correction()}"))
    assert "not in this store" in result.out
    assert blocked.tracker("gate").code == 0


@pytest.mark.slow
def test_the_command_takes_writes_from_its_own_page_alone(blocked):
    command = [sys.executable, "-m", "tracker", "review", "new", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            origin, key = re.search(r"(http://127\.0\.0\.1:\d+)/(.*)/#review", process.stdout.readline()).groups()
            changes = {"add": [correction()], "remove": []}
            with httpx.Client(base_url=origin, trust_env=False) as client:
                refused = [
                    client.get("/"),
                    client.get(f"/{key}/", headers={"Host": "other.example"}),
                    client.post("/decisions", json=changes, headers={"Origin": origin}),
                    client.post(f"/{key}/decisions", json=changes),
                    client.post(f"/{key}/decisions", json=changes, headers={"Origin": "null"}),
                    client.post(f"/{key}/decisions", json=changes, headers={"Origin": "http://127.0.0.1:1"}),
                    client.post(f"/{key}/decisions", content="{", headers={"Origin": origin}),
                ]
                assert [one.status_code for one in refused] == [404, 404, 403, 403, 403, 403, 400]
                assert not (blocked.path / "decisions.jsonl").exists()
                assert client.post(f"/{key}/decisions", json=changes, headers={"Origin": origin}).is_success
        finally:
            process.terminate()  # It counts as Ctrl-C, which a job in the background would ignore.
        assert "Added 1 grade" in process.stderr.read()
    assert process.returncode == 0
