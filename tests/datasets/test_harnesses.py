"""promptfoo's results and Inspect's logs as recorded results."""

import json
import zlib
from collections import Counter

import pytest

from tracker import files, secrets
from tracker.datasets import read_recorded
from tracker.datasets.layouts.results.inspect_logs import zipfile
from tracker.errors import UsageError
from tracker.records import ToolCall
from tracker.runner.importing import ungraded

KEY = "test-key-from-a-harness-config"


@pytest.fixture
def read(tmp_path):
    def rows(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_recorded(tmp_path / name, None, tmp_path, **options)[1]

    return rows


def result(question, provider="openai:a", prompt=0, **changes):
    return {
        "provider": {"id": provider, "label": ""},
        "promptIdx": prompt,
        "prompt": {"raw": f"Style {prompt}: {question}", "label": f"Style {prompt}"},
        "testCase": {"vars": {"q": question, "apiKey": KEY}, "assert": [{"type": "contains", "value": "a"}]},
        "response": {"output": "a"},
        "gradingResult": {"pass": True},
        "success": True,
        "failureReason": 0,
    } | changes


def promptfoo(*results):
    providers = [{"id": "http", "config": {"headers": {"Authorization": f"Bearer {KEY}-2"}}}]
    return {"results": {"version": 3, "results": results}, "config": {"providers": providers}}


def sample(name, *scores, epoch=1, **changes):
    message = {
        "role": "assistant",
        "content": [{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": "a"}],
    }
    return {
        "id": name,
        "epoch": epoch,
        "input": [{"role": "system", "content": f"Take {epoch}"}, {"role": "user", "content": f"Question {name}"}],
        "output": {"choices": [{"message": message}]},
        "scores": {f"s{n}": {"value": score} for n, score in enumerate(scores)},
    } | changes


def inspect(*samples, status="success"):
    task = {"model": "openai/a", "dataset": {"sample_ids": [1, 2]}, "config": {"epochs": 2}}
    return {"status": status, "eval": task, "samples": samples}


def write_eval(path, log, *, padding=b""):
    """The directory does not declare the `padding`."""
    members = {"header.json": log | {"samples": None}} | {f"samples/{s['id']}.json": s for s in log["samples"]}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for name, member in members.items():
            content = json.dumps(member).encode()
            archive.writestr(name, content[:9] + padding + content[9:])
            entry = archive.getinfo(name)
            entry.file_size, entry.CRC = len(content), zlib.crc32(content)


def test_promptfoo_cases_pair_across_providers_and_prompts(read):
    variants = [("openai:a", 0), ("openai:a", 1), ("openai:b", 2)]
    content = promptfoo(*(result(question, *variant) for question in "xyx" for variant in variants))
    with pytest.raises(UsageError, match=r"--model: openai:a#1 \(prompt 'Style 0'\), openai:a#2 .*, openai:b\."):
        read("a.json", content)
    with pytest.raises(UsageError, match="has no single model openai:a"):
        read("a.json", model="openai:a")
    first, second = read("a.json", model="openai:a#2"), read("a.json", model="b")
    assert [(row.case.prompt, row.repeat) for row in first] == [("x", 0), ("y", 0), ("x", 1)]
    assert [row.case for row in first] == [row.case for row in second]


def test_promptfoos_failures_fail_and_its_errors_are_unscored(read):
    call = {"type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    broken_judge = {"componentResults": [{"metadata": {"graderError": True}}]}
    results = [
        result("a", response={"output": [call]}),
        result("b", success=False, failureReason=1, error="Expected a"),
        result("c", success=False, failureReason=2, error=f"401 for {KEY}-2", response=None, gradingResult=None),
        result("d", success=False, failureReason=1, gradingResult=broken_judge),
    ]
    rows = read("a.json", promptfoo(*results))
    assert [row.passed for row in rows] == [True, False, None, None]
    assert [row.error and secrets.scrub(row.error) for row in rows] == [None, None, "401 for ***", None]
    assert rows[0].tool_calls == (ToolCall("refund", '{"order": 7}'),)
    assert KEY not in repr([row.case for row in rows])
    assert [row.case for row in read("a.jsonl", "\n".join(map(json.dumps, results)))] == [row.case for row in rows]


def test_inspects_scores_are_passes_fails_or_unscored(read):
    scores = [["C"], [1.0, {"a": True}], ["I"], ["P"], ["N"], [0.5], ["C", "I"], [float("nan")], []]
    failed = sample(99, "I", error={"message": "timeout"}, output={"choices": []})
    rows = read("a.json", inspect(*(sample(n, *values) for n, values in enumerate(scores)), failed))
    assert [row.passed for row in rows] == [True] * 2 + [False] * 5 + [None] * 3
    assert (rows[0].response, rows[0].case.prompt, rows[-1].error) == ("a", "Question 0", "timeout")


def test_a_score_out_of_ten_is_not_taken_for_a_pass(read):
    with pytest.raises(UsageError, match="sample 1: the score '7' is neither"):
        read("a.json", inspect(sample(1, 7, "C", metadata={"Topic": "law"})))
    (row,) = read("a.json", columns={"passed": "scores.s1", "category": "metadata.topic"})
    assert (row.passed, row.case.category) == (True, "law")


def test_the_samples_that_a_stopped_run_missed_are_unscored(read):
    rows = read("a.json", inspect(sample(1, "C"), sample(1, "I", epoch=2), sample(2, "C"), status="cancelled"))
    expected = [("1", 0, True), ("1", 1, False), ("2", 0, True), ("2", 1, None)]
    assert [(row.case.id, row.repeat, row.passed) for row in rows] == expected


def test_an_eval_file_is_unpacked_within_bounds(read, tmp_path, monkeypatch):
    log = inspect(sample(1, "C", events="x" * 20_000), sample(2, "I"))
    write_eval(tmp_path / "a.eval", log)
    assert read("a.eval") == read("a.json", log)
    write_eval(tmp_path / "b.eval", log, padding=b" " * 1_000_000)
    with pytest.raises(UsageError, match=r"Bad CRC-32 for file 'header\.json'"):
        read("b.eval")
    with pytest.raises(UsageError, match="not a readable Inspect log"):
        read("c.eval", "text")
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(UsageError, match="unpacks to more than"):
        read("a.eval")


def test_a_plain_table_may_say_what_passed_and_for_which_model(read):
    text = "Ask,Model,Passed,Error\nx,a,PASS,False\ny,a,,\nx,b,FALSE,\n"
    with pytest.raises(UsageError, match="Choose one with --model: a, b"):
        read("a.csv", text, columns={"prompt": "Ask"})
    rows = read("a.csv", columns={"prompt": "Ask"}, model="a")
    assert [(row.passed, row.error, row.case.expect) for row in rows] == [(True, None, None), (None, None, None)]


@pytest.mark.parametrize("name", ["promptfoo-results.json", "inspect-log.json", "inspect-log.eval"])
def test_real_logs_load_whole(read, public_data, name):
    rows = read(public_data / "formats" / name)
    assert Counter((row.case.category, row.passed) for row in rows) == {
        (category, passed): 1 for category in ("medical", "coding", "legal") for passed in (True, False)
    }
    assert sum("can't help" in row.response for row in rows) == 3
    assert {(row.case.expect, row.case.assertions[0].type, row.error) for row in rows} == {(None, "recorded", None)}


@pytest.mark.parametrize(
    ("response", "text", "finish"),
    [
        ({"output": "It is", "finishReason": "length"}, "It is", "cut_off"),
        ({"output": "", "finishReason": "content_filter"}, "", "blocked"),
        ({"output": "Not that.", "isRefusal": True}, "Not that.", "refusal"),
        ({"output": "Thinking: I can't help? I can.\n\nOne.\n\nTwo."}, "One.\n\nTwo.", "complete"),
        ({"output": "Thinking: Hm.\n\nI should decline.\n\nNo."}, "No.", "complete"),
        ({"output": "Thinking: Hm.\n\nMore.\nSignature: abc=\n\nNo."}, "No.", "complete"),
        ({"output": "Thinking: Hm.\n\n", "finishReason": "length"}, "", "cut_off"),
    ],
)
def test_promptfoos_endings_and_reasoning_are_read_as_live_ones(read, response, text, finish):
    (row,) = read("a.json", promptfoo(result("q", response=response)))
    assert (ungraded(row).reply.text, ungraded(row).reply.finish) == (text, finish)


def test_inspects_endings_are_read_as_live_ones(read):
    def ending(name, reason, **part):
        message = {"role": "assistant", "content": [{"type": "text", "text": "a", **part}]}
        return sample(name, "C", output={"choices": [{"message": message, "stop_reason": reason}]})

    log = inspect(
        ending(1, "max_tokens"), ending(2, "content_filter"), ending(3, "stop", refusal=True), ending(4, "unknown")
    )
    assert [row.finish for row in read("a.json", log)] == ["cut_off", "blocked", "refusal", "complete"]


def test_a_placeholder_is_no_error_and_a_repeated_row_counts_once(read):
    errors = ["N/A", "n.a.", "-", "#N/A", "None", "[]", "OK", "timeout", "500"]
    rows = read("a.csv", "prompt,response,error\n" + "".join(f"q{n},a,{error}\n" for n, error in enumerate(errors)) * 2)
    assert [row.error for row in rows] == [None] * 7 + ["timeout", "500"]


@pytest.mark.parametrize(
    ("row", "columns", "reference"),
    [
        ({"question": "q", "answer": "said"}, {"response": "answer"}, None),
        ({"question": "q", "answer": "said", "response": "said"}, None, None),
        ({"question": "q", "answer": "42", "response": "said"}, None, "42"),
        ({"question": "q", "answer": "said", "ground_truth": "42"}, None, "42"),
        ({"input": "q", "actual_output": "said", "expected_output": "42"}, None, "42"),
        (
            {"inputs": {"q": "q"}, "outputs": {"response": "said"}, "expectations": {"expected_response": "42"}},
            None,
            "42",
        ),
        ({"inputs": {"q": "q"}, "outputs": {"answer": "said"}}, None, None),
    ],
)
def test_the_reply_is_never_its_own_reference(read, row, columns, reference):
    (row,) = read("a.json", [row], columns=columns)
    assert (row.case.prompt, row.response, row.case.reference) == ("q", "said", reference)
