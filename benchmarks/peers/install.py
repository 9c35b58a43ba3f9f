"""Installs the peers from their registries, once for each version."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

VERSIONS = {"inspect": "0.3.298", "promptfoo": "0.126.0"}
OPENAI = "openai==3.76.1"  # Inspect leaves the provider's client to its user.
NODE = (22, 22)


def use_node(node):
    """Put Node first on PATH, where npm and promptfoo look for it."""
    mend = f"promptfoo needs Node {NODE[0]}.{NODE[1]} or later. Put one on PATH, or name it with --node."
    if not (found := shutil.which(node)):
        sys.exit(f"There is no {node}. {mend}")
    version = subprocess.check_output([found, "--version"], text=True).strip()
    if tuple(map(int, version.removeprefix("v").split(".")[:2])) < NODE:
        sys.exit(f"{found} is {version}. {mend}")
    os.environ["PATH"] = f"{Path(found).absolute().parent}{os.pathsep}{os.environ['PATH']}"


def install(name, peers):
    folder = peers / name
    stamp = folder / f"installed-{VERSIONS[name]}"
    if stamp.exists():
        return
    print(f"Installing {name} {VERSIONS[name]} in {folder}", flush=True)
    steps = {
        "inspect": [
            [sys.executable, "-m", "venv", folder],
            [folder / "bin/python", "-m", "pip", "install", "--quiet", f"inspect-ai=={VERSIONS[name]}", OPENAI],
        ],
        "promptfoo": [["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", f"{name}@{VERSIONS[name]}"]],
    }
    for step in steps[name]:
        if not shutil.which(step[0]) or subprocess.run(step).returncode:
            sys.exit(f"Could not install {name} with: {' '.join(map(str, step))}")
    stamp.touch()
