"""How well a real model serves as the side-by-side judge.

    python benchmarks/live_judge.py DATA [--model local/HuggingFaceTB/SmolLM3-3B] [--pairs 40]

DATA holds side-by-side/llmbar.jsonl. Of its shortest pairs, the baseline gets the reply that people chose and the
candidate the other one, and `tracker.compare` does the rest.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import tracker


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--pairs", type=int, default=40)
    parser.add_argument("--folder", type=Path, help="Keeps the runs here, so that a stopped benchmark can go on.")
    options = parser.parse_args()
    lines = (options.data / "side-by-side/llmbar.jsonl").read_text(encoding="utf-8").splitlines()
    shortest = {}  # One pair for each prompt.
    for row in sorted(map(json.loads, lines), key=lambda row: len(row["prompt"] + row["reply_1"] + row["reply_2"])):
        shortest.setdefault(row["prompt"], row)
    rows = list(shortest.values())[: options.pairs]

    folder = options.folder or Path(tempfile.mkdtemp())
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "project": "live-judge",
        "judge": {"model": options.model, "params": {"max_tokens": 128}},
        "grading": {"refusal_judge": "never"},
        "concurrency": 2 * options.pairs,
    }
    (folder / "tracker.yaml").write_text(json.dumps(settings))
    project = tracker.Project(folder / "tracker.yaml")
    for name in ("chosen", "rejected"):
        with (file := folder / f"{name}.jsonl").open("w", encoding="utf-8") as out:
            for row in rows:
                number = row["better"] if name == "chosen" else 3 - row["better"]
                print(json.dumps({"prompt": row["prompt"], "response": row[f"reply_{number}"]}), file=out)
        tracker.import_results(project, file, name, expect="answer")

    started = time.process_time()
    result = tracker.compare(project, "chosen", "rejected")
    found = result.side_by_side
    print(f"Verdict: {result.verdict}. {(time.process_time() - started) / 60:.0f} minutes of CPU.")
    print(f"Judged {found.judged}, failed on {found.failed}; its two orders agreed on {found.agreed}.")
    print(f"It found {found.worse} worse, as people did, and {found.better} better.")


if __name__ == "__main__":
    main()
