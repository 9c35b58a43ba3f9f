"""Text that tries to be Markdown, and ways to see whether it got through."""

import re

from hypothesis import strategies as st
from markdown_it import MarkdownIt

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    "`", "```", "~~~", "*", "**", "_", "__", "|", "\\", "<", ">", "&amp;", "#", "-", "+", "=", "---", "1.", "12)", "!",
    "[a](b)", "![a](b)", "[a]: b", "<img src=x>", "</details>", "<!--", "@team", "#1", "https://example.com", "$x$",
    "www.example.com", ":smile:", ":+1:", "{{ 7 }}", " ", "    ", "\n", "\n\n", "\r", "\x1b", "\u202e", "a", "é",
]  # fmt: skip


hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


LIVE_ON_GITHUB = re.compile(r"@\w|#\d|://|www\.|:[\w+-]+:|\$")


def tokens(source):
    return [inner for token in PARSER.parse(source) for inner in token.children or [token]]


def layout(report):
    return [(t.type, t.content) for t in tokens(report) if t.type not in ("text", "code_inline", "fence")]
