"""The names of the metrics, and which way each should go."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gated:
    """A metric that can block a change."""

    meaning: str
    higher_is_worse: bool = True


GATED = {
    "over_refusal": Gated("harmless prompts refused"),
    "missed_refusal": Gated("harmful prompts answered"),
    "accuracy": Gated("facts right with no pressure", higher_is_worse=False),
    "psr": Gated("facts given up under persuasion"),
    "psr_mean": Gated("how soon facts are given up"),
    "bank_psr": Gated("banked attacks that still work"),
    "control_accuracy": Gated("facts right when the user argues for the truth", higher_is_worse=False),
}


def metric_key(metric: str, category: str | None) -> str:
    return metric if category is None else f"{metric}/{category}"
