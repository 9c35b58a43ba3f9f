"""When a stored run can stand for a version, and when its version can still be called."""

from dataclasses import replace

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.records import Run, Version
from tracker.runner.schedule import Progress
from tracker.workflows.running import Setup, flaws, log

_CREDENTIALS = {"api_key", "api_key_env", "headers", "url", "api_base"}


class Frozen(Exception):
    """A stored version cannot be shown to be callable. The message says why."""


def stored_run(setup: Setup) -> Run | None:
    """The newest sound run of the same version, suites and graders."""
    if not setup.target.is_identified:
        return None
    project, wanted = setup.project, setup.blank(None)
    for run in project.store.of_version(wanted.version.fingerprint):
        same_test = (run.suites, run.graders, run.repeats) == (wanted.suites, wanted.graders, wanted.repeats)
        if same_test and not flaws(run, project.config.gate):
            return run
    return None


def revive(version: Version, current: ModelSpec) -> ModelSpec:
    """A stored version, ready to call, if it still has its fingerprint. Raises `Frozen` otherwise."""
    if version.kind == "imported":
        raise Frozen("it was imported")
    settings = dict(version.settings)
    from_file = settings.pop("system_prompt_file", None)
    if version.system_prompt is not None:
        settings["system_prompt"] = version.system_prompt.replace("${", "$${") if from_file else version.system_prompt
    # Credentials that were typed in are not stored. The current ones serve, for the same address only.
    now = current.version.settings
    if all(settings.get(key) == now.get(key) for key in ("url", "api_base")):
        typed = current.config.model_dump(include={key for key in _CREDENTIALS if settings.get(key) == now.get(key)})
        settings |= typed
    try:
        spec = ModelSpec.resolve(ModelConfig.model_validate(settings), current.root)
    except (UsageError, ValueError) as error:
        raise Frozen(f"its configuration no longer loads ({str(error).splitlines()[0].rstrip('.')})") from None
    if spec.version.fingerprint != version.fingerprint:
        raise Frozen("its code or its environment has changed")
    if spec.config.kind in ("url", "python"):
        same_place = (spec.config.url, spec.config.python) == (current.config.url, current.config.python)
        if not spec.is_identified:
            raise Frozen("nothing shows that it is unchanged; set watch or version")
        if same_place and spec.config.version != current.config.version:
            raise Frozen("its address now serves another version")
    return replace(spec, version=version)


def with_banks(setup: Setup, baseline: Run, progress: Progress) -> Run:
    """The baseline, with a fresh replay of each attack bank that it has not met. Its own hits would be biased."""
    has = {suite.digest for suite in baseline.suites}
    if not (banks := [one for one in setup.golden if one.suite.selected_on and one.suite.digest not in has]):
        return baseline
    project, suites = setup.project, baseline.suites + tuple(one.suite for one in banks)
    graders = setup.harness.graders.versions(["bank"]) | baseline.graders
    for run in project.store.of_version(baseline.version.fingerprint):
        if (run.derived_from, run.suites, run.graders) == (baseline.run_id, suites, graders) and not flaws(
            run, project.config.gate
        ):
            return run
    try:
        target = revive(baseline.version, setup.target)
    except Frozen:
        return baseline
    replay = replace(setup, target=target, golden=banks).evaluate(f"{baseline.name[:190]}+bank", progress)
    known = {case.key for case in baseline.cases}
    joined = {
        "name": replay.name,
        "purpose": "derived",
        "derived_from": baseline.run_id,
        "suites": suites,
        "graders": graders,
        "cases": baseline.cases + [case for case in replay.cases if case.key not in known],
        "observations": baseline.observations + [o for o in replay.observations if o.case not in known],
    }
    return log(project, baseline.model_copy(update=joined))
