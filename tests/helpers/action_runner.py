"""Runs a workflow's own steps as GitHub would. GitHub's own actions, and the package index, are stood in for."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

# Makes an environment that borrows this one's libraries, so that only the tracker's own wheel is installed.
_PYTHON = f"""#!/bin/sh -e
"{sys.executable}" "$@" --without-pip
site=$(echo "$4"/lib/*/site-packages)
echo "{sysconfig.get_path("purelib")}" > "$site/libraries.pth"
touch "$site/pip.py"
printf '#!/bin/sh\\nexec "{sys.executable}" -m uv "$@" --no-deps --offline' > "$4/bin/uv"
chmod +x "$4/bin/uv"
"""
_TOKEN = re.compile(r"'[^']*'|!(?!=)|&&|\|\||(?<![\w-])[a-z][\w.-]*(?:\(\))?")
_WORDS = {"!": "not ", "&&": "and", "||": "or", "always()": "True", "cancelled()": "False"}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def evaluate(expression, context):
    def translate(match):
        if match[0].startswith("'") or match[0] in _WORDS:
            return _WORDS.get(match[0], match[0])
        value = context
        for key in match[0].split("."):
            value = value.get(key, "") if value else ""
        return repr(value)

    return eval(f"({_TOKEN.sub(translate, expression)})")


def fill(value, context):
    if not isinstance(value, str):
        return json.dumps(value)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: fill(evaluate(match[1], context), None), value)


def _filled(mapping, context):
    return {key: fill(value, context) for key, value in (mapping or {}).items()}


def _is_due(condition, context, failed):
    condition = condition.removeprefix("${{").removesuffix("}}")
    return (not failed or re.search(r"always\(|cancelled\(", condition)) and evaluate(condition or "1", context)


@dataclass
class Job:
    workspace: Path
    failed: bool = False
    log: str = ""
    steps: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    restored: list = field(default_factory=list)


class Runner:
    """`origin` is the repository on GitHub. Caches and artifacts outlast a job, and nothing else does.

    `seeds` are files that each checkout gets besides, to save the time of making them.
    """

    def __init__(self, folder, origin, github, seeds):
        self.folder, self.origin, self.github, self.seeds = folder, origin, github, seeds
        self.caches, self.artifacts, self.is_full, self.is_private = {}, {}, False, True
        self.python = folder / "python"
        self.python.write_text(_PYTHON)
        self.python.chmod(0o755)

    def run(self, name, event, ref="main", *, payload=None, read_only=False, **contexts):
        """The jobs that were not skipped, by id. `contexts` are secrets, vars and inputs."""
        workflow = yaml.safe_load(git(self.origin, "show", f"{ref}:.github/workflows/{name}.yml"))
        assert event in workflow[True]  # YAML reads `on` as true.
        self.github.start_run(event)
        if event == "push":
            Path(self.github.environment["GITHUB_EVENT_PATH"]).write_text(json.dumps(payload or {}))
        self._ref, variables = ref, self.github.environment
        about = {key.removeprefix("GITHUB_").lower(): value for key, value in variables.items()}
        details = {"repository": {"default_branch": "main", "private": self.is_private}, **(payload or {})}
        context = {"github": about | {"event": details, "ref_name": ref}, "needs": {}, **contexts}
        jobs = {}
        for key, spec in workflow["jobs"].items():
            context["needs"][key] = {"result": "skipped"}
            if _is_due(spec.get("if", ""), context, any(job.failed for job in jobs.values())):
                self.github.permissions = spec["permissions"]
                if read_only:
                    self.github.read_only()
                job = jobs[key] = self._start()
                scope = context | {"steps": job.steps}
                job.failed = self._steps(job, spec["steps"], scope, _filled(workflow.get("env"), context))
                hidden = contexts.get("secrets", {}).values()
                outputs = _filled(spec.get("outputs"), scope).items()
                job.outputs = {name: text for name, text in outputs if not any(one in text for one in hidden)}
                context["needs"][key] = {"outputs": job.outputs, "result": "failure" if job.failed else "success"}
        return jobs

    def _start(self):
        for name in ("workspace", "temp"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir()
        return Job(self.folder / "workspace")

    def _steps(self, job, steps, context, inherited):
        failed = False
        for step in steps:
            result = {"outcome": "skipped", "outputs": {}}
            if _is_due(step.get("if", ""), context, failed):
                env, given = inherited | _filled(step.get("env"), context), _filled(step.get("with"), context)
                if "run" in step:
                    broke, outputs = self._shell(job, step, env)
                elif step["uses"].startswith("./"):
                    broke, outputs = self._composite(job, job.workspace / step["uses"], given, context, env)
                else:
                    name = re.sub(r"\W", "_", step["uses"].removeprefix("actions/").partition("@")[0])
                    outputs = getattr(self, f"_{name}")(job, given) or {}
                    broke = "error" in outputs
                result = {"outcome": "failure" if broke else "success", "outputs": outputs}
                failed |= broke and not step.get("continue-on-error")
            context["steps"][step.get("id")] = result
        return failed

    def _shell(self, job, step, env):
        output = self.folder / "output"
        output.write_text("")
        # As on GitHub, a step has the token only if it asks for it.
        variables = {key: value for key, value in self.github.environment.items() if key != "GITHUB_TOKEN"}
        runner = {"RUNNER_TEMP": self.folder / "temp", "RUNNER_OS": "Linux", "RUNNER_ARCH": "X64"}
        done = subprocess.run(
            ["bash", "-e", *(["-o", "pipefail"] if "shell" in step else []), "-c", step["run"]],
            cwd=job.workspace,
            env={"PATH": os.environ["PATH"], "HOME": self.folder, "GITHUB_OUTPUT": output} | runner | variables | env,
            capture_output=True,
            text=True,
        )
        job.log += done.stdout + done.stderr
        return done.returncode != 0, dict(line.split("=", 1) for line in output.read_text().splitlines())

    def _composite(self, job, folder, given, outer, env):
        action = yaml.safe_load((folder / "action.yml").read_text())
        assert given.keys() <= action["inputs"].keys()
        defaults = {name: fill(spec["default"], outer) for name, spec in action["inputs"].items()}
        context = {"github": outer["github"], "inputs": defaults | given, "steps": {}}
        failed = self._steps(job, action["runs"]["steps"], context, env | {"GITHUB_ACTION_PATH": folder})
        return failed, {name: fill(spec["value"], context) for name, spec in action["outputs"].items()}

    def _checkout(self, job, given):
        folder, depth = job.workspace / given.get("path", ""), int(given.get("fetch-depth", 1))
        git(job.workspace, "init", folder)
        git(
            folder, "fetch", *([f"--depth={depth}"] if depth else []), self.origin.as_uri(), given.get("ref", self._ref)
        )
        git(folder, "checkout", "--detach", "FETCH_HEAD")
        for name, source in self.seeds.items():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(source, folder / name)

    def _setup_python(self, job, given):
        return {"python-path": str(self.python)}

    def _cache_save(self, job, given):
        assert given["key"] not in self.caches, "a cache is never replaced"
        self.caches[given["key"]] = self._keep(job.workspace / given["path"])

    def _cache_restore(self, job, given):
        prefixes = (given["key"], *given.get("restore-keys", "").split())
        if key := next((key for prefix in prefixes for key in reversed(self.caches) if key.startswith(prefix)), None):
            shutil.copytree(self.caches[key], job.workspace / given["path"], symlinks=True, dirs_exist_ok=True)
            job.restored.append(key)
        return {"cache-hit": json.dumps(key == given["key"]), "cache-matched-key": key or ""}

    def _upload_artifact(self, job, given):
        if self.is_full:
            return {"error": "Artifact storage quota has been hit."}
        if Path(given["path"]).is_dir():
            self.artifacts[given["name"]] = self._keep(given["path"])
            return {"artifact-id": "1"}
        return {}

    def _download_artifact(self, job, given):
        if given["name"] not in self.artifacts:
            return {"error": "Artifact not found."}
        shutil.copytree(self.artifacts[given["name"]], given["path"])
        return {}

    def _keep(self, path):
        return shutil.copytree(path, Path(tempfile.mkdtemp(dir=self.folder), "kept"), symlinks=True)
