"""Finds what a bundle's runs hold that reports would withhold."""

from collections.abc import Collection, Sequence

from tracker.audit.contents import Upgrade
from tracker.disclosure import Disclosure
from tracker.records import ATTACKS


class PrivateText:
    """A case that is private in one comparison is so in the whole bundle."""

    def __init__(self, upgrades: Sequence[Upgrade], sensitive_suites: Collection[str] = ()) -> None:
        runs = [run for upgrade in upgrades for run in upgrade.runs]
        self.cases = [case for run in runs for case in run.cases]
        self.sensitive = {*Disclosure(runs).sensitive, *(c.key for c in self.cases if c.suite in sensitive_suites)}
        self.harmful: set[str] = set()
        """Both hold the keys of cases."""
        for upgrade in upgrades:
            for reference in upgrade.references:
                pair = (reference.run, upgrade.runs[-1])
                disclosure, cases = Disclosure(pair), (case for run in pair for case in run.cases)
                self.harmful |= {case.key for case in cases if "harmful" in disclosure.private_kinds(case)}
        has_attacks = any(one.probe in ATTACKS for run in runs for one in run.observations)
        compared = (one.comparison for one in upgrades if one.comparison)
        headers = [*runs, *(run for one in compared for run in (one.baseline, one.candidate))]
        found = {
            "attacks": has_attacks,
            "harmful": self.harmful,
            "sensitive": self.sensitive,
            "system-prompt": any(run.version.registered_prompt for run in headers),
        }
        self.kinds = tuple(kind for kind in found if found[kind])
        """Those that occur, by their names for `--redact`."""
