"""Finds emails, and street addresses in the languages of western Europe."""

from collections.abc import Iterator

import regex

from tracker.scaffold.masking.spans import Span, spans_of

_LETTER = r"\p{Latin}\p{Greek}\p{Cyrillic}\p{M}"
"""Not those of scripts without spaces, where a sentence runs straight on."""
_EMAIL = regex.compile(
    rf"(?<![{_LETTER}0-9_.%+-])[{_LETTER}0-9_.%+-]+(?:['’][{_LETTER}0-9_.%+-]+)?"
    rf"@(?:[{_LETTER}0-9-]+\.)+(?:xn--[a-z0-9-]+|[{_LETTER}]{{2,}})"
)

_NAME = rf"\p{{Lu}}[{_LETTER}'’.-]{{0,30}}"
_NAMES = rf"(?:(?:d[aeiou]s?|del|dell[aeo]|degli|dei|l[aeo]s?|van|der|von) |[dl]['’]){{0,2}}{_NAME}"
_WORDS = rf"\p{{Lu}}[{_LETTER}'’-]+(?: (?!Apt|Suite|Unit)\p{{Lu}}[{_LETTER}'’-]+){{0,2}}"
_HOUSE = r"\d{1,5}(?:[a-zA-Z]|[-/]\d{1,4})?(?![\w%]|[.,:]\d)"
_ENGLISH_TYPE = (
    r"Street|St|Avenue|Ave|Road|Rd|Drive|Dr|Lane|Ln|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Square|Terrace|Close|Crescent"
    r"|Circle|Parkway|Pkwy|Highway|Hwy|Trail|Gardens|Grove|Mews|Row|Plaza|Alley"
)
_FLAT = r"(?:,? (?:Apt\.?|Apartment|Suite|Unit|Flat) ?#?\d\w{0,4})?"
_GERMANIC_TYPE = (
    r"stra(?:ß|ss)e|str\.?|weg|gasse|platz|allee|damm|ufer|straat|laan|plein|gracht|singel|dreef|gatan|vägen|gränd"
    r"|vej|gade|veien|gata|katu"
)
_ROMANCE_TYPE = (
    r"rue|avenue|boulevard|chemin|impasse|allée|quai|calle|avenida|av\.|paseo|plaza|camino|carrer|rua|travessa|praça"
    r"|viale|piazza|corso|vicolo|ulica|ul\."
)
_AFTER_A_LEAD = (
    r"(?<=\b(?i:(?:live|living|lives) (?:at|on)|address(?: is|:| to)|wohne (?:in der|im|am)|adresse(?: ist| est|:)"
    r"|(?:ship|deliver|move)\w{0,3}(?: \w+){0,2} to) )"
)
_STREETS = (
    rf"{_AFTER_A_LEAD}(?:(?:Flat|Studio|Unit) \w+, (?:\d+ )?|(?:\d+/)?\d{{1,5}}[A-Za-z]? ){_WORDS}{_FLAT}",
    rf"{_AFTER_A_LEAD}{_WORDS}(?: {_NAMES}){{0,3}},? (?!\d{{4}}){_HOUSE}",
    rf"\d{{1,5}}[A-Za-z]? (?:(?:{_NAME}|\d+(?:st|nd|rd|th)) ){{1,4}}(?:{_ENGLISH_TYPE})\b{_FLAT}",
    r"(?<=\b(?i:at|to|is|address:?) )\d{1,5}[a-z]? (?:(?!(?:the|a|of|on|by|to|from) )\p{L}+ ){1,2}"
    rf"(?i:street|avenue|ave|road|boulevard|blvd)\b{_FLAT}",
    rf"(?:{_NAME}(?:{_GERMANIC_TYPE}|(?<=[a-z]-)Ring)|\p{{Ll}}{{3,20}}(?:stra(?:ß|ss)e|str\.|gasse|straat)"
    rf"|(?:{_NAME}[ -]){{1,2}}(?=\p{{Lu}})(?i:{_GERMANIC_TYPE})) ?{_HOUSE}",
    rf"\d{{1,4}}(?: ?bis)?,? (?:rue|(?i:{_ROMANCE_TYPE})(?= {_NAMES}))(?: {_NAMES}){{1,4}}",
    rf"(?:(?i:{_ROMANCE_TYPE})|Via)(?: {_NAMES}){{1,4}},? {_HOUSE}",
)
_TOWN = rf"(?:,? (?:\d{{4,5}}|\d{{4}} ?[A-Z]{{2}}) \p{{Lu}}[{_LETTER}-]+|(?:,? {_NAME}){{1,3}},? [A-Z]{{2}} \d{{5}}\b)?"
_STREET = regex.compile(rf"(?<![{_LETTER}0-9$-]|\d[.,:])(?:{'|'.join(_STREETS)}){_TOWN}(?<!\.)")


def emails(text: str) -> Iterator[Span]:
    return spans_of(_EMAIL, text)


def streets(text: str) -> Iterator[Span]:
    """Each has a name and a house number, and either a word for a street or a lead such as "I live at"."""
    return spans_of(_STREET, text)
