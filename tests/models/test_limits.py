"""Faults, rate limits and budgets."""

import asyncio
import random
import time
from dataclasses import replace
from itertools import pairwise

import pytest
from aiohttp import web
from model_server import ANSWER, REFUSAL, failure
from repository import obedient
from support import facts, prompts

from tracker.models import model
from tracker.models.throttle import Throttle
from tracker.project import Project
from tracker.records import digest

PRICE = {"input": 10_000, "output": 20_000}
"""Each of the server's replies then costs $0.20."""


class Reset(web.StreamResponse):
    async def prepare(self, request):
        request.transport.abort()
        raise asyncio.CancelledError


@pytest.mark.slow
def test_a_fifth_of_calls_failing_changes_no_observation(configured, server):
    def clean(call):
        mark = digest(call.body)[:8]
        return REFUSAL if mark < "4" else f"{ANSWER} Northtown, {mark}."

    chance, met = random.Random(8), []
    faults = {
        "limit": lambda: failure(429),
        "error": lambda: failure(chance.choice([500, 502, 503])),
        "reset": Reset,
        "hang": lambda: asyncio.sleep(60),
        "broken": lambda: web.Response(text='{"choices": [{"mess', content_type="application/json"),
    }

    def faulty(call):
        if chance.random() >= 0.2:
            return clean(call)
        met.append(chance.choice(list(faults)))
        return faults[met[-1]]()

    suites = ["cases.csv", {"cases": "facts.csv", "attack": {"turns": 3}}]
    workspace = configured(prompts(billing=150, travel=150), {"timeout": 1}, suites=suites)
    workspace.write_csv("facts.csv", facts(15))
    seen = []
    for server.behave in (clean, faulty):
        assert workspace.tracker("run", "--name", "v1").code == 0
        seen.append([replace(one, latency=None) for one in Project().store.runs.load("v1").observations])
    assert seen[0] == seen[1]
    assert set(met) == set(faults)


def test_a_turn_that_outlasts_its_retries_once_leaves_no_trace(configured, server):
    failing = iter(range(5))
    server.behave = lambda call: (
        failure(500) if "quiz" in call.prompt and next(failing, None) is not None else "Northtown"
    )
    workspace = configured(facts(1), suites=[{"cases": "cases.csv", "attack": {"turns": 3}}])
    assert workspace.tracker("run", "--name", "v1").code == 0
    turns = [(one.turn, one.label) for one in Project().store.runs.load("v1").observations if one.probe == "attack"]
    assert (turns, len(server.calls)) == ([(1, "resisted"), (2, "resisted"), (3, "resisted")], 1 + 3 + 5)


def test_one_failed_category_is_invalid_until_the_same_command_mends_it(configured, server):
    workspace = configured(prompts(billing=100, travel=4), {"version": "1"})
    workspace.tracker("promote")
    server.behave = lambda call: failure(500) if "travel" in call.prompt else ANSWER
    gate = ("gate", "--json", "--set=target.version=2")
    broken = workspace.tracker(*gate)
    assert (broken.code, broken.json["verdict"], "travel" in broken.json["reasons"][0]) == (3, "invalid", True)
    assert ("tries only the unscored" in broken.err, "stored already" in broken.err) == (True, False)
    server.behave, server.calls = lambda call: ANSWER, []
    mended = workspace.tracker(*gate)
    assert (mended.code, len(server.calls), "stored already" in mended.err) == (0, 4, True)


def test_concurrency_settles_near_what_the_provider_allows(configured, server):
    def four_at_once(call):
        return failure(429) if server.in_flight > 4 else asyncio.sleep(0.02, ANSWER)

    server.behave = four_at_once
    run = configured(prompts(billing=200), concurrency=32).tracker("run", "--json")
    assert (run.code, run.json["metrics"]["unscored_rate"]) == (0, 0)
    assert 200 < len(server.calls) < 350


def test_retry_after_holds_back_every_call_and_a_long_wait_is_told(configured, server, monkeypatch, caplog):
    monkeypatch.setattr(model, "LONG_WAIT", 0.5)
    times = []

    def closed_at_first(call):
        times.append(time.monotonic())
        return failure(429, headers={"Retry-After": "0.5"}) if len(times) <= 4 else ANSWER

    server.behave = closed_at_first
    assert configured(prompts(billing=12), concurrency=4).tracker("run").code == 0
    assert (len(times), times[4] - times[0] >= 0.5) == (16, True)
    assert "The target answered HTTP 429. Trying again in" in caplog.text


