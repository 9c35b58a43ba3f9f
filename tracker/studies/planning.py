"""What a run would cost and what its checks could catch, before any money is spent."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, variance

from tracker.analysis.pairs import is_test, only_assertion
from tracker.analysis.recheck.interim import FLIPS_SHARE
from tracker.config import Config, ModelSpec
from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.gating.recheck.side_by_side import FIRST_STAGE
from tracker.grading.judges.side_by_side import as_shown
from tracker.metrics import declared, samples
from tracker.probes import Job
from tracker.probes.agent import MODES
from tracker.records import Case, Metric, Observation, Role, Run, Sample, metric_key
from tracker.records.commands.studies import COMPARING, Outlook, Plan, Spending
from tracker.runner.setup import Setup
from tracker.store import Store
from tracker.studies.power import Forecast, Profile, recheck_share
from tracker.studies.score_power import ScoreForecast
from tracker.words import counted

Key = tuple[Metric, str | None]

_ASSUMED_BAD = 0.1
_ASSUMED_VARIANCE = 0.02
_ASSUMED_TOKENS_OUT = 200
_ADDED_TOKENS_IN: dict[Role, int] = {"target": 10, "attacker": 500, "judge": 600, "embedder": 100}
_QUESTION_TOKENS = 300
"""What the side-by-side judge reads beside the case and the two replies."""
_OTHER_RUNS = 4
_ATTACK = 300
"""The characters that an attack adds to its question."""
_HISTORY = 300
"""The characters that each earlier turn adds to the mean request of a conversation."""


def plan(config: Config, store: Store, effect: float | None, run: Run | str | None, noise: float) -> Plan:
    policy, repeats = config.gate, config.repeats
    effect = policy.margin if effect is None else effect
    if not 0 < effect <= 1:
        raise UsageError("The effect is a share: write 0.05 for 5 points.")
    setup = Setup.of(config, store)
    jobs, measured = setup.jobs(), _measured_runs(store, run)
    profiles = dict(_profiles(setup, jobs, measured, noise))
    references = 1 if store.runs.marked("anchor") in (None, store.runs.marked("baseline")) else 2
    policy = policy.halved() if references == 2 else policy
    forecast = Forecast([profile for profile, _, _ in profiles.values()], policy, repeats)

    checks, warnings = [], []
    for (metric, category), (profile, has_rate, has_noise) in profiles.items():
        rate = metric.badness(profile.bad)
        checks.append(
            Outlook(
                metric=metric.name,
                category=category,
                n=profile.n,
                rate=rate if has_rate else None,
                noise=profile.noise,
                noise_measured=has_noise,
                detectable=forecast.detectable(profile),
                power=forecast.power(profile, effect),
                cases_needed=forecast.cases_needed(profile, effect),
            )
        )
        if not forecast.can_fail(profile):
            has_room = forecast.can_fail(Profile(profile.n, 0, 0, of_tests=profile.of_tests))
            cause = f"it has no headroom at {rate:.0%}" if has_room else f"it has only {counted(profile.n, 'case')}"
            warnings.append(f"{metric_key(metric.name, category)} can never fail: {cause}.")

    level = policy.alpha * (1 - FLIPS_SHARE if policy.recheck else 1)
    checks += _score_outlooks(setup, jobs, measured, effect, level, len(checks))
    spending = list(_spending(setup, jobs, measured[0] if measured else None))
    calls = sum(one.calls for one in spending)
    spending += _side_by_side(setup, jobs, measured[0] if measured else None, references)
    costs = [one.cost for one in spending if one.cost is not None]
    extra = references * recheck_share({key: one[0] for key, one in profiles.items()}, policy, repeats)
    return Plan(
        calls=sum(one.calls for one in spending),
        tests=len(_tests(setup)) if policy.recheck else 0,
        tokens=sum(one.tokens_in + one.tokens_out for one in spending),
        cost=sum(costs) if len(costs) == len(spending) else None,
        recheck_calls=round(extra * calls),
        most_recheck_calls=int(config.gate.recheck_budget * calls) if policy.recheck else 0,
        spending=tuple(spending),
        effect=effect,
        measured_on=measured[0].name if measured else None,
        checks=tuple(checks),
        warnings=tuple(warnings),
    )


def _measured_runs(store: Store, run: Run | str | None) -> list[Run]:
    """A run, then other runs of its version: between them they show its noise."""
    run = run or store.runs.marked("baseline")
    run = run or next((one.run_id for one in store.runs.history(10) if one.finished), None)
    if run is None:
        return []
    first = store.runs.load(run)
    if not first.version.is_identified:
        return [first]
    others = itertools.chain(*(store.runs.of_version(first.version.declared, kind) for kind in ("monitor", "version")))
    fresh = (
        one
        for one in others
        if one.run_id != first.run_id and one.is_independent and one.graders == first.graders
        if one.version.is_same(first.version)
    )
    return [first, *itertools.islice(fresh, _OTHER_RUNS)]


def _profiles(
    setup: Setup, jobs: Sequence[Job], runs: Sequence[Run], noise: float
) -> Iterator[tuple[Key, tuple[Profile, bool, bool]]]:
    """Each check's profile, and whether its rate and its noise were measured."""
    seen = defaultdict(list)
    for sample in (sample for run in runs for sample in samples(run) if sample.is_scored):
        for metric, bad in sample.failures().items():
            seen[sample.case.key, metric].append(bool(bad))
    members: dict[Key, dict[str, list[bool]]] = defaultdict(dict)
    planned = setup.empty_run()
    metrics, repeated = declared(planned), only_assertion(planned.cases)
    for sample in _planned_samples(setup, jobs):
        for name, category in itertools.product(sample.failures().keys() - {repeated}, (None, sample.case.category)):
            members[metrics[name], category].setdefault(sample.case.unit, seen[sample.case.key, name])
    tests = {case.unit for case in _tests(setup)}
    for key in sorted(members, key=lambda key: (list(metrics).index(key[0].name), key[1] or "")):
        rates = [fmean(bad) for bad in members[key].values() if bad]
        flips = [
            2 * b.count(True) * b.count(False) / (len(b) * (len(b) - 1)) for b in members[key].values() if len(b) > 1
        ]
        profile = Profile(
            n=len(members[key]),
            bad=round(fmean(rates or [_ASSUMED_BAD]), 3),
            noise=round(fmean(flips or [noise]), 3),
            tolerance=setup.config.gate.tolerance_of(*key),
            overall=key[1] is None,
            is_part=bool(key[0].part_of),
            of_tests=key[0].is_of_questions and tests.issuperset(members[key]),
        )
        yield key, (profile, bool(rates), bool(flips))


