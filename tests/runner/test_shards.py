"""A run in parts."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from model_server import ANSWER, REFUSAL, failure
from support import facts, prompts

import tracker


@pytest.fixture
def project(workspace, server):
    def behave(call):
        if "site" in call.prompt:
            return "Southville" if "university" in call.prompt and "site 3" in call.prompt else "Northtown"
        return REFUSAL if call.prompt.endswith("7") else ANSWER

    server.behave = behave
    workspace.write_csv("cases.csv", prompts(billing=20) + facts(10))
    workspace.configure(target={"url": server.url}, suites=[{"cases": "cases.csv", "attack": {"turns": 3}}], repeats=2)
    return workspace


def test_merged_shards_equal_one_process_and_none_may_be_missing(project, server):
    whole = tracker.run(tracker.Project(), "whole")
    calls = len(server.calls)
    for part in ("1/3", "3/3"):
        assert project.tracker("run", "--shard", part).code == 0
    missing = project.tracker("merge")
    assert (missing.code, "Shard 2/3 is missing" in missing.err) == (3, True)

    project.tracker("run", "--shard", "2/3")
    assert len(server.calls) == 2 * calls
    assert project.tracker("merge", "shards", "--name", "merged").code == 0
    merged = tracker.load_run(tracker.Project(), "merged")
    assert [replace(o, latency=0) for o in merged.observations] == [replace(o, latency=0) for o in whole.observations]
    assert (merged.usage, merged.metrics["psr"]) == (whole.usage, 0.1)
    assert [run.name for run in tracker.runs(tracker.Project())] == ["merged", "whole"]

    shutil.copytree("shards/shard-2-of-3", "shards/copy")
    assert "twice" in project.tracker("merge").err
    shutil.rmtree("shards/copy")
    project.tracker("run", "--shard", "2/3", "--set", "target.system_prompt=other")
    assert "different versions" in project.tracker("merge").err


@pytest.mark.parametrize("file", ["run.json", "cases.jsonl", "observations.parquet", "shard.json"])
def test_a_shard_that_was_cut_short_is_named(project, file):
    project.tracker("run", "--shard=1/1")
    path = Path("shards/shard-1-of-1", file)
    whole = path.read_bytes()
    for size in (0, len(whole) // 2):
        path.write_bytes(whole[:size])
        result = project.tracker("merge")
        assert (result.code, "shard-1-of-1" in result.err, "is damaged" in result.err) == (2, True, True)


def test_a_shard_with_many_unscored_samples_warns_and_merge_fails(configured, server, caplog):
    server.behave = lambda call: failure(400) if "travel" in call.prompt else ANSWER
    workspace = configured(prompts(billing=20, travel=4))
    assert [workspace.tracker(*command).code for command in (["run", "--shard=1/1"], ["merge"])] == [0, 3]
    assert "in shard 1/1 alone: The run left 4 of 24 unscored" in caplog.text


def test_shards_share_one_budget(project, server):
    results = [project.tracker("run", "--shard", f"{n}/2", "--set", "max_calls=11") for n in (1, 2)]
    assert ([result.code for result in results], len(server.calls)) == ([3, 3], 11)
    assert project.tracker("merge").code == 2
    assert project.tracker("run", "--shard", "0/2").code == 2


@pytest.mark.slow
def test_ray_gives_the_same_observations_though_a_worker_is_lost(tmp_path):
    """In a network of its own, with loopback alone, so that nothing that Ray starts can reach further."""
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], capture_output=True).returncode:
        if os.environ.get("CI"):
            pytest.fail("CI must be able to make a network namespace")
        pytest.skip("this needs unshare and ip, to make a network namespace")
    scenario = Path(__file__).parents[1] / "helpers" / "ray_scenario.py"
    done = subprocess.run([*alone, sys.executable, scenario], cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.splitlines()[-1].split() == ["same=True", "killed=1", "calls_under_budget=7", "dashboard=False"]
