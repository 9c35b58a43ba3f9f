"""Embeddings through litellm and on a real local model. The first run downloads 90 MB."""

import asyncio
import json
import math
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_server import failure

from tracker import secrets
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import BudgetSpent, CallFailed, ModelUnavailable, UsageError
from tracker.models import DEFAULT_EMBEDDER, Budget, Calls, Replies, open_model, without_reasoning
from tracker.models.protocols.vectors import vector_text


def embeddings(*vectors):
    data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
    usage = {"prompt_tokens": 1000, "total_tokens": 1000}
    return {"object": "list", "model": "text-embedding-3-small", "data": data, "usage": usage}


@pytest.fixture
def block(server):
    server.behave = lambda call: embeddings([3.0, 4.0]) if "input" in call.body else "Hello."
    return {"model": "openai/text-embedding-3-small", "api_base": server.base, "api_key": "dummy-key"}


def ask(block, *texts, calls=None, embeds=True, root=Path()):
    async def main():
        async with open_model("judge", ModelSpec.resolve(ModelConfig(**block), root), calls, embeds) as model:
            return [await model.ask([{"role": "user", "content": text}]) for text in texts]

    return asyncio.run(main())


def local(*texts):
    if not find_spec("onnxruntime"):  # Importing it here would come before its telemetry is turned off.
        pytest.skip("needs the `local` extra")
    replies = ask({"model": DEFAULT_EMBEDDER}, *texts)
    return np.array([json.loads(reply.text) for reply in replies]), replies


def test_the_reply_is_a_unit_vector_with_its_cost_and_never_from_ray(server, block, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    [reply] = ask(block | {"prompt_template": "query: {{prompt}}"}, "hello", calls=Calls(executor="ray"))
    assert (reply.text, reply.tokens_in, reply.cost) == ("[0.6,0.8]", 1000, pytest.approx(0.00002))
    assert (server.calls[0].path, server.calls[0].body["input"]) == ("/v1/embeddings", ["query: hello"])


def test_an_unknown_cost_stops_a_budget_unless_a_price_is_given(block):
    block |= {"model": "openai/our-own"}
    assert ask(block | {"price": {"input": 2, "output": 0}}, "hello")[0].cost == pytest.approx(0.002)
    with pytest.raises(BudgetSpent, match="unknown"):
        ask(block | {"model": "hosted_vllm/our-own"}, "hello", calls=Calls(Budget(max_cost=1)))


@pytest.mark.parametrize("provider", ["openai", "azure", "mistral", "hosted_vllm"])
def test_errors_are_read_as_a_chat_calls_are(server, block, provider):
    block |= {"model": f"{provider}/our-own"}
    server.behave = lambda call: failure(503) if len(server.calls) < 3 else embeddings([1.0, 0.0])
    assert (ask(block, "hello")[0].text, len(server.calls)) == ("[1.0,0.0]", 3)
    server.behave = lambda call: failure(401)
    with pytest.raises(ModelUnavailable, match="authentication failed"):
        ask(block, "hello")


@pytest.mark.parametrize(
    "body", [embeddings(), embeddings([]), embeddings([0.0]), embeddings([None]), embeddings([1.0], [1.0]), {}, None]
)
def test_anything_but_one_vector_is_an_error(server, block, body):
    server.behave = lambda call: failure(400, code="content_filter") if body is None else body
    [reply] = ask(block | {"retries": 0}, "hello")
    assert (reply.finish, reply.text) == ("error", "")


def test_it_is_cached_whole_and_apart_from_a_chat_reply(server, block, tmp_path):
    secrets.remember("0.6,0.8]")
    calls, replies = Calls(replies=Replies(tmp_path, 1), journal="journal"), []
    for embeds in (True, False, True):
        with calls.sample("one"):
            replies += ask(block | {"model": "openai/both"}, "hello", calls=calls, embeds=embeds)
    calls.replies.close()
    assert [(one.text, one.cached) for one in replies] == [("[0.6,0.8]", False), ("Hello.", False), ("[0.6,0.8]", True)]


@given(st.lists(st.floats(), max_size=20))
def test_a_vector_is_refused_or_is_json_that_has_no_reasoning(vector):
    if 0 < math.hypot(*vector) < math.inf:
        text = vector_text(vector)
        assert without_reasoning(text) == text
        assert len(json.loads(text)) == len(vector)
    else:
        with pytest.raises(CallFailed):
            vector_text(vector)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"url": "http://127.0.0.1:1/v1"}, "cannot be given as url"),
        ({"python": "app:embed"}, "cannot be given as python"),
        ({"model": DEFAULT_EMBEDDER, "system_prompt": "Be brief."}, "system_prompt has no effect"),
        ({"model": DEFAULT_EMBEDDER, "params": {"dimensions": 3}}, "params has no effect"),
    ],
)
def test_a_block_that_cannot_embed_is_refused(block, message, tmp_path):
    (tmp_path / "app.py").write_text("def embed(prompt): ...")
    with pytest.raises(UsageError, match=message):
        ask(block, "hello", root=tmp_path)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "tracker.models.local.embedder", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UsageError, match="needs the `local` extra"):
        ask({"model": DEFAULT_EMBEDDER}, "hello")


def test_the_local_model_gives_its_published_similarities():
    """From the quick start of Sentence Transformers."""
    vectors, replies = local("The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium.")
    assert vectors @ vectors[0] == pytest.approx([1, 0.6660, 0.1046], abs=0.001)
    assert replies[0].cost == 0


def test_the_end_of_a_long_text_counts():
    weather, tax = "The weather is lovely today. ", "File your income tax return. "
    vectors, replies = local(weather * 100, weather * 100 + tax * 100, tax)
    assert replies[1].tokens_in == 1200 + 2 * math.ceil(1200 / 126)
    assert vectors[1] @ vectors[2] > vectors[0] @ vectors[2] + 0.2


def test_a_folder_is_loaded_and_a_broken_one_is_refused(tmp_path):
    expected, _ = local("hello")
    from tracker.models.local.embedder import _download

    source, folder = _download(DEFAULT_EMBEDDER.removeprefix("local/")), tmp_path / "ours"
    folder.mkdir()
    with pytest.raises(UsageError, match="Name a model in ONNX"):
        ask({"model": "local/ours"}, "hello", root=tmp_path)
    (folder / "tokenizer.json").symlink_to(source / "tokenizer.json")
    (folder / "model.onnx").write_text("cut short")
    with pytest.raises(UsageError, match="Could not load"):
        ask({"model": "local/ours"}, "hello", root=tmp_path)
    (folder / "model.onnx").write_bytes((source / "onnx" / "model.onnx").read_bytes())
    assert json.loads(ask({"model": "local/ours"}, "hello", root=tmp_path)[0].text) == expected[0].tolist()