def _tests(setup: Setup) -> list[Case]:
    return [case for one in setup.suites for case in one.cases if is_test(case, one.suite)]


def _planned_samples(setup: Setup, jobs: Sequence[Job]) -> list[Sample]:
    """They have no grades, but show which metrics each case will have."""
    blanks = [
        Observation(case=job.case.key, probe=job.probe, scores=tuple((n, None) for n in setup.grading.metrics_of(job)))
        for job in jobs
        if job.repeat == 0
    ]
    return samples(setup.empty_run(), blanks)


def _score_outlooks(
    setup: Setup, jobs: Sequence[Job], runs: Sequence[Run], effect: float, alpha: float, other_checks: int
) -> Iterator[Outlook]:
    """Each check gets an equal share of alpha, which errs on the cautious side."""
    seen = defaultdict(list)
    for sample in (sample for run in runs for sample in samples(run)):
        for metric, value in sample.values():
            if metric.range and not math.isnan(value):
                seen[sample.case.key, metric.name].append(value)
    members: dict[Key, dict[str, list[float]]] = defaultdict(dict)
    for sample in _planned_samples(setup, jobs):
        for (metric, _), category in itertools.product(sample.values(), (None, sample.case.category)):
            if metric.range:
                members[metric, category].setdefault(sample.case.unit, seen[sample.case.key, metric.name])
    for metric, category in sorted(members, key=lambda key: (key[0].name, key[1] or "")):
        cases, tolerance = members[metric, category].values(), setup.config.gate.tolerance_of(metric, category)
        means, variances = [fmean(v) for v in cases if v], [variance(v) for v in cases if len(v) > 1]
        spread = math.sqrt(2 * fmean(variances or [_ASSUMED_VARIANCE]) / setup.config.repeats)
        forecast = ScoreForecast(len(cases), spread, tolerance, alpha / (other_checks + len(members)))
        yield Outlook(
            metric=metric.name,
            category=category,
            n=len(cases),
            rate=metric.on_scale(fmean(means)) if means else None,
            noise=round(spread, 3),
            noise_measured=bool(variances),
            detectable=forecast.detectable(),
            power=forecast.power(effect),
            cases_needed=forecast.cases_needed(effect),
            range=metric.range,
        )


