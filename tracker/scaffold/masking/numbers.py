"""Finds phone, card, bank and social security numbers, and IP addresses.

A run of digits may as well be an order's number, so the words before it decide first, and its form only then.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import phonenumbers
from stdnum import iban, luhn
from stdnum.us import ssn

from tracker.scaffold.masking.spans import Span

_GAP = r"[ \u00a0\u202f.\u2010-\u2013-]"
_DIGITS = re.compile(
    rf"(?:(?<![\w+$€£¥#=/])(?<!\d[.,:-])(?<![A-Za-z]-)|(?<=\w=))"
    rf"\(?\+?\(?\d+(?:(?:\)? ?\(|\){_GAP}?|{_GAP}|/)\d+){{0,8}}",
    re.ASCII,
)
_END = re.compile(r"(?![A-Za-wyz_%°]|[.,:]\d| ?[$€£¥]| (?:USD|EUR|GBP|dollars|euros)\b)")
_DATE_OR_DECIMAL = re.compile(r"\d{4}([-./])\d\d?\1\d\d?\b.*|\d\d?([-./])\d\d?\2(?:19|20)\d\d\b.*|\d+\.\d+|\d{4}.\d{4}")
_IBAN = re.compile(r"(?<![A-Za-z0-9])(?=([A-Za-z]{2}\d\d(?:[ \u00a0-]?[A-Za-z0-9]){11,30}))", re.ASCII)
_IP = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?i:\b(?:[\da-f]{1,4}::?){2,7}[\da-f]{1,4}\b)", re.ASCII)
_NORTH_AMERICAN = re.compile(rf"(?:1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}")
_DIALLED_WITH_0 = ("GB", "DE", "FR", "IT", "NL", "AU", "JP", "IN", "BR", "TR")

_OTHER_BEFORE = re.compile(
    r"(?i)(?<![a-z])(?:order|invoice|tracking|ticket|ref(?:erence)?|booking|reservation|confirmation|transaction|item"
    r"|product|part|model|serial|case|claim|shipment|parcel|package|receipt|sku|isbn|ean|upc|id|version|timestamp"
    r"|bestell|rechnungs|auftrags|commande|pedido|订单)"
    r"""(?:[ _-]?(?:s|numbers?|nummer|num|nr|no|id|code|号))?["']?\.?(?: is| was| ist)?[ :=#"']*\Z"""
)
_PHONE_BEFORE = re.compile(
    r"(?i)(?:(?<![a-z])(?:(?:tele|cell)?phone|mobile?|cell|tel|fax|whatsapp|sms|call|dial|ring|(?:text|reach|contact) "
    r"(?:me|us)|my number|t[eé]l[eé](?:f|ph)on\w*|handy\w*|rufnummer|m[oó]vil|celular|portable)(?![a-z])"
    r"|电话|手机|電話)[^\d\n]{0,20}\Z"
)
_CARD_BEFORE = re.compile(r"(?i)(?:card|visa|amex|maestro|karte|carte|tarjeta|卡)[^\d\n]{0,20}\Z")
_SSN_BEFORE = re.compile(r"(?i)(?<![a-z])(?:ssn|ss#|social|itin|tax[ _]?id)(?![a-z])[^\d\n]{0,30}\Z")


def phones(text: str) -> Iterator[Span]:
    return _numbers(text, _is_phone)


def cards(text: str) -> Iterator[Span]:
    return _numbers(text, _is_card)


def social_security_numbers(text: str) -> Iterator[Span]:
    return _numbers(text, _is_ssn)


def ibans(text: str) -> Iterator[Span]:
    """Words may follow, so each length is tried. One with a typing error counts if it is written as banks do."""
    for found in _IBAN.finditer(text):
        ends = [word.end() for word in re.finditer(r"[A-Za-z0-9]+", found[1])]
        valid = next((end for end in reversed(ends) if iban.is_valid(found[1][:end], check_country=False)), None)
        usual = re.match(r"[A-Z]{2}\d\d(?: [A-Z0-9]{4}(?: \d{4}){2,6}(?: \d{1,3})?|[A-Z0-9]{4}\d{12,22})\b", found[1])
        if length := valid or (usual and usual.end()):
            yield found.start(), found.start() + length


def ip_addresses(text: str) -> Iterator[Span]:
    for found in _IP.finditer(text):
        with suppress(ValueError):
            if ipaddress.ip_address(found[0]) and not _OTHER_BEFORE.search(_before(text, found.start())):
                yield found.span()


def _numbers(text: str, is_one: Callable[[str, str], bool]) -> Iterator[Span]:
    """A run of digits can hold several numbers with spaces between, as a card's and then its expiry date."""
    position = 0
    while found := _DIGITS.search(text, position):
        start, before = found.start(), _before(text, found.start())
        ends = [start + part.end() for part in re.finditer(r"\d(?=[ /]|\Z)", found[0])]
        fitting = (end for end in reversed(ends) if end - start >= 7 and _END.match(text, end))
        if end := next((end for end in fitting if is_one(text[start:end], before)), None):
            yield start + (text[start] == "(" and ")" not in text[start:end]), end
        position = end or found.end()


def _before(text: str, start: int) -> str:
    return text[max(0, start - 60) : start]


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number)


def _is_card(number: str, before: str) -> bool:
    digits, is_named = _digits(number), bool(_CARD_BEFORE.search(before))
    if not (12 <= len(digits) <= 19 and re.fullmatch(rf"\(?\d{{4,}}(?:{_GAP}\d{{3,6}})*", number)):
        return False
    if is_named:  # A number with a typing error gives away nearly as much.
        return luhn.is_valid(digits) or len(digits) in (15, 16)
    is_usual = re.fullmatch(r"3\d{13,14}|[2-6]\d{15}|[456]\d{18}", digits)
    return bool(is_usual) and luhn.is_valid(digits) and not (number.isdigit() and _OTHER_BEFORE.search(before))


def _is_ssn(number: str, before: str) -> bool:
    number = number.removeprefix("(")
    if _SSN_BEFORE.search(before):
        return len(_digits(number)) == 9
    if _OTHER_BEFORE.search(before) or not re.fullmatch(rf"\d{{3}}({_GAP})\d\d\1\d{{4}}", number):
        return False
    return "-" in number or ssn.is_valid(_digits(number))


def _is_phone(number: str, before: str) -> bool:
    digits = _digits(number)
    if "+" in number or re.match(r"00[1-9]\d{0,2}[ .-]\d+[ .-]", number):
        return 8 <= len(digits) <= 17 and not re.fullmatch(r"\+\d+\.\d{1,6}", number)
    if not 7 <= len(digits) <= 15 or _OTHER_BEFORE.search(before):
        return False
    if _PHONE_BEFORE.search(before):
        return bool(re.fullmatch(r"\d{4}.\d{4}", number)) or not _DATE_OR_DECIMAL.fullmatch(number)
    if len(digits) < 9 or _DATE_OR_DECIMAL.fullmatch(number):
        return False
    if _NORTH_AMERICAN.fullmatch(number):
        return True
    if digits.startswith("0") or re.match(r"\(\d+\)", number):
        return any(_is_valid_phone(number, region) for region in _DIALLED_WITH_0)
    is_chinese_mobile = len(digits) == 11 and digits.startswith("1") and _is_valid_phone(number, "CN")
    return bool(re.fullmatch(r"\d+|\d{3}.\d{4}.\d{4}", number)) and (is_chinese_mobile or _is_valid_phone(number, "US"))


def _is_valid_phone(number: str, region: str) -> bool:
    with suppress(phonenumbers.NumberParseException):
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    return False
