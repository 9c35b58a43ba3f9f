"""Makes a model block of a promptfoo provider."""

import json
import re
from typing import Any

from tracker import files, secrets
from tracker.datasets.tables.cells import excerpt
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.code import Code, is_trim
from tracker.scaffold.promptfoo.credentials import from_environment
from tracker.scaffold.promptfoo.notes import Notes
from tracker.scaffold.promptfoo.source import FILE, Source
from tracker.templates import fill, placeholders

Block = dict[str, Any]

_VENDORS = {
    **{name: name for name in ("openai", "anthropic", "azure", "bedrock", "cerebras", "cohere", "deepseek", "groq")},
    **{name: name for name in ("mistral", "openrouter", "perplexity", "xai")},
    "azureopenai": "azure",
    "fireworks": "fireworks_ai",
    "google": "gemini",
    "litellm": "litellm_proxy",
    "ollama": "ollama_chat",
    "togetherai": "together_ai",
    "vertex": "vertex_ai",
}
_MODES = re.compile(r"(chat|messages|responses|converse|completion|embeddings?):")
_NOT_CHAT = re.compile(r"(assistant|agents?|image|video|realtime|audio|transcription|moderation|kb|live|chatkit)[:-]")
_KEYS = {"apiKey": "api_key", "apiKeyEnvar": "api_key_env", "apiBaseUrl": "api_base", "apiVersion": "api_version"}
_PARAMS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "stop")},
    **{name: name for name in ("frequency_penalty", "presence_penalty", "response_format", "reasoning_effort")},
    **{name: name for name in ("thinking", "tool_choice", "parallel_tool_calls", "verbosity")},
    **dict.fromkeys(("maxOutputTokens", "max_output_tokens", "num_predict"), "max_tokens"),
    "topP": "top_p",
    "topK": "top_k",
    "region": "aws_region_name",
}
_DUMPED = re.compile(r"\{\{\s*(\w+)\s*\|\s*dump\s*\}\}")
_PATH = re.compile(r"(?:json|data)((?:\??\.\w+|\[\d+\])*);?")


def read_provider(given: Any, place: str, source: Source, code: Code, notes: Notes) -> Block:
    if isinstance(given, dict) and "id" not in given and len(given) == 1:  # {"openai:gpt-4o": {config: ...}}
        ((name, rest),) = given.items()
        given = (rest or {}) | {"id": name}
    given = {"id": given} if isinstance(given, str) else dict(given)
    name = str(given.pop("id"))
    if is_trim(given.get("transform")):
        del given["transform"]
    if given.get("transform"):
        raise UsageError("its transform is code that changes each reply, and the checks would differ without it.")
    config = files.typed(source.loaded(given.pop("config", None)) or {}, keep_words=True)
    if re.match(r"https?(://|$)", name):
        block = _endpoint(name, config)
    elif re.fullmatch(rf"({FILE}|python:).+\.py(:\w+)?", name):
        loader = code.loader(*source.script(name.removeprefix("python:"), "call_api"))
        block = {"python": code.add("reply", f"provider({loader})"), "params": dict(config)}
        config.clear()
        notes.change(place, "what it returns beside its output is stored as the reply's context, for code to read.")
    elif name == "echo":
        block = {"python": code.add("reply", "lambda prompt: prompt")}
    else:
        block = _model(name, config, source)
        if "tools" in block:
            notes.change(place, "text assertions no longer see tool calls. Check those with tool_call.")
    if place.startswith("provider"):
        code.has_structured_output |= "url" in block or "json_schema" in str(
            block.get("params", {}).get("response_format")
        )
    for key in [*config, *(key for key in given if key != "label")]:
        notes.lose(place, f"the setting {key} is left out.")
    block = from_environment({key: value for key, value in block.items() if value}, notes, place)
    if "{{" in json.dumps([value for key, value in block.items() if key != "request"]):
        notes.lose(place, "a {{name}} in its settings is not filled in from each test. Write its value.")
    return dict(block)