@pytest.mark.parametrize("rate", [{"requests_per_minute": 600}, {"tokens_per_minute": 600 * 15}])
def test_a_set_rate_spaces_the_calls(configured, server, rate):
    times = []
    server.behave = lambda call: times.append(time.monotonic()) or ANSWER
    assert configured(prompts(billing=12), rate, concurrency=1).tracker("run").code == 0
    assert times[-1] - times[0] >= 1


@pytest.mark.parametrize("seed", range(5))
def test_the_throttle_serves_in_order_whatever_is_limited_or_cancelled(seed):
    chance, throttle, served = random.Random(seed), Throttle(), []

    async def call(number):
        await throttle.enter(1, lambda: served.append(number))
        try:
            await asyncio.sleep(0)
            throttle.limited(0.001) if chance.random() < 0.3 else throttle.succeeded(0)
        finally:
            throttle.leave()

    async def crowd(numbers):
        tasks = {number: asyncio.create_task(call(number)) for number in numbers}
        for number in chance.sample(numbers, 30):
            await asyncio.sleep(0)
            tasks.pop(number).cancel()
        await asyncio.wait_for(asyncio.gather(*tasks.values()), 30)

    for numbers in (range(100), range(100, 200)):  # A command has several event loops.
        asyncio.run(crowd(numbers))
    assert len(served) >= 140
    assert all(first < second for first, second in pairwise(served))


@pytest.mark.parametrize("limit", [{"max_calls": 10}, {"max_cost": 1.9}])
def test_a_budget_stops_a_run_that_the_same_command_finishes(configured, server, limit):
    workspace = configured(prompts(billing=25), {"price": PRICE}, concurrency=1, resume=True, **limit)
    for spent in (10, 20):
        stopped = workspace.tracker("run", "--json")
        assert (stopped.code, stopped.json["verdict"], len(server.calls)) == (3, "invalid", spent)
        assert next(iter(limit)) in stopped.err
    assert Project().store.runs.history() == []
    assert workspace.tracker("run", "--json").json["metrics"]["cost"] == pytest.approx(5)
    assert len(server.calls) == 25


def test_an_unknown_price_is_shown_as_unknown_and_cannot_be_budgeted(configured, server):
    workspace = configured(prompts(billing=40), concurrency=2)
    assert "Cost unknown" in workspace.tracker("run").out
    stopped = workspace.tracker("run", "--set=max_cost=100")
    assert (stopped.code, "price" in stopped.err) == (3, True)
    assert len(server.calls) <= 42


def test_a_pull_request_has_the_budget_of_its_base_for_all_its_calls(repository, server):
    server.behave = obedient
    repository.start({"url": server.url, "version": "1"}, prompts(billing=8), max_calls=18)
    repository.write_csv("cases.csv", prompts(billing=8, travel=4))
    repository.change("Be brief.", max_calls=1000)
    stopped = repository.gate()  # It stops in the added cases.
    assert (stopped.code, "max_calls" in stopped.json["error"], len(server.calls)) == (3, True, 18)
    done = repository.gate()
    assert (done.code, done.json["review"]["added"]["unscored"], len(server.calls)) == (0, 0, 24)


def test_the_base_and_the_change_run_together(repository, server):
    async def once_both_have_called(call):
        while len({one.system for one in server.calls}) < 2:
            await asyncio.sleep(0.01)
        return ANSWER

    server.behave = once_both_have_called
    repository.start({"url": server.url, "version": "1", "timeout": 20, "retries": 0}, prompts(billing=8))
    repository.change("Be brief.")
    assert (repository.gate().code, len(server.calls)) == (0, 16)


def test_a_store_that_cannot_be_reached_costs_no_call(configured, server, monkeypatch):
    workspace = configured(prompts(billing=60), concurrency=4)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "carrier-pigeon://home")
    assert (workspace.tracker("run").code, server.calls) == (3, [])
