"""Git shows that the base names a prompt's alias, but not where the alias pointed then."""

from tracker import secrets
from tracker.config import Config, ModelConfig, WithRegisteredPrompt
from tracker.gating.reuse import as_written
from tracker.store import Store


def pin_alias(base: Config, store: Store) -> tuple[Config, bool, str | None]:
    """Give a base that names an alias the promoted baseline's prompt, which is the last one that was accepted.

    Returns the base, whether its prompt is known, and a note for the reviewer.
    """
    target = base.require_target()
    if not isinstance(target, WithRegisteredPrompt) or not (now := target.source).can_move:
        return base, True, None
    names = f"{now.reference} is version {now.version}"
    promoted = store.runs.load("baseline").version if store.runs.marked("baseline") else None
    if promoted is None or promoted.system_prompt is None:
        return (
            base,
            False,
            (
                f"{names} now. No promoted baseline shows what it was before, so a move of the alias is not tested. "
                f"Pin the prompt as {now.uri}, or run `tracker promote` on the base."
            ),
        )
    if promoted.system_prompt == secrets.scrub(target.text):
        return base, True, f"{names}, which is the promoted baseline's prompt."
    pinned = ModelConfig(**dict(target.model_dump(), system_prompt=as_written(promoted)))
    if then := promoted.registered_prompt:
        pinned = WithRegisteredPrompt.of(pinned, then, promoted.system_prompt)
    note = f"{names}, which is not the promoted baseline's prompt. The base is tested with the baseline's."
    return base.model_copy(update={"target": pinned}), True, note
