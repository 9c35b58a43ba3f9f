"""Fits the Action and the workflows in ci/ to a project, and writes them into its repository."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracker import bundled, secrets
from tracker.config import CONFIG_FILES, Config, ModelConfig, load_config
from tracker.errors import UsageError
from tracker.git import file_names, git
from tracker.scaffold import starter, vendoring

_ACTION = Path(".github/actions/tracker")
_SOURCE = re.compile(r"(git\+(https|ssh|file)|https|file)://\S+")
_NAME = re.compile(r"tracker-(?=gate|review|promote|monitor|fork|comment|issue)")
_KEY_LINE = "          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}\n"
_CACHE_SECRET = "cache-secret: ${{ secrets.OPENAI_API_KEY }}"
# Any other provider of litellm reads <PROVIDER>_API_KEY.
_PROVIDER_VARIABLES = {
    "bedrock": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION_NAME"),
    "vertex_ai": ("VERTEXAI_CREDENTIALS", "VERTEXAI_PROJECT", "VERTEXAI_LOCATION"),
    "perplexity": ("PERPLEXITYAI_API_KEY",),
    "watsonx": ("WATSONX_API_KEY", "WATSONX_PROJECT_ID"),
    "ollama": (),
}
# Each team has its own address for these, which litellm reads from <PROVIDER>_API_BASE.
_OWN_ADDRESS = {
    "azure", "azure_ai", "cloudflare", "databricks", "docker_model_runner", "heroku", "hosted_vllm", "lemonade",
    "litellm_proxy", "llamafile", "lm_studio", "ollama", "openai_like", "watsonx", "xinference",
}  # fmt: skip
_SAME_VARIABLES = {"ollama_chat": "ollama", "azure_text": "azure", "text-completion-openai": "openai"}


@dataclass(frozen=True)
class Installed:
    written: list[Path]
    kept: list[Path]
    check: str
    """The name of the check to require."""
    secrets: list[str]
    variables: list[str]
    warnings: list[str]


def install(folder: Path, model: str, source: str | None = None) -> Installed:
    """Write what is missing, a starter project included. `source` is a URL that pip can install the tracker from."""
    if source is not None:
        _check_source(source)
    root = _repository(folder)
    inside = folder.resolve().relative_to(root)
    if not re.fullmatch(r"[\w ./+@-]+", inside.as_posix()):
        raise UsageError(f"A workflow cannot name the folder {inside}. Use letters, digits, spaces and . _ - + @")
    name = next((name for name in CONFIG_FILES if (folder / name).exists()), None)
    config_path = (inside / (name or CONFIG_FILES[0])).as_posix()
    prefix = "-".join(["tracker", *re.findall(r"\w+", inside.as_posix().lower()), ""])
    gate = root / ".github/workflows" / f"{prefix}gate.yml"
    if gate.exists() and config_path not in gate.read_text(encoding="utf-8"):
        raise UsageError(f"{gate} exists, and does not gate {config_path}. Rename that file or the project's folder.")

    written = [] if name else starter.init(folder, model)
    config = load_config(root / config_path, {})
    names, keys = _environment(config), _keys(config)
    stores = {name: "secrets" if name in keys else "vars" for name in names}
    local = any(block.kind == "local" for block in _models(config))
    branch = _default_branch(root)
    files = {
        gate.with_name(_NAME.sub(prefix, path.name)): _workflow(path, prefix, config_path, branch, stores).encode()
        for path in sorted((bundled.CI / "workflows").glob("*.yml"))
    }
    # Its files only work together, and projects share it.
    kept = [root / _ACTION] if (root / _ACTION / "action.yml").exists() else []
    if not kept:
        files |= {root / _ACTION / file: content for file, content in _action(source, local).items()}
    for path, content in files.items():
        if path.exists():
            kept.append(path)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            written.append(path)

    warnings = _warnings(root, config_path, config, written)
    needs = [text for text in (source, "[local]" if local else None) if text]
    if (requirements := root / _ACTION / "requirements.txt").exists():
        listed = requirements.read_text(encoding="utf-8")
        warnings += [f"{requirements} was kept, and lacks {text}. Edit it." for text in needs if text not in listed]
    return Installed(written, kept, f"{prefix}gate", keys, [name for name in names if name not in keys], warnings)


def _check_source(source: str) -> None:
    if not _SOURCE.fullmatch(source):
        raise UsageError(
            "--source should be a URL, such as git+https://HOST/PATH@COMMIT or a wheel's. "
            "A bare name could install a stranger's package."
        )
    if secrets.hide_in_url(address := source.replace("ssh://git@", "ssh://")) != address:
        raise UsageError("--source would be committed, so it must hold no login. Leave it out to copy this tracker.")


def _repository(folder: Path) -> Path:
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.is_dir())
    if not (root := git(nearest, "rev-parse", "--show-toplevel")):
        raise UsageError(f"{folder.resolve()} is in no git repository. Run `git init` at the repository's root first.")
    return Path(root).resolve()


def _default_branch(root: Path) -> str:
    if remote := git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    usual = (name for name in ("main", "master") if git(root, "rev-parse", "--verify", f"refs/heads/{name}"))
    return next(usual, None) or git(root, "branch", "--show-current") or "main"


def _models(config: Config) -> list[ModelConfig]:
    return [block for block in (config.target, config.judge, config.attacker) if block]


def _environment(config: Config) -> list[str]:
    """The variables that the models read, apart from those that a runner or the workflows set anyway."""
    names: set[str] = set()
    for block in _models(config):
        names.update(secrets.references(block.model_dump_json()))
        names.update(filter(None, [block.api_key_env]))
        names.update(_provider_variables(block) if block.kind == "litellm" else ())
    return sorted(name for name in names if not name.startswith(("GITHUB_", "RUNNER_", "MLFLOW_TRACKING_")))


def _provider_variables(block: ModelConfig) -> Iterator[str]:
    """What litellm reads for the settings that the block leaves out. An address that is set here is needed there."""
    provider, slash, _ = (block.model or "").partition("/")
    if not slash:
        provider = "anthropic" if provider.startswith("claude") else "openai"
    if not (provider := _SAME_VARIABLES.get(provider, provider)).isidentifier():
        return
    prefix = provider.upper()
    if not (block.api_key or block.api_key_env):
        yield from _PROVIDER_VARIABLES.get(provider, [f"{prefix}_API_KEY"])
    if not block.api_base:
        in_use = [name for name in (f"{prefix}_API_BASE", f"{prefix}_BASE_URL") if os.environ.get(name)]
        yield from in_use
        if not in_use and provider in _OWN_ADDRESS:
            yield f"{prefix}_API_BASE"
    if not block.api_version and (provider == "azure" or os.environ.get(f"{prefix}_API_VERSION")):
        yield f"{prefix}_API_VERSION"


def _keys(config: Config) -> list[str]:
    """The secrets among them, by name or by use. A runner prints any other variable in its log."""
    blocks = _models(config)
    sent = " ".join(block.model_dump_json(include={"api_key", "headers"}) for block in blocks)
    used = {*secrets.references(sent), *(block.api_key_env for block in blocks)}
    names = _environment(config)
    used |= {name for name in names if secrets.hide_in_url(value := os.environ.get(name, "")) != value}  # A login.
    return [name for name in names if name in used or secrets.is_credential(name)]


def _workflow(template: Path, prefix: str, config_path: str, branch: str, stores: dict[str, str]) -> str:
    text = _NAME.sub(prefix, template.read_text(encoding="utf-8"))
    text = re.sub(r"config: (\S*)tracker\.yaml", lambda m: f"config: {_quoted(m[1] + config_path)}", text)
    text = text.replace("branches: [main]", f"branches: [{_quoted(branch)}]")
    keys = (name for name, store in stores.items() if store == "secrets" and not name.endswith("_ID"))
    cache_secret = next(keys, "TRACKER_CACHE_SECRET")
    lines = "".join(f"          {name}: ${{{{ {store}.{name} }}}}\n" for name, store in stores.items())
    text = text.replace(_CACHE_SECRET, f"cache-secret: ${{{{ secrets.{cache_secret} }}}}")
    return re.sub(r"(?m)^ +env:\n(?=\n)", "", text.replace(_KEY_LINE, lines))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _action(source: str | None, local: bool) -> dict[str, bytes]:
    # The pins are those of this Python.
    python = f'default: "{sys.version_info.major}.{sys.version_info.minor}"'
    action = (bundled.CI / "action" / "action.yml").read_text(encoding="utf-8").replace('default: "3.11"', python)
    files = {"action.yml": action.encode(), "constraints.txt": vendoring.constraints().encode()}
    extra = "[local]" if local else ""
    if source:
        return files | {"requirements.txt": f"{vendoring.NAME}{extra} @ {source}\n".encode()}
    name, wheel = vendoring.wheel()
    return files | {"requirements.txt": f"./{name}{extra}\n".encode(), name: wheel}


def _warnings(root: Path, config_path: str, config: Config, written: list[Path]) -> list[str]:
    ignored = git(root, "check-ignore", *(str(path.resolve()) for path in written)) or ""
    warnings = [f"git ignores {path}. Commit it with `git add --force`." for path in ignored.splitlines()]
    patterns = (f":(glob)**/{name}" for name in CONFIG_FILES)
    for other in file_names(root, "ls-files", "--cached", "--others", "--exclude-standard", *patterns):
        with suppress(UsageError):  # Another tool's file, or another project's problem.
            if other != config_path and load_config(root / other, {}).project == config.project:
                warnings.append(f"{other} has the same `project`. Change one, or they share a comment and a baseline.")
    if target := config.target:
        if target.kind == "python":
            warnings.append("Install your application's libraries where the workflows say, and add its keys to `env`.")
        if target.kind == "url" and not (target.watch or target.version):
            warnings.append("Give the url target `watch` or `version`, or the gate cannot tell its versions apart.")
    return warnings
