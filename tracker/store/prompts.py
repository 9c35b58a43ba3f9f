"""System prompts in MLflow's prompt registry."""

import json
import re
from contextlib import suppress
from functools import cached_property

from tracker.errors import StoreError, UsageError
from tracker.records import RegisteredPrompt, RunHeader, digest
from tracker.store.connection import StorePart

_REFERENCE = re.compile(r"prompts:/(?P<name>[\w.-]+)(?:/(?P<version>\d+|latest)|@(?P<alias>[\w-]+))", re.ASCII)
_DIGEST_TAG = "tracker.digest"


class Prompts(StorePart):
    @cached_property
    def _name(self) -> str | None:
        """In Unity Catalog it is `catalog.schema.name`, so there is none until the experiment names a schema."""
        refused = r"\W" if self.connection.is_databricks else r"[^\w.-]"
        safe = re.sub(refused, "_", self.project, flags=re.ASCII)
        safe = safe if safe == self.project else f"{safe}_{digest(self.project)[:6]}"
        if not self.connection.is_databricks:
            return f"{safe}.system_prompt"
        schema = self.connection.experiment(self.project, create=True).tags.get("mlflow.promptRegistryLocation")
        return f"{schema}.{safe.lstrip('_').lower()}_system_prompt" if schema else None

    def resolve(self, reference: str) -> tuple[RegisteredPrompt, str]:
        """What a reference names, and its text. `load_prompt` would cache an alias for a minute, across commands."""
        if reference in self.connection.prompts:
            return self.connection.prompts[reference]
        if not (parts := _REFERENCE.fullmatch(reference)):
            raise UsageError(f"system_prompt: {reference} should read prompts:/NAME/VERSION or prompts:/NAME@ALIAS.")
        from mlflow.exceptions import MlflowException

        with self.connection.translating():
            client, wanted = self.connection.client, parts["version"] or parts["alias"]
            get = client.get_prompt_version if wanted.isdecimal() else client.get_prompt_version_by_alias
            try:
                found = get(parts["name"], wanted)
            except MlflowException as error:
                if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE"):
                    raise
                found = None
        if found is None:
            raise UsageError(
                f"MLflow at {self.connection.shown_uri} has no {reference}. "
                "Register it there, or set MLFLOW_TRACKING_URI to the server that has it."
            )
        if not isinstance(found.template, str):
            raise UsageError(f"{reference} is a chat prompt. Register the system prompt as a text prompt.")
        prompt = RegisteredPrompt(reference=reference, name=found.name, version=int(found.version))
        return self.connection.prompts.setdefault(reference, (prompt, found.template))

    def link(self, run: RunHeader) -> None:
        """Link a run to the version that it read, or else to one of the project's own prompt that has its text."""
        if not (text := run.version.system_prompt):
            return
        with self.connection.optional("The prompt was not linked in the registry"):
            if read := run.version.registered_prompt:
                self._link(run, read.name, read.version)
            elif self._name and (same := [n for n, key in self._versions().items() if key == digest(text)]):
                self._link(run, self._name, max(same))

    def publish(self, run: RunHeader, experiment: str) -> None:
        """Make a new baseline's prompt the `latest` of the project's own. Teams deploy that, so no other gets there."""
        if not (text := run.version.system_prompt) or run.version.registered_prompt:
            return
        with self.connection.optional("The prompt was not added to the registry"):
            if self._name:
                self._link(run, self._name, self._register(text, run, experiment))

    def _link(self, run: RunHeader, name: str, version: int) -> None:
        """`link_prompt_version_to_run` would look for the run in MLflow's global store, not in ours."""
        self._client.set_tag(run.run_id, "mlflow.linkedPrompts", json.dumps([{"name": name, "version": str(version)}]))

    def _register(self, text: str, run: RunHeader, experiment: str) -> int:
        """MLflow would add a version even if the latest has the same text."""
        key = digest(text)
        with self.connection.lock():
            if (versions := self._versions()) and versions[max(versions)] == key:
                return max(versions)
            with suppress(StoreError):  # It exists.
                self._client.create_prompt(self._name, tags={"_mlflow_experiment_ids": f",{experiment},"})
            made = self._client.create_prompt_version(self._name, text, f"Promoted in {run.name}", {_DIGEST_TAG: key})
            return int(made.version)

    def _versions(self) -> dict[int, str | None]:
        """The digest of each one's text. Unity Catalog cannot search them by a tag."""
        versions: dict[int, str | None] = {}
        token = None
        with suppress(StoreError):  # There is no such prompt yet, or a later call says what is wrong.
            while True:
                page = self._client.search_prompt_versions(self._name, page_token=token)
                versions |= {int(found.version): found.tags.get(_DIGEST_TAG) for found in page}
                if not (token := page.token):
                    break
        return versions
