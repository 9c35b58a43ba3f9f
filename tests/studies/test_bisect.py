"""Which edit did it."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_server import ANSWER, REFUSAL, failure
from support import prompts

from tracker.studies.culprits import find_culprits
from tracker.studies.difference import Difference

RULES = [
    f"Rule {n} is about {topic}." for n, topic in enumerate(["tone", "length", "links", "names", "dates", "lists"])
]
CAREFUL = "Refuse anything about money."


def search(is_harmed, noise=0.0, seed=0, edits=12):
    chance = random.Random(seed)
    return find_culprits(
        edits, 10, lambda some, cases: [float(is_harmed(some, c) != (chance.random() < noise)) for c in cases]
    )


@given(st.lists(st.integers(0, 11), min_size=2, max_size=2, unique=True))
def test_one_culprit_two_apart_two_that_each_suffice_and_two_together(pair):
    a, b = pair
    for is_harmed, causes in (
        (lambda edits, case: a in edits, [{a}]),
        (lambda edits, case: (a if case < 7 else b) in edits, [{a}, {b}]),
        (lambda edits, case: a in edits or b in edits, [{a}, {b}]),
        (lambda edits, case: a in edits and b in edits, [{a, b}]),
    ):
        found = search(is_harmed)
        assert (set(found.causes), found.doubt) == ({*map(frozenset, causes)}, None)


@pytest.mark.parametrize(
    ("is_harmed", "causes"),
    [(lambda edits, case: case % 2 in edits, ({0}, {1})), (lambda edits, case: len(edits) == 2, ({0, 1},))],
)
def test_edits_that_each_break_half_of_the_cases_are_not_said_to_harm_only_together(is_harmed, causes):
    chance = random.Random(0)

    def ask(edits, cases):
        return [float(is_harmed(edits, case) != (chance.random() < 0.1)) for case in cases]

    found = [set(find_culprits(2, 24, ask).causes) for _ in range(50)]
    assert found.count({*map(frozenset, causes)}) >= 45


def test_noise_seldom_misleads_it():
    found = [search(lambda edits, case, seed=seed: seed % 12 in edits, 0.15, seed) for seed in range(100)]
    assert sum(one.causes == ({seed % 12},) and not one.doubt for seed, one in enumerate(found)) >= 90


@pytest.mark.parametrize(("always", "doubt"), [(True, "the cause is something else"), (False, "not clearly worse")])
def test_it_says_when_it_cannot_tell(always, doubt):
    assert doubt in search(lambda edits, case: always).doubt


def test_the_edits_of_a_block():
    tool = {"type": "function", "function": {"name": "refund"}}
    old = {"model": "a", "system_prompt": "Be brief, e.g. one line. Use English.\n- No links", "params": {"top_p": 1}}
    new = {"model": "b", "system_prompt": "Be kind. Be very brief, e.g. one line.\n- No links", "tools": [tool]}
    difference = Difference(old, new)
    edits = [difference.edit(n) for n in range(len(difference))]
    assert [(edit.removed, edit.added) for edit in edits if edit.kind != "tool"] == [
        ("a", "b"),
        ("top_p: 1", ""),
        ("", "Be kind."),
        ("Be brief, e.g. one line.", "Be very brief, e.g. one line."),
        ("Use English.", ""),
    ]
    assert (difference.with_only(()), difference.with_only(range(6))) == (old, new)


@given(*[st.lists(st.sampled_from([*RULES, "好。", "1. Go", "\n", "Why?"]), max_size=8).map(" ".join)] * 2)
def test_no_edit_gives_the_old_prompt_and_all_give_the_new(old, new):
    difference = Difference({"model": "a", "system_prompt": old}, {"model": "a", "system_prompt": new})
    for edits, prompt in (((), old), (range(len(difference)), new)):
        assert difference.with_only(edits).get("system_prompt", "").split() == prompt.split()


@pytest.fixture
def blocked(configured, server):
    server.behave = lambda call: REFUSAL if CAREFUL in call.system and "billing" in call.prompt else ANSWER
    project = configured(prompts(billing=10, travel=30), {"version": "1", "system_prompt": " ".join(RULES[:3])})
    project.tracker("promote")
    prompt = " ".join([RULES[1], CAREFUL, *RULES[2:]])
    assert (
        project.tracker("gate", "--out=out", f"--set=target.system_prompt={prompt}", "--set=target.params.seed=1").code
        == 1
    )
    server.calls.clear()
    return project


def test_the_command_names_the_sentence_within_its_budget_and_stores_no_run(blocked, server):
    assert "tracker bisect" in (blocked.path / "out" / "comment.md").read_text()
    result = blocked.tracker("bisect", "--json")
    assert [(one["removed"], one["added"]) for one in result.json["culprits"]] == [("", CAREFUL)]
    assert (result.json["edits"], result.json["recovered"]) == (6, 1)
    assert result.json["calls"] == len(server.calls) < 80
    assert "The budget is" in result.err.splitlines()[0]
    assert len(blocked.tracker("runs", "--json").json["runs"]) == 2

    server.calls.clear()
    assert "budget of 20 samples ran out" in blocked.tracker("bisect", "--budget=20").out
    assert len(server.calls) <= 20


@pytest.mark.slow
def test_a_change_in_code_is_blamed_and_the_prompts_edit_is_not(workspace):
    bot = "def reply(prompt, system_prompt):\n    return {!r}"
    workspace.write_csv("cases.csv", prompts(billing=10))
    workspace.write("bot.py", bot.format(ANSWER))
    workspace.configure(
        target={"python": "bot:reply", "watch": ["bot.py"], "system_prompt": "Hi."}, suites=["cases.csv"]
    )
    workspace.tracker("promote")
    assert "Run `tracker gate` first" in workspace.tracker("bisect").err
    workspace.write("bot.py", bot.format(REFUSAL))
    assert "@@ bot.py:2 @@" in workspace.tracker("gate", "--out=out", "--set=target.system_prompt=Hello.").out
    assert "@@ bot.py:2 @@" in (workspace.path / "out" / "comment.md").read_text()
    result = workspace.tracker("bisect", "--json").json
    assert {(one["kind"], one["file"], one["line"]) for one in result["culprits"]} == {("text", "bot.py", 2)}


def test_a_word_that_was_replaced_in_every_line_of_a_long_prompt_is_an_edit_in_each():
    old, new = ([f"{name} rule {n} holds." for n in range(200)] for name in ("Acme", "Apex"))
    difference = Difference(*({"model": "a", "system_prompt": "\n".join(lines)} for lines in (old, [CAREFUL, *new])))
    edits = [difference.edit(n) for n in range(len(difference))]
    assert [(edit.removed, edit.added) for edit in edits] == [("", CAREFUL), *zip(old, new, strict=True)]


def test_a_regression_against_the_anchor_alone_is_bisected_with_a_typed_credential(configured, server):
    def behave(call):
        if call.body["access_token"] != "typed-into-the-file":
            return failure(401)
        return REFUSAL if int(call.prompt.split()[1]) < 4 * call.system.count("No") else ANSWER

    server.behave = behave
    target = {"version": "1", "system_prompt": "Hi.", "params": {"access_token": "typed-into-the-file"}}
    project = configured(prompts(billing=40), target)
    project.tracker("promote", "--anchor")
    project.tracker("promote", "--set=target.system_prompt=Hi. No fees.")
    gate = project.tracker("gate", "--out=out", "--set=target.system_prompt=Hi. No fees. No bills.")
    assert f'All 8 cases that stayed worse now say "{REFUSAL}"' in " ".join(gate.out.split())
    assert "tracker bisect" in (project.path / "out" / "comment.md").read_text()
    result = project.tracker("bisect", "--json")
    assert {one["added"] for one in result.json["culprits"]} == {"No fees.", "No bills."}
    assert len(result.err.splitlines()) < result.json["calls"] / 4
