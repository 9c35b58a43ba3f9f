"""Joins the pieces of tool calls and of reasoning that a stream has beside its text."""

from typing import Any

from tracker.records.messages import Call, as_text, read_call


class Deltas:
    def __init__(self) -> None:
        self._calls: dict[Any, dict[str, Any]] = {}
        self.reasoning: dict[str, Any] = {}
        """In the provider's own form, which a tool loop sends back."""

    def add_call(self, piece: dict[str, Any]) -> None:
        """In OpenAI's shape or LangChain's. Some servers give every call one index, so a new id starts a call too."""
        function = piece.get("function") or {"name": piece.get("name"), "arguments": piece.get("args")}
        index, known = piece.get("index"), self._calls.get(piece.get("index"))
        is_whole = isinstance(function.get("arguments"), dict)
        if known and (is_whole or (piece.get("id") and piece["id"] != known.get("id"))):
            self._calls = {(key, len(self._calls)) if key == index else key: one for key, one in self._calls.items()}
        call = self._calls.setdefault(index, piece | {"function": {"name": "", "arguments": ""}})
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += as_text(function.get("arguments"))

    def add_reasoning(self, delta: dict[str, Any]) -> None:
        if isinstance(text := delta.get("reasoning_content"), str):
            self.reasoning["reasoning_content"] = self.reasoning.get("reasoning_content", "") + text
        for piece in delta.get("reasoning_details") or ():
            details = self.reasoning.setdefault("reasoning_details", [])
            key = next((key for key in ("text", "summary") if key in piece), "text")
            is_same_block = details and all(details[-1].get(name) == piece.get(name) for name in ("type", "index"))
            if is_same_block and "data" not in piece:
                text = as_text(details[-1].get(key)) + as_text(piece.get(key))
                details[-1] |= {name: value for name, value in piece.items() if value} | {key: text}
            else:
                details.append(dict(piece))

    def calls(self) -> list[Call]:
        return [read_call(call) for call in self._calls.values()]
