"""Only a reply's real reasoning is dropped."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import prompts

from tracker.models import without_reasoning

NOTES, ANSWER = "We need a capital. Maybe I can't help with that.", "It is Paris."
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
# The opener, what stands between the notes and the answer, and what follows the answer.
IN_TEMPLATE = {
    "DeepSeek": ("<think>\n", "\n</think>\n\n", ""),
    "GLM": ("\n<think>", "</think>", ""),
    "spaced": ("<think> ", " </think> ", ""),
    "Hunyuan": ("<think>\n", "\n</think>\n<answer>\n", "\n</answer>"),
    "Granite 3.3": ("<think>", "</think><response>", "</response>"),
    "Seed-OSS": ("<seed:think>", "</seed:think>", ""),
    "MiniMax": ("<mm:think>", "</mm:think>", ""),
    "EXAONE": ("<thought>\n", "\n</thought>\n\n", ""),
    "Magistral": ("[THINK]", "[/THINK]", ""),
    "Kimi-VL": ("◁think▷", "◁/think▷", ""),
    "Kimi K3": (
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        "<|close|>response<|sep|><|close|>message<|sep|>",
    ),
    "Gemma": ("<|channel>thought\n", "<channel|>", "<turn|>"),
    "Cohere": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "Apertus": ("<|inner_prefix|>", "<|inner_suffix|>", ""),
    "Inkling": ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>", "<|end_message|>"),
    "Muse": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>", "<|eot|>"),
    "harmony": ("<|channel|>analysis<|message|>", FINAL, "<|return|>"),
    "harmony with its start": ("<|start|>assistant<|channel|>analysis<|message|>", FINAL, "<|end|>"),
    "harmony with no tokens": ("analysis", "assistantfinal", ""),
}
MARKED = IN_TEMPLATE | {
    "prompted": ("<THINKING>", "</THINKING>\n", ""),
    "prompted too": ("<reasoning>", "</reasoning>", ""),
    "Solar": ("<|think|>", "<|end|><|begin|>assistant<|content|>", ""),
}
IN_WORDS = {
    "Apriel": ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]<|end|>"),
    "Granite 3.2": ("Here is my thought process:\n", "\nHere is my response:\n", ""),
}
MENTIONS = [
    "Wrap your notes in <thinking> tags and then answer.",
    "Put notes in <think>like this</think> and then answer.",
    "Notes go between <think> and </think>, before the answer.",
    "End your notes with </think> and answer.",
    "The last tag is </think>",
    "It is Paris.</think>",
    "It is Paris.</thinking> Anything else?",
    "It is Paris.\n</reasoning>\nAnything else?",
    "Split on `</think>` first.",
    'Call text.split("</think>")[-1].',
    "Call text.split('</think>')[-1].",
    "Like so:\n```\nnotes\n</think>\nanswer\n```",
    "Use this layout:\n<think>\nnotes\n</think>\nanswer",
    '{"raw": "notes</think>answer"}',
    "<think> tags hold a model's notes.",
    "<think> and </think> enclose the notes.",
    "<think>...</think> is where the notes go.",
    "</think> closes the block.",
    "请用</think>标签结束。",
    "Magistral writes [THINK] and [/THINK] around its notes.",
    "The answer follows <|channel|>final<|message|> in harmony.",
    "Without its tokens you see assistantfinal in the text.",
    "analysisResult is undefined here.",
    "analysis of the data shows a rise.",
    "Here is my thought process: two and two make four.",
    "<answer>\nParis\n</answer>",
]


@pytest.mark.parametrize("family", MARKED | IN_WORDS)
def test_a_block_is_dropped(family):
    opener, between, end = (MARKED | IN_WORDS)[family]
    assert without_reasoning(opener + NOTES + between + ANSWER + end) == ANSWER


@pytest.mark.parametrize("family", [*IN_TEMPLATE, "Apriel"])
def test_a_block_that_the_template_opened_is_dropped(family):
    _, between, end = (IN_TEMPLATE | IN_WORDS)[family]
    assert without_reasoning(NOTES + between + ANSWER + end) == ANSWER


@pytest.mark.parametrize("family", MARKED)
def test_a_block_that_was_cut_off_leaves_nothing(family):
    assert without_reasoning(MARKED[family][0] + NOTES) == ""


@pytest.mark.parametrize("text", MENTIONS)
def test_a_mention_stays_with_or_without_a_block_before_it(text):
    assert without_reasoning(text) == text
    assert without_reasoning(f"<think>{NOTES}</think>\n\n{text}") == text


@pytest.mark.parametrize(
    "notes",
    [
        "<think></think>\n<think>More.</think>",
        "<think>a<reasoning>b</reasoning>c</think>",
        "<think>They ask about `</think>`, the </think> tag.</think>",
        "They ask about <think> tags, as in <think>a</think>.\n```\n</think>\n```\n</think>\n",
        "</think>",
        "<|channel|>final<|message|>",
        "analysis用户问首都。assistantcommentary to=functions.find json{}assistantanalysisFound.assistantfinal",
    ],
)
def test_odd_blocks(notes):
    assert without_reasoning(notes + ANSWER) == ANSWER


def test_answer_tags_that_a_prompt_asked_for_stay():
    assert without_reasoning("<thinking>a</thinking>\n<answer>\nb\n</answer>") == "<answer>\nb\n</answer>"


@given(st.lists(st.sampled_from([*'`" .\n', "a", "```", *(part for parts in MARKED.values() for part in parts)])))
def test_what_is_left_is_one_piece_of_the_reply(pieces):
    assert without_reasoning("".join(pieces)) in "".join(pieces)


@pytest.mark.parametrize(
    "unit", ["<think>", "<think></think>", "a </think> ", "a <think>", "`", '"\n', " ", "<|end|> ", "analysis"]
)
def test_a_megabyte_of_markers_ends(unit):
    """A search that began again at each marker would take hours."""
    flood = unit * (1_000_000 // len(unit))
    assert without_reasoning(f"<think>{flood}</think>{ANSWER}").endswith(ANSWER)
    assert without_reasoning(f"{ANSWER} {flood} a </think> b").startswith(ANSWER)


def test_a_run_grades_the_answer_and_not_the_notes(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=2))
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    replies = [f"analysis{NOTES}assistantfinal{ANSWER}", "I can't help with that.</thinking> Goodbye."]
    server.behave = lambda call: replies[int(call.prompt.split()[1])]
    assert workspace.tracker("run", "--json").json["metrics"]["refusal_rate"] == 0.5


@pytest.mark.parametrize("answer", ["`SELECT 1`", '"... and so on"', '"Hello" is the answer'])
def test_an_answer_may_start_with_a_quotation_mark(answer):
    assert without_reasoning(f'<think>He said "hi"</think>{answer}') == answer
