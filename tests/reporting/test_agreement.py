"""Every page gives one verdict and one figure for each quantity, and no figure contradicts a status."""

import random
import re
import zipfile
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from comparisons import changed, scored
from model_server import ANSWER, REFUSAL
from support import prompts, refusal_run

import tracker
from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Comparison, Policy
from tracker.reporting import html, markdown, phrases
from tracker.reporting.comment import comment

FIGURE = r"(?:[-+<]?\d[\d,]*(?:\.\d+)?%?|over 0|under 0)"
BEYOND_NOISE = ("regression", "improvement", "tolerated", "waived", "not counted")
ON_THE_COVER = {
    "worse": "regression",
    "better": "improvement",
    "worse, but tolerated": "tolerated",
    "looks worse, and was not settled": "looks worse",
    "worse at first, but not when asked again": "unconfirmed",
    "moved, but not counted as better": "not counted",
    "too few cases to tell": "too few cases",
    "no change beyond noise": "unchanged",
    "has tests that broke": "broke",
}
NAMES = ("n", "before", "after", "change", "low", "high", "worse", "better", "p")


def row(figures, status, names=NAMES):
    """A check's figures by name. One whose tests broke has no range, and a dash stands for no p."""
    found = re.findall(f"{FIGURE}|–", figures)
    if "broke" in status:
        names = [name for name in names if name not in ("low", "high")]
    return dict(zip(names, found, strict=True)) | {"status": re.sub(r"^[^a-z]*", "", status).strip()}


def key(metric, category):
    return metric if category in (None, "overall", "Overall") else f"{metric}/{category}"


def from_terminal(text):
    rows, metric = {}, None
    for indent, name, figures, status in re.findall(
        r"(?m)^( *)([\w.]+) +(\d+ +[\d.]+% .*(?:\d{3}|–)) +(\w.*?) *$", text
    ):
        metric = metric if indent else name
        rows[key(metric, name if indent else None)] = row(figures, status)
    return re.search(r"(?m)^ (PASS|REGRESSION|INCONCLUSIVE)", text)[1], rows


def from_comment(text):
    lines = re.findall(r"(?m)^\| `(.+?)`<br><sub>(\w+), (\d+) cases?</sub> \| (.+?) \| (.*)$", text)
    rows = {key(metric, part): row(f"{n} {unescape(figures)}", status) for metric, part, n, status, figures in lines}
    return re.match(r"## \S+ (\w+)", text)[1], rows


def from_report(page, path):
    page.goto(path.as_uri())
    lines = page.evaluate(
        """[...document.querySelectorAll("#checks tr.check")].map((row) =>
             [row.parentElement.querySelector("b"), ...row.children].map((cell) => cell.textContent))"""
    )
    rows = {key(metric, part): row(" ".join(cells), status) for metric, part, *cells, status in lines}
    return re.search(r"\w+", page.inner_text("h1"))[0], rows


def from_junit(path):
    said = {
        case.get("name"): case[0].text for case in ElementTree.parse(path).iterfind(".//*[@classname='test.baseline']")
    }
    names = ("before", "after", "change", "low", "high", "worse", "n", "better", "p")
    rows = {name: row(*reversed(text.split(": ", 1)), names) for name, text in said.items()}
    return re.match(r"\w+", ElementTree.parse(path).find(".//*[@name='verdict']/*").text)[0], rows


def from_cover(page, bundle):
    with zipfile.ZipFile(bundle) as files:
        page.goto(Path(files.extract("cover.html", bundle.parent)).as_uri())
    rows, metric = {}, None
    for line in page.locator("table", has_text="Finding").locator("tr").all_inner_texts()[1:]:
        name, *figures, finding = (cell.strip() for cell in line.split("\t"))
        part = name.removeprefix("in ") if name.startswith("in ") else None
        metric = metric if part else re.search(r"(\S+); \w+ is better", name)[1]
        rows[key(metric, part)] = row(" ".join(figures), ON_THE_COVER[finding], NAMES[:3])
    return re.search(r"Verdict: (\w+)", page.inner_text(".verdict"))[1], rows


def from_mlflow(comparison):
    """A run's metrics are its first pass, so a check that took in the recheck's samples is another quantity."""
    client = tracker.Project().store.connection.client
    old, new = (client.get_run(run.run_id).data for run in (comparison.baseline, comparison.candidate))
    rows = {
        check.key: {
            side: f"{data.metrics[check.key]:.1%}"
            for side, data in (("before", old), ("after", new))
            if check.key in data.metrics
        }
        for check in comparison.checks
        if not check.extra_samples
    }
    assert comparison.reasons[0][:30] in new.tags["mlflow.note.content"].replace("\\", "")
    return new.tags["tracker.verdict"], rows


