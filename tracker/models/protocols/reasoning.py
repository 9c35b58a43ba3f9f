"""Removes a model's reasoning from a reply, where the server left it in the text."""

import re
from typing import NamedTuple


class _Block(NamedTuple):
    """Patterns for the markers around one family's reasoning."""

    opener: str
    closer: str
    in_template: bool = True
    """Whether a chat template can hold the opener, so that the reply has only the closer."""
    may_be_prose: bool = False
    """Whether an ordinary reply could begin like this, so that only the closer shows a block."""


def _tokens(opener: str, closer: str, *, in_template: bool = True) -> _Block:
    return _Block(re.escape(opener), re.escape(closer), in_template)


_THINK = r"(?i:(?:seed:|mm:|longcat_)?think(?::\w{1,20})?)"
_BLOCKS = (
    _Block(f"<{_THINK}>", f"</{_THINK}>"),  # DeepSeek, Qwen, GLM, Nemotron, Hunyuan, Seed-OSS, MiniMax and most others
    _Block("<(?i:thinking)>", "</(?i:thinking)>", in_template=False),  # These two are asked for by a prompt.
    _Block("<(?i:reasoning)>", "</(?i:reasoning)>", in_template=False),
    _tokens("<thought>", "</thought>"),  # EXAONE Deep
    _tokens("[THINK]", "[/THINK]"),  # Magistral
    _tokens("◁think▷", "◁/think▷"),  # Kimi-VL
    _tokens("<|open|>think<|sep|>", "<|close|>think<|sep|>"),  # Kimi K3
    _tokens("<|channel>thought", "<channel|>"),  # Gemma 4
    _tokens("<unused94>thought", "<unused95>"),  # MedGemma
    _tokens("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    _tokens("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    _tokens("<|begin_of_thought|>", "<|end_of_thought|>"),  # OpenThinker
    _tokens("<|think|>", "<|content|>", in_template=False),  # Solar Open
    _Block(r"(?:<\|message_model\|>)?<\|content_thinking\|>", r"<\|content_text\|>"),  # Inkling
    _Block(r"(?:<\|start\|>assistant )?to=self<\|message\|>", r"assistant to=user<\|message\|>"),  # Muse
    _Block(  # gpt-oss's harmony channels
        r"(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)",
        r"<\|channel\|>final(?: ?<\|constrain\|> ?\w{1,20})?<\|message\|>",
    ),
    # The same with their special tokens dropped. Only how a sentence starts tells "analysisWe" from "analysisId".
    _Block(r"(?:assistant)?analysis(?=(?:We|I|The|They|This|User|Need|Let's|Okay)[ ,:])", "assistantfinal"),
    _Block("(?:assistant)?analysis", "assistantfinal", in_template=False, may_be_prose=True),
    _Block("Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]", may_be_prose=True),  # Apriel
    _Block(  # Granite 3.2
        "Here(?: is|'s) my thought process:", "Here(?: is|'s) my response:", in_template=False, may_be_prose=True
    ),
)
_ANSWER_START = re.compile(
    r"\s*<\|(?:START_RESPONSE|START_TEXT|begin_of_solution|open\|>response<\|sep)\|>"
    r"|(?<=</think>)(?P<tag>\n<answer>\n|\n{0,2}<response>)"  # Hunyuan's, Granite's and ERNIE's own spelling
)
_ANSWER_END = re.compile(
    r"(?:\s*(?:<\|(?:END_RESPONSE|END_TEXT|END_OF_TURN_TOKEN|end_of_solution|return|end|eot|end_message"
    r"|content_model_end_sampling|close\|>(?:response|message)<\|sep)\|>|<turn\|>|\[END FINAL RESPONSE\]))+\Z"
)
_LONGEST_END = 100

_NAMED = r"(?: (?:tags?|tokens?|markers?|blocks?|elements?)\b| ?(?:标签|標籤|标记|標記))"
_GOES_ON = rf"(?:{_NAMED}| (?:is|are|and|or|marks|opens|closes|starts|ends)\b)"
_OPENER = re.compile(
    r"\s*(?:"
    + "|".join(f"({block.opener})" for block in _BLOCKS)
    + rf")(?!{_GOES_ON}| ?(?:\.\.\.|…) ?\S{{1,40}}{_GOES_ON})"
)
_CLOSERS = [re.compile(rf"(?!(?<=[\s(][`\"']){block.closer}[`\"']){block.closer}(?!{_NAMED})") for block in _BLOCKS]
"""Reasoning may name its own closer, in quotes or as "the </think> tag"."""

_IN_TEMPLATE = [block for block in _BLOCKS if block.in_template]
_LONE_CLOSER = re.compile("|".join(block.closer for block in _IN_TEMPLATE))
_MARKUP = re.compile(
    r'```[\s\S]*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"'
    rf"|(?P<opener>{'|'.join(block.opener for block in _IN_TEMPLATE)})(?!{_GOES_ON})|(?P<closer>{_LONE_CLOSER.pattern})"
)
_MID_SENTENCE_BEFORE = re.compile(r"(?<=[^.!?] )|(?<=[(“‘])")
_MID_SENTENCE_AFTER = re.compile(rf"{_GOES_ON}|[.,;:)，。]|'\W")


def without_reasoning(text: str) -> str:
    """Drop the reasoning that a reply begins with; if it was cut off, nothing is left.

    Models reason before they answer, so a marker anywhere else is part of the answer, and stays.
    """
    start = _after_blocks(text) or _after_lone_closer(text)
    if not start:
        return text.strip()
    wrapper = _ANSWER_START.match(text, start)
    answer = text[wrapper.end() if wrapper else start :].strip()
    if wrapper and wrapper["tag"]:
        answer = answer.removesuffix(wrapper["tag"].strip().replace("<", "</"))
    end = _ANSWER_END.search(answer, max(0, len(answer) - _LONGEST_END))
    return answer[: end.start() if end else None].strip()


def _after_blocks(text: str) -> int:
    """Where the blocks at the start of the text end, or 0 if it has none."""
    position = 0
    while opener := _OPENER.match(text, position):
        family = (opener.lastindex or 0) - 1
        closer = _CLOSERS[family].search(text, opener.end())
        if not closer:
            return position if _BLOCKS[family].may_be_prose else len(text)
        position = closer.end()
    return position


def _after_lone_closer(text: str) -> int:
    """Where a block that the chat template opened ends, or 0. Its closer is not in code, a quotation or a sentence."""
    if not _LONE_CLOSER.search(text):
        return 0
    is_example = False
    for found in _MARKUP.finditer(text):
        if found["closer"] and not is_example:
            start, end = found.span()
            if not (_MID_SENTENCE_BEFORE.match(text, start) or _MID_SENTENCE_AFTER.match(text, end)):
                # At the very end, it is a stray unless it has a line of its own.
                return end if text[end:].strip() or text[start - 1 : start] in "\n" else 0
        if found.lastgroup:
            is_example = found.lastgroup == "opener"
    return 0
