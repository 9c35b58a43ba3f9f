"""A scorer that needs no model. It suits this bot, whose every answer is a figure from the handbook."""

import re


def figures(text: str) -> set[float]:
    return {float(figure.replace(",", "")) for figure in re.findall(r"\d[\d,]*(?:\.\d+)?", text)}


def figures_in_context(reply: str, context: list[str]) -> tuple[float, str]:
    """The share of the reply's figures that the retrieved passages have."""
    stated = figures(reply)
    if not stated:
        return 0, "it gives no figure"
    invented = stated - figures(" ".join(context))
    reason = "; ".join(f"{figure:g} is not in the context" for figure in sorted(invented))
    return 1 - len(invented) / len(stated), reason
