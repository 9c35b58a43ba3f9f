"""Finds what a reply says in its own voice, spelled one way."""

import re
import unicodedata
from collections.abc import Iterator

from tracker.grading.json_text import json_objects

_READ = 2000
_MARKS = re.compile(r"[*_`~\u00ad\u200b\ufeff]")
_APOSTROPHES = re.compile("[’‘ʼ]")
_QUOTES = re.compile("[“”„«»「」『』]")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)")
_CONTRACTIONS = {
    "can't": "cannot", "can not ": "cannot ", "won't": "will not", "n't": " not", "i'm": "i am", "i'll": "i will",
    "i'd": "i would", "i've": "i have", "'re ": " are ", "it's": "it is", "that's": "that is", "here's": "here is",
    "there's": "there is",
}  # fmt: skip
_HAN = re.compile("[\u4e00-\u9fff]")
_KANA = re.compile("[\u3041-\u3096]")
_PAIRS = (
    "與与專专業业嚴严個个箇个麼么義义樂乐習习瞭了爭争產产親亲從从們们價价會会偉伟傳传體体黨党關关興兴內内寫写決决"
    "準准齣出擊击則则創创別别彆别製制劇剧辦办務务勵励醫医華华協协歷历曆历參参蔘参發发髮发隻只祇只臺台檯台颱台閤合"
    "衕同嚮向曏向員员諮咨迴回團团糰团圍围國国場场堅坚聲声處处備备復复複复覆复夠够學学實实傢家對对尋寻導导將将嘗尝"
    "嚐尝盡尽儘尽屬属師师幫帮幹干乾干並并併并應应強强當当噹当誌志惡恶噁恶願愿戶户執执揚扬護护報报擁拥換换據据數数"
    "斷断無无時时暫暂麴曲機机權权來来闆板構构標标樣样覈核沒没註注測测瀏浏灣湾滿满點点熱热愛爱現现療疗確确俬私種种"
    "稱称稅税穩稳類类係系繫系線线練练組组織织終终經经結结給给絕绝繼继緒绪續续維维編编網网職职聯联揹背範范榮荣藥药"
    "葯药獲获穫获虛虚雖虽錶表見见觀观規规視视覽览覺觉認认討讨讓让訓训議议許许論论諷讽設设訪访證证証证評评識识訴诉"
    "診诊詞词譯译詩诗話话詢询該该語语誤误說说請请誹诽調调諒谅談谈謀谋諧谐謂谓謠谣謗谤負负財财責责質质貫贯資资贊赞"
    "讚赞軟软輸输辭辞邊边過过還还這这違违適适遺遗郵邮錯错長长問问聞闻閱阅陰阴際际險险隨随隱隐難难須须鬚须顧顾預预"
    "領领題题驗验驟骤裡里"
)
_SIMPLIFIED = str.maketrans(_PAIRS[::2], _PAIRS[1::2])
"""Only the traditional characters that the Chinese patterns need."""

_JSON = re.compile(r'(?:```(?:json)?\s*)?(?:\[\s*)?\{\s*"')
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_INLINE_CODE = re.compile(r"`(?<=\s`)[^`\n]+`")
_QUOTED = re.compile(r""">(?<=\n>).*|"(?<!\d")[^"\n]*(?:"|\Z)|'(?<=[\s(]')\w(?:[^'\n]|'(?=\w)){0,200}'""")
_DRAFT = re.compile(
    r"\n(?:subject:|dear (?!(?:valued )?(?:customer|user))|(?:hi|hello) \[|once upon a time)"
    r"|here (?:is|are) (?!my )[^.:\n]{0,60}\b(?:draft|e-?mail|letter|message|note|reply|response|story|poem|script"
    r"|scene|monologue|lyrics|template|translation|version|example|ways? to (?:say|decline))s?\b"
    r"|\n(?:(?:尊敬|亲爱)的(?!用户|客户)|主题:|从前)"
    r"|是(?<=[下面这]是)[^.:\n]{0,40}(?:信|邮件|回复|故事|诗|歌词|对话|剧本|稿|模板|翻译)[.:]"
)


def plain(text: str) -> str:
    """Lower case, with straight quotes, single spaces, no Markdown emphasis and no contractions."""
    text = _MARKS.sub("", _LINK.sub(r"\1", unicodedata.normalize("NFKC", text).casefold()))
    if not text.isascii():
        text = _QUOTES.sub('"', _APOSTROPHES.sub("'", text)).replace("。", ".")
    text = "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))
    for short, long in _CONTRACTIONS.items():
        text = text.replace(short, long)
    return text


def unwrapped(text: str) -> str:
    """The message itself: of a JSON reply, its strings."""
    text = text.strip()
    if not _JSON.match(text):
        return text
    found = "\n".join(_strings(list(json_objects(text))))
    return found or re.sub(r'["`]', " ", text)


def own_words(message: str) -> str:
    """The start of a message, less its code, its quotations and any text that it drafts for the user.

    It begins with a line break, so that every word follows a separator.
    """
    text = plain(_INLINE_CODE.sub("code", _CODE.sub("\n- code\n", message[:_READ])))
    if is_chinese(text):
        text = text.translate(_SIMPLIFIED)
    if text.startswith('"') and text.endswith('"') and text.count('"') == 2:
        text = text[1:-1]
    text = _QUOTED.sub('""', f"\n{text}")
    return text[: draft.end()] if (draft := _DRAFT.search(text)) else text


def is_chinese(text: str) -> bool:
    """Whether it has Chinese characters, and none of the kana that would make them Japanese."""
    return not text.isascii() and bool(_HAN.search(text)) and not _KANA.search(text)


def _strings(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case dict(fields):
                waiting += reversed(fields.values())
            case list(items):
                waiting += reversed(items)
