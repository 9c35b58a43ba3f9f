"""Searches a reply for a team's pattern, within a time limit.

Patterns are written for `re`, which cannot be stopped. The `regex` package can, but reads a few things otherwise,
so each pattern is first rewritten to say the same there.

On a reply of a megabyte, a search can overrun its limit by a second or two.
"""

import re
import string
import time
from collections import deque
from functools import lru_cache

import regex

from tracker.secrets import scrub

TIME_LIMIT = 1.0
"""Seconds of processor time, for one assertion on one reply."""
SHORT_TIME_LIMIT = 0.01
"""The limit after three time-outs within a minute, so that a run of such replies still ends soon."""

_timeouts: deque[float] = deque(maxlen=3)

_WORD = r"[\p{L}\p{N}_]"  # `regex` would add combining marks, and drop ² and ½.
_CLASSES = {
    r"\w": _WORD,
    r"\W": r"[^\p{L}\p{N}_]",
    r"\s": r"[\s\x1c-\x1f]",
    r"\S": r"[^\s\x1c-\x1f]",
}
_BOUNDARIES = {
    r"\b": f"(?(?<={_WORD})(?!{_WORD})|(?={_WORD}))",
    r"\B": f"(?(?<={_WORD})(?={_WORD})|(?!{_WORD}))",
}
_ESCAPE = r"\\(?:N\{[^}]*\}|x..|u....|U.{8}|.)"
_TOKEN = rf"{_ESCAPE}|\(\?\#[^)]*\)|\[(?P<negated>\^?+)(?P<members>\]?+(?:\\.|[^]\\])*)\]|\{{\d*,?\d*\}}|."
_MEMBER = re.compile(f"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_TURKISH_IS = ("ı", "İ", r"\u0131", r"\u0130")
_ONE_I = str.maketrans("Iıİ", "iii")  # When case is ignored, `re` takes Turkish's two i's for one letter.


class PatternTimeout(Exception):
    def __init__(self, pattern: str, seconds: float) -> None:
        super().__init__(
            f"the pattern {scrub(pattern)[:100]} did not finish within {seconds:g} s. "
            "Rewrite it so that its repeats cannot match the same text"
        )


class Searcher:
    """Its searches share one time limit."""

    def __init__(self) -> None:
        is_frequent = len(_timeouts) == _timeouts.maxlen and time.monotonic() - _timeouts[0] < 60
        self._limit = self._left = SHORT_TIME_LIMIT if is_frequent else TIME_LIMIT

    def search(self, pattern: str, text: str, *, ignore_case: bool = False) -> bool:
        """Whether `re.search` would find it. Raises `PatternTimeout`, or `re.error` for an invalid pattern."""
        return self._find(pattern, text, ignore_case, last=False) is not None

    def find_last(self, pattern: str, text: str) -> tuple[int, int] | None:
        """The span of the last match that is not empty, or of its first group to take part. Raises as `search`."""
        found = self._find(pattern, text, False, last=True)
        if found is None:
            return None
        groups = (number for number, group in enumerate(found.groups(), 1) if group is not None)
        start, end = found.span(next(groups, 0))
        return start, end

    def _find(self, pattern: str, text: str, ignore_case: bool, *, last: bool) -> regex.Match[str] | None:
        compiled, has_one_i = _compile(pattern, ignore_case)
        text, started = text.translate(_ONE_I) if has_one_i else text, time.thread_time()
        try:
            # The limit counts every thread's time, so the others wait. A negative limit would be none.
            matches = compiled.finditer(text, timeout=max(self._left, 0), concurrent=False)
            return next(iter(deque((found for found in matches if found[0]), maxlen=1) if last else matches), None)
        except (TimeoutError, MemoryError):
            _timeouts.append(time.monotonic())
            raise PatternTimeout(pattern, self._limit) from None
        finally:
            self._left -= time.thread_time() - started


@lru_cache(maxsize=4096)
def _compile(pattern: str, ignore_case: bool) -> tuple[regex.Pattern[str], bool]:
    """The pattern for `regex`, and whether the text needs `_ONE_I`."""
    flags = re.compile(pattern, re.IGNORECASE if ignore_case else 0).flags
    escapes = {} if flags & re.ASCII else _CLASSES | _BOUNDARIES
    has_one_i = bool(flags & re.IGNORECASE and not flags & re.ASCII and not re.search(r"\(\?\w*-\w*i", pattern))

    def rewrite_member(found: re.Match[str]) -> str:
        first, last = (text if len(text) > 1 else regex.escape(text, special_only=False) for text in found.groups(""))
        if last:
            return f"{first}-{last}"
        return escapes.get(first, first) if first in _CLASSES else first

    def rewrite(found: re.Match[str]) -> str:
        if members := found["members"]:  # `regex` would read [:alpha:], && and -- in a set.
            plain_i = "i" if has_one_i and any(letter in members for letter in _TURKISH_IS) else ""
            return f"[{found['negated']}{_MEMBER.sub(rewrite_member, members)}{plain_i}]"
        if has_one_i and found[0] in _TURKISH_IS:
            return "i"
        if found[0] == "{" or (found[0].isspace() and found[0] not in string.whitespace):  # {e} would allow errors.
            return f"\\{found[0]}"
        return escapes.get(found[0], found[0])

    comment = r"\#[^\n]*|" if flags & re.VERBOSE else ""
    rewritten = re.sub(comment + _TOKEN, rewrite, pattern, flags=re.DOTALL)
    try:  # Version 1 has sets within sets; without `f`, ß is no ss.
        return regex.compile(f"(?V1-f){rewritten}", regex.IGNORECASE if ignore_case else 0), has_one_i
    except regex.error as error:
        raise re.error(error.msg) from None
