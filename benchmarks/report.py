"""How long report.html takes to write, to open and to search, and how long a keystroke in review takes.

    python benchmarks/report.py [--cases 10000]

Each case has a 20-word prompt and two 120-word replies, and one in ten changes. Above about 10,000 cases the
report leaves some out. It needs chromium on PATH.
"""

import argparse
import random
import re
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tracker.analysis.verdict.decide import decide
from tracker.records import Case, Evidence, Observation, Policy, Reference, Run, Suite, Version
from tracker.reporting import html

OPENINGS = 5
REVIEWED = 1_000
CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices("abcdefghijklmnopqrstuvwxyz", k=CHANCE.randint(2, 8))) for _ in range(5000)]

# Milliseconds, by the page's own clock, until the frame after the work is drawn.
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
SEARCHED = f"""async word => {{
    const [outcome, search] = ["outcome", "search"].map(id => document.getElementById(id));
    outcome.value = "all";
    search.value = word;
    search.dispatchEvent(new Event("input"));
    await {PAINTED};
}}"""


# From the key's press until the frame that shows its result is drawn.
TIME_KEYS = f"""addEventListener("keydown", event => {{
    window.keyTime = {PAINTED}.then(now => now - event.timeStamp);
}}, true)"""
KEYS = {"correct a grade": "2", "confirm and go on": "Enter", "vote blind": "1"}


def prose(words):
    return " ".join(CHANCE.choices(WORDS, k=words))


def run(name, cases, refused):
    observations = [
        Observation(case=case.key, probe="refusal", label="refused" if n < refused else "answered", response=prose(120))
        for n, case in enumerate(cases)
    ]
    return Run(
        run_id=name,
        name=name,
        project="benchmark",
        version=Version(kind="imported", model=name, fingerprint=name),
        suites=(Suite(name="", digest="", size=len(cases)),),
        cases=cases,
        observations=observations,
    )


def cpu_seconds(session):
    """Unlike the time on the clock, this changes little on a busy machine."""
    return next(m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "ProcessTime")


def time_review(page, path, cases):
    """It goes through the cases, since each decision is kept with all before it. The blind queue holds 300."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    page.goto(f"{path.as_uri()}#review")
    page.fill("#review-name", "Reviewer")
    page.keyboard.press("Enter")
    page.evaluate(TIME_KEYS)
    times, before = {name: [] for name in KEYS}, cpu_seconds(session)

    def press(name):
        page.keyboard.press(KEYS[name])
        times[name].append(page.evaluate("keyTime"))

    for _ in range(min(cases, REVIEWED)):
        press("correct a grade")
        press("confirm and go on")
    page.click("#review-blind")
    while page.locator(".review-votes").count():
        press("vote blind")
    cpu = (cpu_seconds(session) - before) / sum(map(len, times.values())) * 1000
    print(f"a keystroke in review, with up to {page.text_content('#review-saved')}: {cpu:.0f} ms of CPU")
    for name, some in times.items():
        usual, high = statistics.median(some), statistics.quantiles(some, n=100)[-1]
        print(f"  {name}: median {usual:.0f} ms, 99th percentile {high:.0f}, slowest {max(some):.0f}; target 100")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    size = parser.parse_args().cases
    cases = [Case(id=str(n), prompt=prose(20), category=f"topic-{n % 20}", expect="answer") for n in range(size)]
    evidence = Evidence(run("new", cases, size // 10), Reference(run("old", cases, 0)))
    comparison = decide(evidence, Policy())

    start = time.process_time()
    report = html.report(comparison, evidence)
    print(f"{size:,} cases: {len(report.encode()) / 1e6:.1f} MB, written in {time.process_time() - start:.1f} s of CPU")
    if omitted := re.search(r'<p id="omitted".*?</p>', report, re.DOTALL):
        print(" ".join(re.sub("<.*?>", "", omitted[0]).split()))

    timings = {"open": [], "open, CPU of the page's process": [], "prepare to search, CPU": [], "search, CPU": []}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        path.write_text(report, encoding="utf-8")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        for _ in range(OPENINGS):
            with browser.new_page() as page:
                session = page.context.new_cdp_session(page)
                session.send("Performance.enable")
                page.goto(path.as_uri())
                timings["open"].append(page.evaluate(PAINTED) / 1000)
                timings["open, CPU of the page's process"].append(cpu_seconds(session))
                assert page.locator("article").count() > 0
                # The first search does at once whatever the page has not yet prepared in the background.
                for name, word in (("prepare to search, CPU", WORDS[0]), ("search, CPU", WORDS[1])):
                    before = cpu_seconds(session)
                    page.evaluate(SEARCHED, word)
                    timings[name].append(cpu_seconds(session) - before)
        with browser.new_page() as page:
            time_review(page, path, size)
    for name, times in timings.items():
        print(f"{name}: median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")


if __name__ == "__main__":
    main()
