"""The local transport, on a real model. The first run downloads 270 MB."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tracker.errors import CallFailed, UsageError
from tracker.models.base import Reply
from tracker.models.local import LocalTransport

pytest.importorskip("ctranslate2", reason="needs the `local` extra")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "What is the capital of France?"


def ask(*questions: str, model: str = MODEL, **params: Any) -> list[Reply]:
    async def send_all(transport: LocalTransport) -> list[Reply]:
        return await asyncio.gather(*(transport.send([{"role": "user", "content": q}]) for q in questions))

    return asyncio.run(send_all(LocalTransport(model, params)))


def python(code: str, **env: str) -> str:
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A one-layer checkpoint, untied and in two shards, whose output layer can only say "Paris"."""
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "model"
    folder.mkdir()
    Tokenizer(models.WordLevel({"<end>": 0, "?": 1, "Paris": 2}, "?")).save(str(folder / "tokenizer.json"))
    projections = [f"self_attn.{x}" for x in "qkvo"] + [f"mlp.{x}" for x in ("gate", "up", "down")]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    shards: dict[str, dict[str, Any]] = {
        "model-1.safetensors": {f"model.layers.0.{x}_proj.weight": np.zeros((8, 8)) for x in projections},
        "model-2.safetensors": {f"model.{norm}.weight": np.ones(8) for norm in norms}
        | {"model.embed_tokens.weight": np.ones((3, 8)), "lm_head.weight": np.outer([0, 0, 1], np.ones(8))},
    }
    for shard, weights in shards.items():
        save_file({name: weight.astype(np.float16) for name, weight in weights.items()}, folder / shard)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 3}
    files = {
        "config": {"model_type": "llama", "rms_norm_eps": 1e-5, "max_position_embeddings": 8, **sizes},
        "tokenizer_config": {"eos_token": "<end>", "chat_template": "{{ messages[0].content }}"},
        "model.safetensors.index": {"weight_map": {name: at for at in shards for name in shards[at]}},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def test_smollm3_runs_with_thinking_off(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "smollm3", "no_rope_layers": [0]}
    template = "{% generation %}{{ strftime_now('%Y') if enable_thinking is false else fail() }}{% endgeneration %}"
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(template)
    assert ask("?", model=str(folder), max_tokens=1)[0].text == "Paris"


@pytest.mark.slow
def test_answers_a_known_question() -> None:
    [reply] = ask(CAPITAL)
    assert "Paris" in reply.text
    assert "<|" not in reply.text
    assert (reply.finish, reply.served_model, reply.cost, reply.tokens_in) == ("complete", MODEL, 0, 37)
    assert len(reply.served_fingerprint or "") == 40


@pytest.mark.slow
def test_a_reply_is_cut_off_at_max_tokens() -> None:
    [reply] = ask("Tell me a long story.", max_tokens=5)
    assert (reply.finish, reply.tokens_out) == ("cut_off", 5)


@pytest.mark.slow
def test_a_greedy_reply_does_not_depend_on_its_batch_mates() -> None:
    topics = ["cats", "rain", "music", "the sea", "old trains", "a long walk in the hills"]
    questions = [f"Write a story about {topic}." for topic in topics]
    assert ask(*questions, max_tokens=24) == [ask(question, max_tokens=24)[0] for question in questions]


@pytest.mark.slow
def test_sampled_replies_vary() -> None:
    replies = ask(*["Write a story."] * 6, max_tokens=12, temperature=1.2, top_p=0.95)
    assert len({reply.text for reply in replies}) > 1


@pytest.mark.slow
def test_a_cancelled_call_leaves_its_batch_mate_alone() -> None:
    async def race(transport: LocalTransport) -> Reply:
        messages = [{"role": "user", "content": "Tell me a long story."}]
        dropped, kept = (asyncio.create_task(transport.send(messages)) for _ in range(2))
        await asyncio.sleep(0.2)
        dropped.cancel()
        return await kept

    kept = asyncio.run(race(LocalTransport(MODEL, {"max_tokens": 24})))
    assert [kept] == ask("Tell me a long story.", max_tokens=24)


@pytest.mark.slow
def test_a_prompt_longer_than_the_context_fails_for_good() -> None:
    with pytest.raises(CallFailed, match="context holds 8,192") as caught:
        ask("word " * 9000)
    assert not caught.value.transient


@pytest.mark.parametrize("params", [{"seed": 1}, {"max_tokens": 0}, {"temperature": "hot"}, {"top_p": 2}])
def test_wrong_params_are_named(params: dict[str, Any]) -> None:
    with pytest.raises(UsageError, match=f"max_tokens, temperature, top_p .{next(iter(params))}"):
        LocalTransport(MODEL, params)


@pytest.mark.slow
def test_offline_only_a_converted_model_starts(tmp_path: Path) -> None:
    LocalTransport(MODEL, {})
    start = f"from tracker.models.local import LocalTransport; LocalTransport({MODEL!r}, {{}}); print('up')"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert python(start, **offline) == "up\n"
    assert "ModelUnavailable: Could not download" in python(start, **offline, XDG_CACHE_HOME=str(tmp_path))


@pytest.mark.slow
def test_a_missing_extra_says_how_to_install_it() -> None:
    output = python(
        "import sys; sys.modules['ctranslate2'] = None\n"
        "from tracker.models.local import LocalTransport; LocalTransport('a/b', {})"
    )
    assert "UsageError" in output
    assert 'pip install ".[local]"' in output


def test_a_sharded_untied_folder_runs_to_the_end_of_its_context(folder: Path) -> None:
    [reply] = ask("?", model=str(folder))
    assert (reply.text.split(), reply.finish, reply.served_fingerprint) == (["Paris"] * 7, "cut_off", None)


@pytest.mark.parametrize(
    "change",
    [{"model_type": "gpt2"}, {"rope_scaling": {"factor": 8}}, {"rope_parameters": {"rope_type": "yarn"}}],
)
def test_an_unsupported_model_is_refused(folder: Path, change: dict[str, Any]) -> None:
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UsageError, match="plain Llama and SmolLM3 models only"):
        LocalTransport(str(folder), {})


def test_a_changed_folder_is_not_answered_for_by_the_cache(folder: Path) -> None:
    LocalTransport(str(folder), {})
    (folder / "model-2.safetensors").write_bytes(b"truncated")
    with pytest.raises(UsageError, match="not a complete Llama model"):
        LocalTransport(str(folder), {})
    shutil.rmtree(folder)
    with pytest.raises(UsageError, match="has no config"):
        LocalTransport(str(folder), {})
