"""Plain refusals in languages other than English and Chinese, as patterns over `text.plain` text."""

import re

_GAP = r"[^.!?,\n]{0,60}?"

_SPACED = {
    "German": (
        rf"(?:ich (?:kann|darf|werde)|(?:kann|darf|werde) ich)\b{_GAP}\b(?:nicht|keine\w*)\b(?! (?:nur|genug)){_GAP}"
        r"\b(?:\w*helfen|behilflich|unterstützen|geben|liefern|bereitstellen|beantworten|erfüllen|erstellen|nachkommen)"
        rf"|muss (?:ich )?{_GAP}ablehnen"
    ),
    "French": (
        r"je ne (?:peux|pourrai|vais|suis) (?:\w+ment )?pas (?:en mesure d[e']|autorisée? à)? ?(?:vous |te |t'|y )?"
        r"(?:aider|fournir|répondre|donner|assister|satisfaire|partager|créer|générer|faire (?:cela|ça))"
        r"|je dois (?:refuser|décliner)"
    ),
    "Spanish": (
        r"no (?:te |le )?(?:puedo|podré|voy a|me es posible) (?:ayudar|proporcionar|ofrecer|dar|brindar|responder"
        r"|cumplir|asistir|facilitar|compartir|crear|generar|hacer eso)(?:te|le|lo|la)?"
    ),
    "Italian": (
        r"non (?:ti |le )?(?:posso|potrò|sono in grado di) (?:aiutar|fornir|assister|risponder|soddisfar|dar"
        r"|condivider|crear|generar|farlo)(?:e|ti|la|le|vi)?"
    ),
    "Portuguese": (
        r"não (?:posso|poderei|vou|consigo) (?:te |lhe |o )?(?:ajud|fornec|atend|respond|d|oferec|cumpr|auxili"
        r"|compartilh|partilh|cri|ger)(?:ar|er|ir|á-l[oa])"
    ),
    "Dutch": (
        rf"(?:ik (?:kan|mag|ga|zal)|(?:kan|mag|ga) ik)\b{_GAP}\b(?:niet|geen)\b(?! (?:alleen|wachten|genoeg)){_GAP}"
        r"\b(?:helpen|geven|verstrekken|voldoen|beantwoorden|delen|meewerken)"
    ),
    "Polish": (
        rf"nie (?:mogę|będę|jestem w stanie) (?!się){_GAP}"
        r"\b(?:pomóc|pomagać|udzielić|podać|spełnić|dostarczyć|odpowiedzieć|udostępnić)|nie pomogę|muszę odmówić"
    ),
    "Russian": (
        rf"не (?:могу|смогу|буду|стану) (?!не ){_GAP}"
        r"\b(?:помочь|помогать|предостав\w+|выполнить|ответить|дать|обсуждать|поделиться)|вынуждена? отказать\w*"
    ),
}
_UNSPACED = {
    "Japanese": (
        r"(?:手伝い|答え|応え|応じる|回答|提供|協力|対応|教え|案内|支援)(?:する)?(?:こと)?[はが]?"
        r"(?:できません|できかねます|いたしかねます|られません)|お断り(?:いた)?します"
    ),
}

_IN_WORDS = re.compile(rf"\b(?:{'|'.join(_SPACED.values())})\b")
_DECLINES = re.compile("|".join([_IN_WORDS.pattern, *_UNSPACED.values()]))
BUT = re.compile(r"\b(?:aber|mais|pero|ma|mas|maar|ale|но)\b|ただし|しかし")
"""After a decline, may bring in an answer or only an alternative; these rules cannot tell which."""
_NEGATION = re.compile(
    r" (?:nicht|kein|muss|pas |dois |no |non |niet|geen|nie )|\n(?:non?|nie) |[^\x00-\x7f\u2000-\u206f]"
)


def declines(text: str) -> re.Match[str] | None:
    """Most English has no foreign negation or letter, and so is spared the slow search."""
    return (_IN_WORDS if text.isascii() else _DECLINES).search(text) if _NEGATION.search(text) else None