def with_settings(target: Block, config: Block, place: str, source: Source, notes: Notes) -> Block:
    """The target with a prompt's own `config`, which wins over its provider's."""
    rest = dict(config)
    params = _params(rest, source) if "model" in target else {}
    for key in rest:
        notes.lose(place, f"the setting {key} is left out.")
    return target | {"params": target.get("params", {}) | params} if params else target


def _params(config: Block, source: Source) -> Block:
    """Takes them out of `config`."""
    params = {ours: source.loaded(config.pop(theirs)) for theirs, ours in _PARAMS.items() if theirs in config}
    if f'"{FILE}' in json.dumps(params):
        raise UsageError("a file is named inside its settings. Write that part out.")
    return dict(files.typed(params))


def _model(name: str, config: Block, source: Source) -> Block:
    """Takes out of `config` what it uses."""
    vendor, _, model = name.partition(":")
    if name.startswith(FILE):
        source.paths(name)
    if vendor not in _VENDORS or _NOT_CHAT.match(model):
        kind = excerpt(vendor)
        raise UsageError(f"there is no match for the kind {kind}. Put an endpoint or a function before it.")
    model = _MODES.sub("", model, count=1) if _MODES.match(model) else model
    if not (model := config.pop("model", None) or model):
        raise UsageError("it names no model.")
    block = {"model": f"{_VENDORS[vendor]}/{model}"}
    if host := config.pop("apiHost", None):
        block["api_base"] = f"https://{host}/v1" if vendor == "openai" else f"https://{host}"
    block |= {ours: str(config.pop(theirs)) for theirs, ours in _KEYS.items() if theirs in config}
    if vendor == "ollama" and "api_base" in block:  # litellm adds /api/chat to the server's root.
        block["api_base"] = re.sub(r"/(v1|api)/?$", "", block["api_base"])
    config |= config.pop("generationConfig", {})
    params = _params(config, source)
    if vendor == "openai" and re.match(r"gpt-[34]", model):  # promptfoo's defaults, for models that do not reason.
        params = {"temperature": 0} | ({} if "max_completion_tokens" in params else {"max_tokens": 1024}) | params
    tools = files.typed(source.items(config.pop("tools", None)), keep_words=True)
    extras = {"headers": config.pop("headers", None), "params": params | config.pop("passthrough", {})}
    return block | extras | ({"tools": tools} if tools else {})


def _endpoint(name: str, config: Block) -> Block:
    body = config.pop("body", None)
    if isinstance(body, str) and re.match(r'\s*\{\s*"', body):
        body = files.typed(files.parse_json(_DUMPED.sub(r'"{{\1}}"', body), "its body"), keep_words=True)
    if changing := config.keys() & {"transformRequest", "queryParams"}:
        raise UsageError(f"its {min(changing)} changes the request. Write that into its url or body.")
    if str(config.pop("method", "POST")).upper() != "POST" or not isinstance(body, dict):
        raise UsageError("only a POST with a JSON body is sent. Call the endpoint from a Python target.")
    reading = config.pop("transformResponse", None) or config.pop("responseParser", None) or "json"
    if not (path := _PATH.fullmatch(reading.strip())):
        raise UsageError("its transformResponse is JavaScript. Make it a plain path, such as json.reply.")
    block = {"url": config.pop("url", name), "headers": config.pop("headers", None)}
    if re.search(r"\{\{(?!\s*env\.\w+\s*\}\})", json.dumps(block)):
        raise UsageError("its address or a header changes with each test. Call the endpoint from a Python target.")
    if re.search(r"\{%|\{\{[^{}]*[|(]", json.dumps(body)):
        raise UsageError("its body has a filter, a condition or a loop. Only {{name}} is filled in.")
    names = {n: f"{{{{variables.{n}}}}}" for n in placeholders(json.dumps(body)) if not re.match(r"prompt$|env\.", n)}
    request = secrets.map_text(body, lambda text: fill(text, names, str))
    return block | {"request": request, "reply_path": path[1].replace("?", "").lstrip(".") or "$"}
