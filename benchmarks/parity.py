"""Whether `tracker init --from` keeps a promptfoo configuration's meaning.

Both tools run each configuration in benchmarks/parity against one loopback server. They agree if they send the same
requests, and pass and fail the same tests. promptfoo's results are kept in parity/promptfoo.json, which the tests
read too; it runs only for a configuration that is missing there.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from peers import install, machine

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))

import promptfoo_parity as shared
from model_server import ModelServer


def run_promptfoo(name, folder, server, peers):
    shutil.copytree(shared.CONFIGURATIONS / name, folder)
    options = "--no-cache --no-progress-bar --no-table --no-share --output results.json"
    machine.measure(
        [peers / "promptfoo/node_modules/.bin/promptfoo", "eval", *options.split()],
        folder,
        PROMPTFOO_DISABLE_TELEMETRY="1",
        PROMPTFOO_DISABLE_UPDATE="1",
        PROMPTFOO_FAILED_TEST_EXIT_CODE="0",
        PROMPTFOO_PYTHON=sys.executable,
        **shared.environment(server),
    )
    rows = json.loads((folder / "results.json").read_bytes())["results"]["results"]
    for row in (row for row in rows if row["failureReason"] == 2):  # An error.
        sys.exit(f"promptfoo could not run {name}: {row['error']}")
    rows.sort(key=lambda row: (row["promptIdx"], row["testIdx"]))
    return {"passes": [row["success"] for row in rows], "requests": shared.requests(server)}


def main():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llm-regression-tracker", "peers")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--node", default="node", metavar="FILE")
    parser.add_argument("--peers", type=Path, default=cache, metavar="DIR", help="where promptfoo is installed")
    options = parser.parse_args()
    names = sorted(path.name for path in shared.CONFIGURATIONS.iterdir() if path.is_dir())
    recorded = json.loads(shared.RECORDED.read_bytes()) if shared.RECORDED.exists() else {}
    missing = [name for name in names if name not in recorded]
    if missing and not machine.is_isolated():
        if not machine.can_isolate():
            sys.exit("promptfoo posts an event even with telemetry off, and there are no network namespaces here.")
        install.use_node(options.node)
        install.install("promptfoo", options.peers.absolute())
        machine.restart_isolated()
    if machine.is_isolated():
        machine.start_loopback()

    server = ModelServer()
    server.behave = shared.behave
    os.environ.update(shared.environment(server))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        for name in missing:
            server.calls.clear()
            recorded[name] = run_promptfoo(name, Path(scratch, f"promptfoo-{name}"), server, options.peers.absolute())
            lines = (f"{json.dumps(name)}: {json.dumps(recorded[name])}" for name in sorted(recorded))
            shared.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        agreeing = sum(compare(name, Path(scratch, name), server, recorded[name]) for name in names)
    server.close()
    print(f"{agreeing} of {len(names)} agree with promptfoo {install.VERSIONS['promptfoo']}.")


def compare(name, folder, server, theirs):
    server.calls.clear()
    moved, passes = shared.convert_and_run(name, folder)
    same = {"results": passes == theirs["passes"], "requests": shared.requests(server) == theirs["requests"]}
    differing = " and ".join(what for what, is_same in same.items() if not is_same)
    print(f"{name}: {f'the {differing} differ' if differing else 'agrees'}, over {len(passes)} tests", flush=True)
    for line in moved.lost:
        print(f"    {line}")
    return not differing


if __name__ == "__main__":
    main()
