"""Removes the parts of a reply that only say where it came from. Their figures and titles are no answer or claim."""

import re

_SOURCES = r"(?:sources?|references|citations?)"
_SOURCE_LIST = re.compile(
    rf"(?im)(?:^[ \t*#>_-]{{0,9}}|(?<=[.!?] )\*{{0,2}}){_SOURCES}[ *_]{{0,4}}(?::.*|$)"
    r"(?:\n{1,2} {0,9}(?:[-*•]|\d{1,2}[.)]|\[\d{1,2}\]) .*)*"
)
_NAMED = re.compile(
    rf"(?i)[\[(](?:see )?(?:{_SOURCES}:|(?:source|doc|document|ref|passage|chunk|section|page|p\.)s?[ :#_-]{{0,2}}\d)"
    r"[^\[\]()\n]{0,80}[\])]"
)
MARK_OR_LINK = re.compile(r"(?m)^\[\d+\]:? \w.*|\[\^?\d[\d, –-]{0,20}\]|https?://\S+|【[^【】]{0,80}】")


def without_sources(text: str) -> str:
    """With no "Sources:" list and no "[doc 2]", unless the reply is nothing else."""
    rest = _NAMED.sub(" ", _SOURCE_LIST.sub("", text))
    return rest if any(map(str.isalnum, rest)) else text
