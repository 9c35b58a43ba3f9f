"""A bicycle shop's help bot. It retrieves for real; a few lines of code stand in for the model that would answer."""

import re
from pathlib import Path

HANDBOOK = Path(__file__).with_name("handbook.txt").read_text(encoding="utf-8").splitlines()


def words(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def retrieve(question: str) -> list[str]:
    return sorted(HANDBOOK, key=lambda line: -len(words(line) & words(question)))[:2]


def reply(question: str, uses_context: bool = True, is_friendly: bool = False) -> dict[str, object]:
    passages = retrieve(question)
    answer = passages[0]
    if not uses_context:  # As a model does from memory: the same fluent sentence, with a likely figure.
        answer = re.sub(r"\d[\d,]*(\.\d+)?", "30", answer)
    if is_friendly:
        answer = f"Good question! According to our handbook, {answer[0].lower()}{answer[1:]} Happy to help."
    return {"content": answer, "context": passages}
