"""Writes a cell's value as Excel shows it, by its number format (ECMA-376, 18.8.31). openpyxl does not do this."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|(?i:general|am/pm|y+|m+|d+|h+|s+)|[#0?][#0?,.]*(?:[Ee]\+0+)?|.')
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
# The built-in dates, the system's, and any language but English.
_BY_LOCALE = re.compile(r"(?i)\Amm-dd-yy\Z|\Am/d/yy h:mm\Z|\[\$-(?!\w*09\]|en-)")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: Any, shape: str) -> str | None:
    """None if that depends on the reader's computer, or on a rare format such as a fraction or a condition."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        hours, rest = divmod(round(value.total_seconds()), 3600)
        return f"{hours}:{rest // 60:02}:{rest % 60:02}" if "s" in shape.lower() else f"{hours}:{rest // 60:02}"
    if isinstance(value, date | time):
        return _moment(value, shape)
    return _general(value) if shape in ("General", "@") else _number(value, shape)


def _general(value: float) -> str:
    """Excel keeps 15 digits, so 0.1 + 0.2 is 0.3."""
    return str(value) if isinstance(value, int) else f"{Decimal(f'{value:.15g}'):f}"


def _sections(shape: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(shape):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    """Padding and colours show nothing, and `[$€-407]` shows its sign."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.removeprefix("\\") if token[0] == "\\" else token.strip('"')


def _number(value: float, shape: str) -> str | None:
    sections = _sections(shape)
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens, size = sections[index], Decimal(_general(abs(value)))
    digits = [token for token in tokens if token[0] in "#0?"]
    if re.search(r"\[[<>=]", shape) or "/" in tokens or "." in tokens or not size.is_finite():
        return None
    parts = _digits(size * 100 ** tokens.count("%"), digits)
    if parts is None:
        return None
    written = (
        parts.pop(0) if token in digits else str(size) if token.lower() == "general" else _literal(token)
        for token in tokens
    )
    sign = "-" if value < 0 and index == 0 else ""
    return sign + "".join(written).strip()


def _digits(size: Decimal, patterns: list[str]) -> list[str] | None:
    """The text for each run of digits. Several runs, as in 000-0000, share out a whole number."""
    if len(patterns) != 1:
        rest, parts = f"{size.quantize(1, context=_EXACT):f}".zfill("".join(patterns).count("0")), list[str]()
        for pattern in reversed(patterns[1:]):
            rest, parts = rest[: -len(pattern)], [rest[-len(pattern) :], *parts]
        return None if re.search("[.,E]", "".join(patterns)) else [rest, *parts]
    pattern, _, exponent = patterns[0].upper().partition("E+")
    whole, point, places = pattern.rstrip(",").partition(".")
    if exponent:
        mantissa, power = f"{size:.{len(places)}E}".split("E")
        return [f"{mantissa}E{int(power) if size else 0:+0{len(exponent) + 1}}"] if whole == "0" else None
    size /= 1000 ** (len(pattern) - len(pattern.rstrip(",")))
    rounded = size.quantize(Decimal(1).scaleb(-len(places)), context=_EXACT)
    before, _, after = format(rounded, ",f" if "," in whole else "f").partition(".")
    return [before.lstrip("0").zfill(whole.count("0")) + point + after.rstrip("0").ljust(places.count("0"), "0")]


def _moment(value: date | time, shape: str) -> str | None:
    if _BY_LOCALE.search(shape):
        return None
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    at = value if isinstance(value, datetime) else datetime.combine(value, time())
    if at.time() == time() and re.fullmatch(r"(?i)yyyy-mm-dd hh?:mm:ss", shape.replace("\\", "")):
        return at.date().isoformat()  # As pandas and openpyxl write a date.
    tokens = _sections(shape)[0]
    codes = [token.lower() for token in tokens if token[0].lower() in "ymdhs"]
    hour = (at.hour % 12 or 12) if "am/pm" in shape.lower() else at.hour
    names = {"m": _MONTHS.split()[at.month - 1], "d": _DAYS.split()[at.weekday()]}
    written = []
    for before, code, after in zip(["-", *codes], codes, [*codes[1:], "-"], strict=False):
        is_minute = before[0] == "h" or after[0] == "s"
        number = {"m": at.minute if is_minute else at.month, "d": at.day, "h": hour, "s": at.second}.get(code[0])
        if number is None:
            written.append(str(at.year)[-2 if len(code) < 3 else 0 :])
        elif len(code) > 2 and code[0] in names:
            written.append(names[code[0]][: {3: 3, 5: 1}.get(len(code))])
        else:
            written.append(str(number).zfill(len(code)))
    half = {"am/pm": "AM" if at.hour < 12 else "PM"}
    return "".join(written.pop(0) if t.lower() in codes else half.get(t.lower(), _literal(t)) for t in tokens).strip()
