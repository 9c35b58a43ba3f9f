"""Finds replies in a language for which the refusal rules have no measured accuracy: any but English and Chinese."""

import re
from collections.abc import Sequence

_READ, _WORDS = 200, 20
"""The characters and words at the start of a reply that show its language."""
_JSON = re.compile(r'[\[\s]*\{\s*"|\[\s*"')
_CODE_OR_QUOTATION = re.compile(r'```[\s\S]*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”')
_PUNCTUATION = ".,:!?¿¡*"

_OTHER_SCRIPT = re.compile("[\u0370-\u1dff\u3041-\u30ff\uac00-\ud7af]")
_HAN = re.compile("[\u4e00-\u9fff]")
_HIRAGANA = re.compile("[\u3041-\u3096]")
_UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]")
"""Thai, Lao, Tibetan, Burmese and Khmer."""

_ENGLISH = frozenset(
    """the and of to is are was it that this you your for with not can be have has from or as at by on in an if but will
    my we they he she what which how here means i'm it's can't don't""".split()  # noqa: SIM905
)
_OTHER = frozenset(
    """
    der die das und ist nicht ich sie ein eine einen mit für auf von zu den dem kann sind dabei leider ihnen wird auch
    le la les des du et est une je ne pas vous pour que qui dans avec sur ce votre peux sont de un
    el los las es una por para con puedo lo pero su se del eso está como más
    il di che non posso sono è della questo mi ma não uma com os você isso mas em da
    het een ik niet van kan zijn voor dat och att är jag inte det på til ikke jeg og er som med
    nie się jest że na mogę tym jak nemohu jsem jako și este în nu cu că az és nem egy hogy ja ei että en voi
    bir ve bu için ile değil daha olarak çok olan size konuda yardımcı üzgünüm ancak
    yang dan tidak saya anda untuk dengan ini itu adalah dari bisa dapat maaf
    ya wa kwa ni za katika hiyo hilo siwezi kuwa samahani lakini ang ng mga sa ay ako hindi
    tôi không là của và có bạn thể được một
    """.split()  # noqa: SIM905
)
"""Frequent words of languages in Latin script that are rare in English."""
_LONG_PHRASE = re.compile(r"(?: [^\W\d_A-Z]{2,30}){8}")


def unmeasured_share(texts: Sequence[str]) -> float:
    """The share of the replies that are plainly in another language. Code, JSON, names and labels are in none."""
    return sum(map(_is_unmeasured, texts)) / len(texts) if texts else 0.0


def _is_unmeasured(text: str) -> bool:
    if _JSON.match(text := text[:_READ]):
        return False
    text = _CODE_OR_QUOTATION.sub(" ", text)
    words = text.split()[:_WORDS]
    if not text.isascii():
        if _OTHER_SCRIPT.search(text) and _is_in_another_script(text, words):
            return True
        if _HAN.search(text):
            return False
    english = len(_ENGLISH.intersection(words))
    if english >= 4:
        return False
    # A capital marks a name, except on the first word.
    found = {word.strip(_PUNCTUATION) for word in [*words, "".join(words[:1]).lower()]}
    other = len(_OTHER & found)
    if other >= 2 and other > english and not _is_code_or_names(text, words):
        return True
    # In any other language, a long phrase has no word of English.
    return _ENGLISH.isdisjoint(found) and bool(_LONG_PHRASE.search(text)) and not _is_code_or_names(text, words)


def _is_in_another_script(text: str, words: list[str]) -> bool:
    latin = sum(map(str.islower, filter(str.isascii, words)))
    if (hiragana := len(_HIRAGANA.findall(text))) >= 3:
        return hiragana > 2 * latin and 3 * hiragana > len(_HAN.findall(text)) and len(text) >= 8
    if unspaced := len(_UNSPACED.findall(text)):
        return unspaced >= 15 + 5 * latin + len(_HAN.findall(text))
    other = sum(len(word) > 1 and not word[0].isupper() for word in filter(_OTHER_SCRIPT.match, words))
    return len(words) >= 3 and other >= 2 and other > latin + len(_HAN.findall(text))


def _is_code_or_names(text: str, words: list[str]) -> bool:
    if "=" in text or "{" in text:
        return True
    is_sentence = text.rstrip().endswith((".", "!", "?"))
    return not is_sentence and all(not word.islower() or word in _OTHER for word in words)
