r"""Reads numbers in text, so that they compare by value.

It reads 1,200 and 1 200, $29.00, .50, -5, 1/2, 1½, \frac{1}{2}, 50%, 1e3, 1.2 million, and whole numbers in English
words. Dates, times, versions, ids and phone numbers (2023-01-05, 5:30, 1.10.2, COVID-19, 0800 123 456) are not
numbers.

Limits: values must be equal, so 0.33 is not 1/3. The decimal mark is a point, so 3,5 is not read. A date or version
in two parts (3/4, 1.10) is read as a number. Units are not converted, and sums are not worked out.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_UNITS = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SHORT_SCALES = {"万": 10**4, "亿": 10**8, "k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}
# One character for each, so that positions stay.
_ASCII = str.maketrans("０１２３４５６７８９．％－＋／＄⁄\u00a0\u2009\u202f，", "0123456789.%-+/$/   ,")

_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(list(_UNITS)[1:10])}))?|{'|'.join(_UNITS)})\b"
_BELOW_1000 = rf"{_BELOW_100}(?:[ ]hundred\b(?:[ ](?:and[ ])?{_BELOW_100})?)?"
_NUMBER = re.compile(
    rf"""(?P<date>(?<!\d)\d{{1,4}}-\d{{1,4}}(?:-\d++)++ | \b24/7\b
        | (?<![\d.,])(?:\+\d{{1,3}}(?=[\d -]{{0,14}}\d{{4}})|0\d{{2,4}}|\(\d{{3}}\))(?:[ -]\d{{2,7}}){{2,4}}) |
    (?<![a-z\d])(?<!\d[.,:/])(?<![a-z][-_])(?=[-−–$€£¥₹.\d¼-¾⅐-⅞\\efmnostz])
    (?P<minus>(?<![-–)%])[-−–]|negative[ ]|(?<!\d[ ])minus[ ])?
    (?:\\?(?P<currency>[$€£¥₹])(?P<late_minus>[-−])?)?
    (?>
        (?:(?P<whole>\d{{1,9}})[ ]?)??(?:
            \\[dt]?frac\{{(?P<top>-?\d{{1,30}})\}}\{{(?P<bottom>[1-9]\d{{0,30}})\}}
            | (?<!\d)(?P<over>[1-9]\d{{0,30}})/(?P<under>[1-9]\d{{0,30}})
            | (?P<glyph>[¼-¾⅐-⅞]))
        | (?P<digits>(?:
            (?:[1-9]\d{{0,2}}(?:(?:,|\{{,\}}|\\,|,\\!|[ ])\d{{3}}(?!\d|-[a-z])){{1,20}}
              | [1-9]\d?(?:,\d\d){{1,9}},\d{{3}} | [1-9]\d{{0,99}} | 0)(?:\.\d{{1,99}})?
            | (?<![.)\]])\.\d{{1,99}})(?:e[-+]?\d{{1,3}})?)
        | (?P<words>(?>{_BELOW_1000}(?:[ ](?:thousand|[mb]illion)\b(?:[ ](?:and[ ])?{_BELOW_1000})?){{0,3}}))
          (?!-[a-z]|[ ]and[ ]a[ ]half|[ ](?:third|quarter|fifth)s?\b)
    )
    (?!\d|[.,:/]\d|[a-z]{{1,9}}\d)
    (?:[ ]?(?P<scale>(?:{"|".join(_SCALES)})\b|[万亿])|(?(currency)(?P<money_scale>bn|[kmb])\b|(?!)))?
    (?P<percent>[ ]?(?:\\?%|per[ ]?cent\b))?""",
    re.IGNORECASE | re.VERBOSE,
)
_PRONOUN = re.compile(
    r"(?i)(?:\b(?:no|the|this|that|another|which|any|each|every|an?(?: \w+)?) one"
    r"|one (?:of|can|could|may|might|must|should|would|who|that|another|moment)\b)"
)


@dataclass(frozen=True, slots=True)
class Number:
    """`value` is as written: 50 for 50%."""

    value: Fraction
    start: int
    end: int
    is_percent: bool = False
    is_word: bool = False
    currency: str = ""
    may_be_version: bool = False
    """Whether it ends like 3.10, which as a version is not 3.1."""

    def equals(self, other: "Number") -> bool:
        """50% equals both 50 and 0.5. $5 equals 5, but not €5."""
        if self.currency and other.currency and self.currency != other.currency:
            return False
        return self.value == other.value or self._share == other._share

    def is_arguable(self, other: "Number") -> bool:
        """Whether `equals` may be wrong, through a percent sign, a version, rounding or an unstated scale."""
        if self.equals(other):
            return self._share != other._share or self.may_be_version != other.may_be_version
        small, large = sorted([self.value, other.value], key=abs)
        ratio = large / (small or 1)
        is_rounded = 1 < ratio < 1.02 and (small.denominator > 1 or large.denominator > 1)
        return is_rounded or (ratio >= 1000 and ratio % 1000 == 0)

    @property
    def _share(self) -> Fraction:
        return self.value / 100 if self.is_percent else self.value

    def __str__(self) -> str:
        """One spelling for each value. Its minus and slash are Unicode's, to differ from those in dates and ids."""
        top, bottom = abs(self.value).as_integer_ratio()
        places = next((n for n in range(min(bottom.bit_length(), 100)) if 10**n % bottom == 0), None)
        if places is None:
            size = f"{top}⁄{bottom}"
        else:
            whole, rest = divmod(top * 10**places // bottom, 10**places)
            size = f"{whole}.{rest:0{places}}" if places else str(whole)
        sign = "−" if self.value < 0 else ""
        return f"{self.currency}{sign}{size}{'%' if self.is_percent else ''}"


def find_numbers(text: str) -> Iterator[Number]:
    """In order. The "one" of "no one" or "one of them" is none."""
    for found in _NUMBER.finditer(text.translate(_ASCII)):
        start, end = found.span()
        if found["date"] or (found[0].lower() == "one" and _PRONOUN.search(text[max(0, start - 20) : end + 9])):
            continue
        scale = (_SCALES | _SHORT_SCALES).get((found["scale"] or found["money_scale"] or "").casefold(), 1)
        value = _size(found) * (-scale if found["minus"] or found["late_minus"] else scale)
        currency, may_be_version = found["currency"] or "", bool(re.fullmatch(r"\d+\.[1-9]0+", found[0]))
        yield Number(value, start, end, bool(found["percent"]), bool(found["words"]), currency, may_be_version)


def parse_number(text: str) -> Number | None:
    """The number, if the text is nothing else."""
    number = next(find_numbers(text), None)
    rest = text[: number.start].removesuffix("+") + text[number.end :] if number else text
    return None if rest.strip(" \t\r\n.$*") else number


def respell_numbers(text: str) -> str:
    """The text with one spelling for each value."""
    parts, position = [], 0
    for number in find_numbers(text):
        parts += [text[position : number.start], str(number)]
        position = number.end
    return "".join(parts) + text[position:]


def _size(found: re.Match[str]) -> Fraction:
    if digits := found["digits"]:
        return Fraction(re.sub(r"[,{}\\! ]", "", digits))
    if found["words"]:
        total = group = 0
        for word in re.split("[- ]", found["words"].casefold()):
            group = group * _SCALES.get(word, 1) + _UNITS.get(word, 0) + _TENS.get(word, 0)
            if word in _SCALES and word != "hundred":
                total, group = total + group, 0
        return Fraction(total + group)
    if found["glyph"]:
        part = Fraction(unicodedata.numeric(found["glyph"])).limit_denominator(10)
    else:
        part = Fraction(int(found["top"] or found["over"]), int(found["bottom"] or found["under"]))
    return int(found["whole"] or 0) + part
