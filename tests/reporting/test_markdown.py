"""Users' and models' text stays text once Markdown is rendered."""

from dataclasses import replace
from functools import cache

from hostile_text import LIVE_ON_GITHUB, PIECES, hostile, layout, tokens
from hypothesis import example, given, settings
from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Policy, Version
from tracker.reporting import markdown
from tracker.reporting.phrases import printable


@settings(max_examples=300)
@given(hostile.filter(lambda value: printable(value).strip()))
@example("12. a")
@example("a :+1:")
def test_prose_renders_as_itself(value):
    opening, *inner, closing = tokens(markdown.text(value))
    assert (opening.type, closing.type) == ("paragraph_open", "paragraph_close")
    assert {token.type for token in inner} <= {"text", "code_inline"}
    assert "".join(token.content for token in inner).replace("¦", "|") == " ".join(printable(value).split())
    assert not any(LIVE_ON_GITHUB.search(token.content) for token in inner if token.type == "text")


@given(hostile)
def test_a_block_holds_all_of_its_text(value):
    assert [(token.type, token.content) for token in tokens(markdown.block(value))] == [
        ("fence", printable(value) + "\n")
    ]


@cache
def report_with(text):
    """A regression in which every name, setting, prompt and reply holds `text`."""
    runs = []
    for number in (0, 1):
        run = refusal_run(f"v{number} {text}", **{f"c {text}": [number] * 6})
        own = f"{number} {text}"
        version = Version(kind="url", model=own, fingerprint=own, settings={f"k {text}": own}, system_prompt=own)
        replies = [replace(observation, response=own) for observation in run.observations]
        runs.append(run.model_copy(update={"version": version, "observations": replies}))
    return markdown.report(compare_runs(*runs, Policy()))


@settings(max_examples=10)
@given(hostile)
@example("".join(PIECES))
@example("\n\n".join(PIECES))
def test_no_text_changes_the_layout_of_a_report(text):
    report = report_with(text)
    assert layout(report) == layout(report_with("plain"))
    assert not any(LIVE_ON_GITHUB.search(token.content) for token in tokens(report) if token.type == "text")


def test_a_report_shows_the_figures_the_prompts_change_and_the_cases():
    report = report_with("plain")
    for part in ("Regression", "| 6 / 0 | 0.016 |", "-0 plain\n+1 plain", "c plain 5", "alpha 0.05"):
        assert part in report
