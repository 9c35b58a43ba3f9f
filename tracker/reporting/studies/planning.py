"""A plan, for a terminal."""

from rich.console import Group, RenderableType

from tracker.records.commands.studies import COMPARING, Plan
from tracker.reporting.phrases import figure, money
from tracker.reporting.terminal import bullets, plain, row_name, table


def for_terminal(plan: Plan) -> RenderableType:
    spending = table("Model", "Calls", "Tokens in", "Tokens out", "Cost")
    for one in plan.spending:
        calls = f"{one.calls:,}" + (f" (at most {one.most_calls:,})" if one.most_calls > one.calls else "")
        spending.add_row(
            plain(f"{one.role}: {one.model}"), calls, f"{one.tokens_in:,}", f"{one.tokens_out:,}", money(one.cost)
        )

    wanted = f"{plan.effect * 100:g} pts"
    checks = table(
        "\nCheck", "\nCases", "\nRate", "\nNoise", "Detects\n(points)", f"Power at\n{wanted}", f"Cases for\n{wanted}"
    )
    for check in plan.checks:
        checks.add_row(
            row_name(check.metric, check.category),
            str(check.n),
            "?" if check.rate is None else figure(check.rate, check.range),
            f"{check.noise:.0%}" + ("" if check.noise_measured else "?"),
            "none" if check.detectable is None else f"{check.detectable * 100:.0f}",
            f"{check.power:.0%}",
            "none" if check.cases_needed is None else f"{check.cases_needed:,}",
        )

    notes = [
        f"Tokens and cost are estimates for one run. If nothing changed, a gate's recheck adds about "
        f"{plan.recheck_calls:,} calls. Its budget is {plan.most_recheck_calls:,}.",
        '"Detects" is the smallest worsening that the check catches four times in five.',
        *([f"Measured on the run {plan.measured_on}."] if plan.measured_on else []),
    ]
    if any(one.role == COMPARING for one in plan.spending):
        notes.insert(1, "Side by side, a gate makes two calls for each reply that changed, and none for the others.")
    if plan.tests:
        notes.insert(0, f"Each of your {plan.tests:,} tests blocks alone if it breaks. The table is about their rates.")
    if any(check.range for check in plan.checks):
        notes.append("For a score, a point is a hundredth of its range, and noise is how far a case moves by chance.")
    if not all(check.noise_measured for check in plan.checks):
        notes.append(
            "? marks an assumption. To measure noise: tracker run --set repeats=3, then tracker plan --run RUN."
        )
    return Group(spending, "", checks, "", bullets(notes, "·", "dim"), bullets(plan.warnings, "!", "yellow"))
