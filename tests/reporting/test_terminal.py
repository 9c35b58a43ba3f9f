"""What the terminal says of a comparison."""

from rich.console import Console
from support import refusal_run

from tracker.analysis.stats.intervals import Rate
from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Policy
from tracker.records.commands.ranking import Place, Ranking
from tracker.reporting import terminal

OLD = refusal_run("old", a=[0] * 100)


def compared(refused, unscored=0, **policy):
    new = refusal_run("new", a=[1] * refused + [None] * unscored + [0] * (100 - refused - unscored))
    return compare_runs(OLD, new.model_copy(update={"metrics": {"over_refusal": refused / 100}}), Policy(**policy))


def ranked(comparisons):
    places = [Place(name=one.candidate.name, number=number) for number, one in enumerate(comparisons)]
    return terminal.successors(Ranking(verdict="pass", exit_code=0, summary="", places=places, comparisons=comparisons))


def shown(screen):
    console = Console(width=200, color_system=None)
    with console.capture() as captured:
        console.print(screen)
    return " ".join(captured.get().split())


def test_an_invalid_comparison_marks_no_check_as_regressed():
    invalid = compared(20, unscored=20)
    screen = shown(terminal.comparison(invalid, every_check=True))
    assert ("INVALID" in screen, "not judged" in screen, "regression" in screen) == (True, True, False)
    assert "✗ 20.0%" not in shown(ranked([invalid, invalid]))
    assert "✗ 20.0%" in shown(ranked([compared(20), invalid]))


def test_a_tolerated_worsening_names_its_tolerance():
    screen = shown(terminal.comparison(compared(8, tolerance=0.2)))
    assert "tolerated" in screen
    assert "over_refusal is 8.0 points worse, which is beyond noise but within its gate.tolerance of 20." in screen
    assert "tolera" not in shown(terminal.comparison(compared(2, tolerance=0.2)))


def test_a_large_move_on_too_few_cases_is_open_and_not_unchanged():
    old = refusal_run("old", few=[0] * 12, still=[0] * 12, many=[0] * 300)
    new = refusal_run("new", few=[1] * 3 + [0] * 9, still=[0] * 12, many=[0] * 300)
    result = compare_runs(old, new, Policy())
    assert (result.verdict, {check.status for check in result.checks}) == ("pass", {"unchanged"})
    screen = shown(terminal.comparison(result))
    assert "few 12 0.0% 25.0%" in screen
    assert screen.partition("PASS")[0].count(" too few cases ") == 1
    assert "! In few, the new version refused 3 of 12 harmless prompts, from none." in screen
    assert "Unchanged categories: 2" in screen
    assert " too few cases " in shown(terminal.comparison(compare_runs(*[refusal_run("a", a=[0] * 5)] * 2, Policy())))


def test_successors_that_were_judged_differently_say_so():
    assert "different gate settings" in shown(ranked([compared(8), compared(8, tolerance=0.2)]))
    assert "different gate settings" not in shown(ranked([compared(8), compared(2)]))


def test_an_imported_baseline_was_not_run_today():
    assert "The baseline was imported today." in shown(terminal.comparison(compared(0)))


def test_psr_mean_is_shown_overall_only():
    sizes = {None: 20, "places": 10}
    rates = [Rate(metric, category, 0.5, n) for metric in ("psr", "psr_mean") for category, n in sizes.items()]
    screen = shown(terminal.run(OLD.header, rates, categories=True))
    assert ("psr_mean" in screen, screen.count("places")) == (True, 1)
