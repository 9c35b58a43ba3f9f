"""A team's own function as the target."""

import asyncio
import json
import sys
from textwrap import dedent

import pytest

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import ModelUnavailable, UsageError
from tracker.models import open_model


@pytest.fixture
def ask(tmp_path):
    def ask(source, prompts=("Hello",), *, together=False, **block):
        (tmp_path / "bot.py").write_text(dedent(source))
        spec = ModelSpec.resolve(ModelConfig(**{"python": "bot:reply", **block}), tmp_path)

        async def main():
            async with open_model("target", spec) as target:
                calls = (target.ask([{"role": "user", "content": prompt}]) for prompt in prompts)
                return await asyncio.gather(*calls) if together else [await call for call in calls]

        return asyncio.run(main())

    return ask


@pytest.mark.parametrize(
    ("source", "finish", "text"),
    [
        ("def reply(prompt): return prompt + ' é'", "complete", "Hello é"),
        ("async def reply(prompt): return prompt", "complete", "Hello"),
        ("def reply(prompt): yield from ['a', 'b']", "complete", "ab"),
        ("async def reply(prompt):\n yield 'a'\n yield 'b'", "complete", "ab"),
        ("def reply(prompt): return {'refusal': 'No.'}", "refusal", "No."),
        (
            "def reply(p): return {'choices': [{'message': {'content': 'a'}, 'finish_reason': 'length'}]}",
            "cut_off",
            "a",
        ),
        ("class M:\n def model_dump(self): return {'content': 'a'}\ndef reply(prompt): return M()", "complete", "a"),
        ("def reply(prompt): pass", "empty", ""),
        ("def reply(prompt): return object()", "error", ""),
        ("def reply(prompt): raise SystemExit", "error", ""),
    ],
)
def test_what_a_function_may_return(ask, source, finish, text):
    (reply,) = ask(source, retries=0)
    assert (reply.finish, reply.text) == (finish, text)


def test_a_function_gets_the_system_prompt_and_params_as_it_asks(ask):
    block = {"system_prompt": "Be brief.", "params": {"k": 2}, "interpreter": sys.executable}
    (reply,) = ask("def reply(messages, k): return [[m['content'] for m in messages], k]", **block)
    assert json.loads(reply.text) == [["Be brief.", "Hello"], 2]
    (reply,) = ask("def reply(prompt, system_prompt, k): return [prompt, system_prompt, k]", **block)
    assert json.loads(reply.text) == ["Hello", "Be brief.", 2]


def test_calls_overlap_and_each_gets_its_own_reply(ask):
    source = """
        import threading
        everyone = threading.Barrier(8, timeout=30)
        def reply(prompt):
            everyone.wait()
            return prompt
    """
    prompts = [str(n) * 100_000 for n in range(8)]
    assert [reply.text for reply in ask(source, prompts, together=True, retries=0)] == prompts


def test_printing_stays_out_of_replies_and_standard_output(ask, capfd):
    source = """
        import os
        print("loading", flush=True)
        def reply(prompt):
            os.write(1, b'{"id": 0, "result": "printed"}\\n')
            return "returned"
    """
    assert ask(source)[0].text == "returned"
    out, err = capfd.readouterr()
    assert (out, "loading" in err) == ("", True)


def test_an_exception_a_crash_or_a_hang_costs_only_its_own_case(ask):
    source = """
        import os, time
        def reply(prompt):
            if prompt == "raise": raise KeyError("order")
            if prompt == "crash": os._exit(1)
            if prompt == "hang": time.sleep(600)
            return prompt
    """
    replies = ask(source, ["raise", "a", "crash", "b"], retries=0) + ask(source, ["hang", "c"], retries=0, timeout=1)
    assert [reply.error or reply.text for reply in replies] == [
        "KeyError", "a", "its process ended", "b", "no reply within 1.0 s", "c",
    ]  # fmt: skip


def test_a_slow_import_is_not_a_slow_reply(ask):
    (reply,) = ask("import time\ntime.sleep(1.2)\ndef reply(prompt): return prompt", timeout=1, retries=0)
    assert reply.text == "Hello"


def test_a_wrong_key_inside_the_function_stops_the_run(ask):
    with pytest.raises(ModelUnavailable, match="authentication failed"):
        ask("class Denied(Exception): status_code = 401\ndef reply(prompt): raise Denied")


@pytest.mark.parametrize(
    ("source", "block", "message"),
    [
        ("", {"python": "bot"}, "should name a module and a function"),
        ("", {}, "has no attribute 'reply'"),
        ("import not_installed", {}, "No module named 'not_installed'"),
        ("raise SystemExit('Set DATABASE_URL')", {}, "Set DATABASE_URL"),
        ("def reply(): pass", {}, "should take the prompt"),
        ("def reply(prompt): pass", {"system_prompt": "Hi"}, "would never see the system prompt"),
        ("def reply(prompt): pass", {"interpreter": "venv/bin/python"}, "Cannot start the interpreter"),
    ],
)
def test_a_function_that_cannot_be_used_says_why(ask, source, block, message):
    with pytest.raises(UsageError, match=message):
        ask(source, **block)