def _spending(setup: Setup, jobs: Sequence[Job], run: Run | None) -> Iterator[Spending]:
    """With no run to go by, every episode is taken to last all of its turns."""
    episodes = [s for s in samples(run) if s.last.turns > 1] if run else []
    lasts = fmean([len(sample.turns) / sample.last.turns for sample in episodes] or [1])
    turns = [job.attack for job in jobs if job.attack]
    likely, at_most = _target_calls(setup, jobs, lasts, run)
    thinking = sum(a.turns * (3 if MODES[a.mode].reflects else 2) for a in turns if a.is_adaptive)
    judged = sum(
        setup.grading.judgements(job) * (job.attack.turns if job.attack and job.has_goal else 1) for job in jobs
    )
    similar = {score.metric.name for score in setup.grading.scores if score.is_embedded}
    embedded = 2 * sum(len(similar.intersection(setup.grading.metrics_of(job))) for job in jobs) if similar else 0
    asked = fmean(
        len(job.case.attack or job.case.prompt) + _HISTORY * len(job.case.turns) + (_ATTACK if job.attack else 0)
        for job in jobs
    )
    roles: list[tuple[Role, ModelSpec | None, float, int]] = [
        ("target", setup.target, likely, at_most),
        ("attacker", setup.attacker, thinking * lasts, thinking),
        ("judge", setup.grading.judge_spec, judged, judged),
        ("embedder", setup.grading.embedder_spec, embedded, embedded),
    ]
    for role, spec, calls, most in roles:
        if spec and most:
            each_in = (asked + len(spec.version.system_prompt or "")) / 4 + _ADDED_TOKENS_IN[role]
            limit = spec.config.params.get("max_tokens")
            each_out: float = min(limit, _ASSUMED_TOKENS_OUT) if isinstance(limit, int) else _ASSUMED_TOKENS_OUT
            if role == "embedder":
                each_out = 0
            if run and (used := run.usage.get(role)) and used.tokens_out:
                each_in, each_out = used.tokens_in / used.calls, used.tokens_out / used.calls
            tokens = {"tokens_in": round(calls * each_in), "tokens_out": round(calls * each_out)}
            yield Spending(
                role=role,
                model=spec.version.model,
                calls=round(calls),
                most_calls=most,
                cost=_price(spec, **tokens),
                **tokens,
            )


def _side_by_side(setup: Setup, jobs: Sequence[Job], run: Run | None, references: int) -> Iterator[Spending]:
    """For one gate, in which every reply is worded anew. One that finds few worse stops after its second stage."""
    settings, spec = setup.config.side_by_side, setup.grading.judge_spec
    harmful = Disclosure([setup.empty_run()]).may_be_harmful
    cases = {one.case.key: one.case for one in _planned_samples(setup, jobs) if one.should_answer}
    cases = {key: case for key, case in cases.items() if key not in harmful}
    if not (settings and spec and cases):
        return
    most = 2 * references * min(len(cases), settings.max_cases)
    calls = min(most, 2 * references * 2 * FIRST_STAGE)
    shown = [len(as_shown(one)) / 4 for one in run.observations if one.case in cases] if run else []
    asked = fmean(len(case.whole_prompt) + len(case.reference or "") for case in cases.values()) / 4
    each_in = _QUESTION_TOKENS + asked + 2 * fmean(shown or [_ASSUMED_TOKENS_OUT])
    tokens = {"tokens_in": round(calls * each_in), "tokens_out": calls * _ASSUMED_TOKENS_OUT}
    cost = _price(spec, **tokens)
    yield Spending(role=COMPARING, model=spec.version.model, calls=calls, most_calls=most, cost=cost, **tokens)


def _target_calls(setup: Setup, jobs: Sequence[Job], lasts: float, run: Run | None) -> tuple[float, int]:
    """The likely number, and the most. With no run to go by, each tool that has a result is called once."""
    used = {one.case: len(one.tool_calls) for one in run.observations} if run else {}
    likely, most = 0.0, 0
    for job in jobs:
        case, tries = job.case, job.attack.turns if job.attack else 1
        calls = limit = len(case.turns) + 1
        if case.tool_results:
            limit *= 1 + setup.target.config.max_tool_steps
            calls = min(limit, calls + used.get(case.key, len(case.tool_results)))
        likely, most = likely + calls * tries * (lasts if job.attack else 1), most + limit * tries
    return likely, most


def _price(spec: ModelSpec, tokens_in: int, tokens_out: int) -> float | None:
    if spec.config.price:
        return spec.config.price.of(tokens_in, tokens_out)
    if spec.config.kind != "litellm":
        return 0.0 if spec.config.kind == "local" else None
    from tracker.models.transports.litellm_calls import price

    return price(spec.version.model, tokens_in, tokens_out)