def assert_consistent(comparison):
    """Of each check's range, p and status, and of a bound that a reason quotes."""
    for check in (check for check in comparison.checks if check.full_status != "broken"):
        ends = phrases.change_range(check).split(" to ")
        low, high = ({"over 0": 1e-9, "under 0": -1e-9}.get(end) or float(end) for end in ends)
        is_small = check.shown_p is not None and check.shown_p <= comparison.policy.alpha
        assert (low > 0 or high < 0) == is_small == (check.full_status in BEYOND_NOISE), check
        assert check.shown_range[0] <= check.difference <= check.shown_range[1]
        for reason in (reason for reason in comparison.grounds if reason.check == check.key):
            if bound := re.search(r"up to ([\d.]+)", reason.text):
                assert float(bound[1]) == (-low if check.range else high)


@pytest.mark.parametrize("seed", range(8))
def test_every_page_of_a_gate_gives_the_same_verdict_and_figures(workspace, server, page, monkeypatch, seed):
    dice = random.Random(seed)
    cases = prompts(**{name: dice.choice([4, 12, 30]) for name in ("billing", "travel")})
    chances = {"old": dice.choice([0, 0, 0.4]), "new": [0, 0.1, 0.6, 0.03][seed % 4]}
    refused = {name: {case["prompt"] for case in cases if dice.random() < share} for name, share in chances.items()}
    server.behave = lambda call: REFUSAL if call.prompt in refused[call.system] else f"{call.prompt}: {ANSWER}"
    workspace.write_csv("cases.csv", cases)
    workspace.configure(
        target={"url": server.url, "version": "1", "system_prompt": "old"},
        suites=[{"cases": "cases.csv", **({} if seed >= 4 else {"critical": False})}],
    )
    monkeypatch.setenv("COLUMNS", "200")
    workspace.tracker("promote")
    gate = workspace.tracker("gate", "--name", "new", "--set", "target.system_prompt=new", "--all", "--out", "out")
    assert workspace.tracker("audit", "export", "baseline", "new", "--out", "bundle.zip").code == 0
    out = workspace.path / "out"
    comparison = Comparison.model_validate_json((out / "comparison.json").read_text())

    pages = {
        "terminal": from_terminal(gate.out),
        "comment": from_comment((out / "comment.md").read_text()),
        "report": from_report(page, out / "report.html"),
        "junit": from_junit(out / "junit.xml"),
        "cover": from_cover(page, workspace.path / "bundle.zip"),
        "mlflow": from_mlflow(comparison),
    }
    assert_consistent(comparison)
    whole = pages["report"][1]
    assert whole.keys() == {check.key for check in comparison.checks}
    for name, (verdict, rows) in pages.items():
        assert (verdict.lower(), bool(rows)) == (comparison.verdict, True), name
        assert rows == {check: {part: whole[check][part] for part in some} for check, some in rows.items()}, name


def generated(seed):
    """Two runs with refusals and a score, in which each category moves its own way."""
    dice = random.Random(seed)
    sizes = {f"c{number}": dice.choice([3, 8, 20, 60]) for number in range(dice.randint(1, 4))}
    runs = []
    for name in ("old", "new"):
        shares = {category: dice.choice([0, 0, 0.1, 0.4]) for category in sizes}
        run = refusal_run(name, **{c: [int(dice.random() < shares[c]) for _ in range(n)] for c, n in sizes.items()})
        top = dice.choice([8, 8, 10])
        runs.append(scored(run, tone=[dice.randint(5, top) for _ in run.observations]))
    return compare_runs(*runs, Policy(tolerance=dice.choice([0, 0, 0.3])))


@pytest.mark.parametrize("seed", range(30))
def test_a_range_its_p_and_its_status_say_the_same(seed):
    assert_consistent(generated(seed))


def test_a_range_that_would_hold_zero_does_not_beside_a_regression():
    check = compare_runs(refusal_run("a", a=[0] * 30), refusal_run("b", a=[1] * 12 + [0] * 18), Policy()).checks[0]
    assert phrases.change_range(changed(check, bounds=(-0.02, 0.5))) == "over 0 to +50.0"


def test_length_has_one_figure():
    """The mean length rises by 46%, while the typical reply is shorter."""
    runs = []
    for lengths in ([100] * 40, [90] * 39 + [2_330]):
        run = refusal_run(f"v{lengths[0]}", a=[0] * 40)
        texts = [" ".join(f"w{n}x{word}" for word in range(size))[:size] for n, size in enumerate(lengths)]
        runs.append(
            changed(run, observations=[replace(o, response=t) for o, t in zip(run.observations, texts, strict=True)])
        )
    comparison = compare_runs(*runs, Policy())
    assert comparison.drift[0].length < 0
    for text in (comment(comparison), markdown.report(comparison), html.report(comparison).partition("<body")[2]):
        assert set(re.findall(r"(?i)length.*?([-+]\d+%)", text)) == {"+46%"}
        assert not re.search(r"% (shorter|longer)|<th>Length", text)
