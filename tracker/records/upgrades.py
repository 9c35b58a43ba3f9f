"""Brings what an earlier release stored to today's format, as it is read. Nothing stored is rewritten.

A field that a format lacks and whose default says what held then needs nothing here.
"""

from typing import Any

Document = dict[str, Any]


def upgraded_comparison(stored: Document) -> Document:
    """Up to format 2, reasons were only sentences, and a check had only its short status.

    Where `reasons` and `grounds` disagree, the file was edited. Its sentences then stand, so that an audit sees them.
    """
    if [ground.get("text") for ground in stored.get("grounds", ())] == list(stored["reasons"]):
        return stored
    checks = [{"full_status": _full_status(check, stored)} | check for check in stored.get("checks", ())]
    return stored | {"checks": checks, "grounds": [_ground(text, stored) for text in stored["reasons"]]}


def _ground(text: str, comparison: Document) -> Document:
    against, _, own = text.partition(": ")
    if against.startswith("Against the anchor ") and comparison.get("anchor"):
        return _ground(own, comparison["anchor"]) | {"text": text, "against_anchor": True}
    for check in comparison.get("checks", ()):
        metric, category = check["metric"], check["category"]
        if text.startswith(f"{metric} in {category} went from" if category else f"{metric} overall went from"):
            return {"kind": "check", "text": text, "check": f"{metric}/{category}" if category else metric}
    return {"kind": "other", "text": text}


def _full_status(check: Document, comparison: Document) -> str:
    policy = comparison["policy"]
    if comparison["verdict"] == "invalid":
        return "not judged"
    if check["status"] != "unchanged":
        return str(check["status"])
    if check.get("suspicious"):
        return "suspicious"
    if check.get("confirmed") is False:
        return "unconfirmed"
    alpha = policy["alpha"] / (2 if comparison.get("anchor") else 1)
    if check["p_adjusted"] <= alpha:
        return "tolerated"
    if check["p_improvement"] <= alpha:
        return "not counted"
    low, high = check.get("range") or (0, 1)
    is_far_worse = check["worse"] > check["better"] and abs(check["difference"]) / (high - low) >= policy["margin"]
    is_overall = check["category"] is None and check.get("tolerance") is None
    return "too few cases" if (is_overall or is_far_worse) and not check["cleared"] else "unchanged"
