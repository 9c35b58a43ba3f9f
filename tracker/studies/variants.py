"""The versions that lie between a baseline and a candidate, ready to call."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.gating.calling import NotCallable, restore_target, stored_settings
from tracker.gating.restoring import copy_of_code
from tracker.records import Run
from tracker.records.edits import Edit
from tracker.runner.session import Session
from tracker.studies.code_edits import CodeEdits
from tracker.studies.difference import Difference


class Variants:
    """The edits to a Python target's files come first, if the code of both versions can be had. Then the block's."""

    def __init__(self, baseline: Run, candidate: Run, current: ModelSpec, session: Session) -> None:
        self._current = current
        self.unsplit_files = candidate.version.files_changed_since(baseline.version)
        """Those that changed and are in no edit."""
        old, new = (stored_settings(run.version, current) for run in (baseline, candidate))
        self._block = Difference(old, new)
        self._restored: list[ModelSpec] = []
        for run, block in ((candidate, new), (baseline, old)):
            if run.version.kind == "python" and not block.get("function"):
                with suppress(NotCallable):
                    self._restored.append(restore_target(run, current, session))
        self._code: CodeEdits | None = None
        self._folders: dict[frozenset[int], Path] = {}
        if len(self._restored) == 2 and old["python"] != new["python"]:
            self.unsplit_files = []  # Each function comes with its own files.
        elif len(self._restored) == 2 and self.unsplit_files:
            with suppress(UsageError):
                copy = copy_of_code(candidate, current, session)
                self._code = CodeEdits(self.unsplit_files, self._restored[1].root, copy, session)
                self.unsplit_files = self._code.unsplit
        self._in_code = len(self._code or ())

    def __len__(self) -> int:
        return self._in_code + len(self._block)

    def edits(self, number: int) -> list[Edit]:
        """More than one, where they run only together."""
        return (
            self._code.edits(number)
            if self._code and number < self._in_code
            else [self._block.edit(number - self._in_code)]
        )

    def with_only(self, edits: Collection[int]) -> ModelSpec:
        """The baseline with these edits."""
        block = self._block.with_only([number - self._in_code for number in edits])
        code = next((spec for spec in self._restored if spec.config.python == block.get("python")), None)
        if code is None:
            return ModelSpec.resolve(ModelConfig.model_validate(block), self._current.root)
        if self._code:
            if (in_code := frozenset(number for number in edits if number < self._in_code)) not in self._folders:
                self._folders[in_code] = self._code.folder_with(in_code)
            code = replace(code, root=self._folders[in_code], on_reads=None)
        version = (spec := ModelSpec.resolve(ModelConfig.model_validate(block | {"watch": ()}), code.root)).version
        if footprint := code.version.footprint:
            footprint = footprint.model_copy(update={"declared": version.declared})
        return replace(code, config=spec.config, version=version.model_copy(update={"footprint": footprint}))
