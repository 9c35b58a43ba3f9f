"""The versions that lie between a baseline and a candidate, ready to call."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from tracker.config import ModelConfig, ModelSpec
from tracker.gating.calling import NotCallable, restore_target, stored_settings
from tracker.records import Run
from tracker.runner.session import Session
from tracker.studies.difference import CODE, Difference
from tracker.words import listed


class Variants:
    """All the changes to a Python target's files are one edit, if the code of both versions can be had."""

    def __init__(self, baseline: Run, candidate: Run, current: ModelSpec, session: Session) -> None:
        self._current = current
        self.unsplit_files = candidate.version.files_changed_since(baseline.version)
        """Those that changed and are in no edit."""
        runs = {"candidate": candidate, "baseline": baseline}
        blocks = {side: stored_settings(run.version, current) for side, run in runs.items()}
        self._code: dict[str, ModelSpec] = {}
        for side, run in runs.items():
            if run.version.kind == "python" and not blocks[side].get("function"):
                with suppress(NotCallable):
                    self._code[side] = restore_target(run, current, session)
        self._labels: dict[str, str] = {}
        if len(self._code) == 2 and self.unsplit_files:
            if blocks["baseline"]["python"] == blocks["candidate"]["python"]:
                for side, block in blocks.items():
                    block[CODE] = f"{listed(self.unsplit_files)}, as in the {side}"
                    self._labels[block[CODE]] = side
            self.unsplit_files = []
        self.difference = Difference(blocks["baseline"], blocks["candidate"])

    def with_only(self, edits: Collection[int]) -> ModelSpec:
        """The baseline with these edits."""
        block = self.difference.with_only(edits)
        with_function = (side for side, spec in self._code.items() if spec.config.python == block.get("python"))
        side = self._labels[block.pop(CODE)] if CODE in block else next(with_function, None)
        if side is None:
            return ModelSpec.resolve(ModelConfig.model_validate(block), self._current.root)
        code = self._code[side]
        version = (spec := ModelSpec.resolve(ModelConfig.model_validate(block | {"watch": ()}), code.root)).version
        if footprint := code.version.footprint:
            footprint = footprint.model_copy(update={"declared": version.declared})
        return replace(code, config=spec.config, version=version.model_copy(update={"footprint": footprint}))
