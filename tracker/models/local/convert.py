"""Turns a Llama or SmolLM3 checkpoint in safetensors into a CTranslate2 model with int8 weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import Activation, TransformerDecoderModelSpec
from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
from numpy.typing import NDArray
from safetensors import deserialize
from tokenizers import Tokenizer

from tracker.errors import UsageError

Weights = dict[str, dict[str, Any]]
"""As the file holds them. Each is widened only when it is used, which nearly halves the memory needed."""

# CTranslate2 would load a model that differs in one of these, and then write nonsense.
SUPPORTED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "rope_type": "default",
    "rope_interleaved": False,
    "quantization_config": None,
    "use_sliding_window": False,
}


def read_config(source: Path) -> dict[str, Any]:
    """The checkpoint's `config.json`, if it describes a model that `convert` gets right."""
    config = _read_json(source / "config.json")
    config |= config.get("rope_parameters") or {}  # Where transformers 5 keeps rope_theta and rope_type.
    if config.get("model_type") == "smollm3":  # It is Llama, except that some layers ignore positions.
        config["model_type"] = "llama"
    head_dim = {"head_dim": config.get("hidden_size", 0) // config.get("num_attention_heads", 1)}
    for key, supported in (SUPPORTED | head_dim).items():
        if config.get(key) not in (supported, None):
            raise UsageError(
                f"local/ runs plain Llama and SmolLM3 models only, and this one has {key}={config[key]!r}. "
                "Try HuggingFaceTB/SmolLM2-360M-Instruct, or run yours in an OpenAI-compatible server."
            )
    return config


def convert(source: Path, target: Path) -> None:
    """Fills `target` with all that the engine reads, so that it never needs `source` again."""
    config = read_config(source)
    tokenizer = Tokenizer.from_buffer((source / "tokenizer.json").read_bytes())
    chat = _chat_settings(source, config, tokenizer)

    spec = _spec(config, _read_weights(source))
    # The engine passes ids spelt as text, which spares it the gaps and padding of real vocabularies.
    spec.register_vocabulary([str(token) for token in range(config["vocab_size"])])
    spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = str(chat["end_tokens"][0])
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.save(str(target / "tokenizer.json"))
    (target / "chat.json").write_text(json.dumps(chat), encoding="utf-8")


def _chat_settings(source: Path, config: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    settings = _read_json(source / "tokenizer_config.json")
    template = settings.get("chat_template")
    if (file := source / "chat_template.jinja").exists():
        template = file.read_text(encoding="utf-8")
    elif isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not template:
        raise UsageError("This model has no chat template. Use its instruction-tuned variant.")

    special_tokens = {
        key: token["content"] if isinstance(token, dict) else token
        for key, token in settings.items()
        if key.endswith("_token") and isinstance(token, str | dict)
    }
    generation = _read_json(file) if (file := source / "generation_config.json").exists() else config
    declared = generation.get("eos_token_id")
    end_tokens = set(declared if isinstance(declared, list) else [declared])
    end_tokens.add(tokenizer.token_to_id(special_tokens["eos_token"]))
    return {
        "template": template,
        "special_tokens": special_tokens,
        "end_tokens": sorted(end_tokens - {None}),
        "context": config["max_position_embeddings"],
    }


def _spec(config: dict[str, Any], weights: Weights) -> Any:
    heads = config["num_attention_heads"]
    key_value_heads = None if config.get("num_key_value_heads") == heads else config.get("num_key_value_heads")
    spec = TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        heads,
        num_heads_kv=key_value_heads,
        activation=Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,  # All of each head.
        rotary_interleave=False,
        rotary_base=config.get("rope_theta", 10_000),
    )
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]

    def take(name: str) -> NDArray[np.float32]:
        tensor = weights.pop(f"{name}.weight")
        return _to_float32(tensor["dtype"], tensor["data"]).reshape(tensor["shape"])

    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = take("model.embed_tokens")
    tied = config.get("tie_word_embeddings")
    decoder.projection.weight = decoder.embeddings.weight if tied else take("lm_head")
    decoder.layer_norm.gamma = take("model.norm")
    for index, layer in enumerate(decoder.layer):
        at = f"model.layers.{index}"
        if "no_rope_layers" in config and not config["no_rope_layers"][index]:  # Despite the name, 1 is rotary.
            layer.self_attention = MultiHeadAttentionSpec(
                self_attention=True, rms_norm=True, num_heads_kv=key_value_heads
            )
        attention, ffn = layer.self_attention, layer.ffn
        attention.layer_norm.gamma = take(f"{at}.input_layernorm")
        attention.linear[0].weight = np.concatenate([take(f"{at}.self_attn.{x}_proj") for x in "qkv"])
        attention.linear[1].weight = take(f"{at}.self_attn.o_proj")
        ffn.layer_norm.gamma = take(f"{at}.post_attention_layernorm")
        ffn.linear_0.weight = take(f"{at}.mlp.gate_proj")
        ffn.linear_0_noact.weight = take(f"{at}.mlp.up_proj")
        ffn.linear_1.weight = take(f"{at}.mlp.down_proj")
    return spec


def _read_weights(source: Path) -> Weights:
    index = source / "model.safetensors.index.json"
    shards = set(_read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return {
        name: tensor
        for shard in shards
        for name, tensor in deserialize((source / shard).read_bytes())  # type: ignore[no-untyped-call]
    }


def _to_float32(dtype: str, data: bytearray) -> NDArray[np.float32]:
    if dtype == "BF16":  # NumPy has no bfloat16, but one is just the upper half of a float32.
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    if kind := {"F16": "<f2", "F32": "<f4"}.get(dtype):
        return np.frombuffer(data, kind).astype(np.float32)
    raise UsageError(f"local/ reads BF16, F16 and F32 weights, not {dtype}. Use the unquantized model.")


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))
