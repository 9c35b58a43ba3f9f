"""How a pull request changes the gate itself. None of it applies until the merge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tracker.config import Config, ModelSpec
from tracker.datasets import GoldenSet
from tracker.datasets.suites import describe
from tracker.records import Acceptance, Case
from tracker.runner.footprints.graders import with_used_files
from tracker.runner.setup import Setup, grading_with, patterns_of
from tracker.words import counted, flattened, is_made_up

_SETTINGS = {"project", "gate", "grading", "scores", "side_by_side", "repeats", "attack_patterns", "monitor"}


def deferred_changes(base: Config, head: Config, old: Sequence[GoldenSet], new: Sequence[GoldenSet]) -> list[str]:
    before, after = (dict(flattened(p.model_dump(mode="json", include=_SETTINGS))) for p in (base, head))
    changes = [
        f"{key}: {before.get(key, 'unset')} → {after.get(key, 'unset')}"
        for key in before | after
        if before.get(key) != after.get(key) and key != "gate.waivers"
    ]
    old_waivers, new_waivers = base.gate.waivers, head.gate.waivers
    changes += [f"gate.waivers: adds {w.check}, until {w.expires}" for w in new_waivers if w not in old_waivers]
    changes += [f"gate.waivers: removes {w.check}" for w in old_waivers if w not in new_waivers]
    changes += [f"{role}: changed" for role in ("judge", "attacker", "embedder") if differs(base, head, role)]
    changes += [f"{name}: changed" for name in _changed_files(base, head, old)]
    return changes + list(_suite_changes(old, new))


def check_gate(head: Config, golden: Sequence[GoldenSet]) -> None:
    """Raises if the gate would not start after the merge. It needs no variable, and so no key."""
    target, judge, attacker = (_model(head, role) for role in ("target", "judge", "attacker"))
    assert target
    setup = Setup(head, target, grading_with(head, judge), attacker, patterns_of(head))
    setup.checked(golden).empty_run()


def differs(base: Config, head: Config, role: str) -> bool:
    old, new = (_model(config, role) for config in (base, head))
    return (old and old.version.fingerprint) != (new and new.version.fingerprint)


def _model(config: Config, role: str) -> ModelSpec | None:
    block = getattr(config, role)
    if block is None:
        return None
    spec = ModelSpec.resolve(block, config.root, read_environment=False)
    return spec if role == "target" else with_used_files(spec)


def added_cases(old: Sequence[GoldenSet], new: Sequence[GoldenSet]) -> list[GoldenSet]:
    """An edited case counts as added; its old form stays in the checks."""
    known = {case.key for one in old for case in one.cases}
    return only(new, [case for one in new for case in one.cases if case.key not in known])


def required_cases(old: Sequence[GoldenSet], new: Sequence[GoldenSet], accepted: Sequence[Acceptance]) -> list[Case]:
    """The added cases that must pass: those marked so, and the new forms of accepted ones.

    Rewording a case that has no id gives it another, so any added case of its category may be its new form.
    """
    ids = {(case.suite, case.id) for one in new for case in one.cases}
    gone = [case for one in old for case in one.cases if (case.suite, case.id) not in ids]
    reworded = {(c.suite, c.category) for c in gone if is_made_up(c.id) and any(one.is_of(c) for one in accepted)}
    added = [case for one in added_cases(old, new) for case in one.cases]
    return [
        case
        for case in added
        if case.must_pass or (case.suite, case.category) in reworded or any(one.is_of(case) for one in accepted)
    ]


def only(suites: Sequence[GoldenSet], wanted: Sequence[Case]) -> list[GoldenSet]:
    keys, kept = {case.key for case in wanted}, []
    for one in suites:
        if cases := [case for case in one.cases if case.key in keys]:
            settings = {key: value for key, value in one.suite if key not in ("name", "digest", "size")}
            kept.append(replace(one, suite=describe(one.suite.name, cases, **settings), cases=cases))
    return kept


def _suite_changes(old: Sequence[GoldenSet], new: Sequence[GoldenSet]) -> Iterator[str]:
    before, after = ({one.suite.name: one for one in golden} for golden in (old, new))
    for name in before | after:
        if name not in before or name not in after:
            size = (before | after)[name].suite.size
            yield f"suite {name}: {'added' if name in after else 'removed'}, with {size} cases"
            continue
        was, now = ({case.id: case.model_dump() for case in golden[name].cases} for golden in (before, after))
        counts = {
            "added": len(now.keys() - was.keys()),
            "removed": len(was.keys() - now.keys()),
            "edited": sum(was[key] != now[key] for key in was.keys() & now.keys()),
        }
        said = [f"{counted(count, 'case')} {what}" for what, count in counts.items() if count]
        for setting in ("attack", "sensitive", "kind"):
            if getattr(before[name].suite, setting) != getattr(after[name].suite, setting):
                said.append(f"{setting} changed")
        if before[name].script != after[name].script:
            said.append("script changed")
        if said:
            yield f"suite {name}: {', '.join(said)}"


def _changed_files(base: Config, head: Config, golden: Sequence[GoldenSet]) -> Iterator[str]:
    """Expectations, patterns and scorers: graders that live outside the configuration."""
    names = {f"expectations/{path.name}" for p in (base, head) for path in p.root.glob("expectations/*.json")}
    for name in sorted(names | ({base.attack_patterns or ""} - {""})):
        old, new = (path.read_bytes() if path.is_file() else None for path in (base.root / name, head.root / name))
        if old != new:
            yield name
    scorers = {a.value for one in golden for case in one.cases for a in case.assertions if a.type == "scorer"}
    scorers |= {code for score in base.scores.values() if not score.function and (code := score.python or score.mlflow)}
    for scorer in sorted(scorers):
        if len({grading_with(p, None).scorer_version(scorer) for p in (base, head)}) > 1:
            yield f"scorer {scorer}"
