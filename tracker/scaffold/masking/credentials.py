"""Finds keys and passwords. The patterns are ASCII, so that a word also ends where a script without spaces begins."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from tracker.scaffold.masking.spans import Span, spans_of
from tracker.secrets import is_credential

_KNOWN_KEY = re.compile(
    # A pasted key may lack its last line.
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"
    r"(?:(?:(?!-----)[^\"]){0,20000}-----END [A-Z0-9 ]+-----|(?:\s*[A-Za-z0-9+/=]{16,})+)"
    r"|\b(?:sk|pk|rk|gh[oprsu]|github_pat|glpat|xox[abprs]|hf|npm|pypi|whsec)[-_](?=[\w-]{0,200}\d)[\w-]{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,999}\.[\w-]{8,}\.[\w-]+|\bSG\.[\w-]{22}\.[\w-]{43}"
    r"|(?<=\bBearer )[\w.~+/=-]{16,}|(?<=://)[^\s/:@\"]{0,200}:[^\s/\"]{1,200}(?=@)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+",
    re.ASCII,
)
_VALUE = r"""(?:(?P<quote>\\?["'`])(?P<quoted>[^\n]{1,200}?)(?P=quote)|(?P<bare>(?:(?!&\w+=)[^\s"'`\\])+))"""
_KEY = re.compile(_VALUE, re.ASCII)
_NAME = re.compile(r"""(?i)(?<![\w-])([\w-]{1,60})\\?["']?(?: *[=:]=?>?\s*| is:? |：)(?:Basic |Token )?""", re.ASCII)
_PASSWORD = re.compile(
    r"(?i)(?:(?<![a-z])(?:pass(?:word|wd|phrase|code|wort)|pwd?|(?<=_)pass|pin(?: code| number)?|kennwort|wachtwoord"
    r"|contraseña|senha|mot de passe)|(?-i:(?<=[a-z])Password)|密码|パスワード)"
    r"""(?P<link>\\?["']? *[=:：]\s*|(?: (?:for|to|on|of)(?: [\w.@]+){1,4}?)?"""
    rf"(?: (?:is|was|ist|lautet|es|est|é)|'s):? |(?: (?:to|as))? |是|は){_VALUE}",
    re.ASCII,
)
_CLAUSE = re.compile(r"[^\W\d_]+(?: [^\W\d_]+){0,5}")
_SMALL_WORD = re.compile(
    r"(?i)an?|the|my|your|our|his|her|their|its?|i|you|we|this|that|and|but|or|so|if|because|when|what|how|why|which"
    r"|not?|never|too|very|still|now|just|also|always|already|again|only|being|been|about|to|for|of|in|on|at|by|with"
    r"|as|from|please|any(?:more|way)?|some\w*|all|more|less|one|[a-z]{4,}ly|nicht|und|aber|zu|pas|et|trop|y|muy"
)
_STATE = re.compile(
    r"(?i)[a-z]{2,}(?:ed|ing)|(?:in)?(?:correct|valid|secure)|(?:un)?(?:safe|known)|wrong|right|weak|strong|short|long"
    r"|good|bad|fine|ok(?:ay)?|new|old|same|different|lost|forgotten|stolen|reset|gone|empty|blank|case|due|hard|easy"
    r"|visible|hidden|broken|set|sent|optional|mandatory|none|null|true|false|str(?:ing)?|falsch|abgelaufen|incorrect\w"
)
_PLACEHOLDER = re.compile(
    r"\$?\{.*\}|<.*>|\[.*\]|%\w+%|\$[A-Z_]+|[A-Za-z_.]{3,}[(\[](?:.*[)\]])?|(?:os|process|self|env|config)\.[\w.]+"
)
_TOKEN = re.compile(r"(?<![\w+/-])[\w+/-]{32,}={0,2}", re.ASCII)


def known_keys(text: str) -> Iterator[Span]:
    return spans_of(_KNOWN_KEY, text)


def named_keys(text: str) -> Iterator[Span]:
    """The value in `AWS_SECRET_ACCESS_KEY=...` or "my API key is ...", unless it is a word, a number or code."""
    end = 0
    for name in _NAME.finditer(text):
        if name.start() < end or not is_credential(name[1]) or not (found := _KEY.match(text, name.end())):
            continue
        start, end = _value_span(found)
        value = text[start:end]
        is_key = len(value) >= 8 and " " not in value and not re.fullmatch(r"[A-Z]?[a-z_.-]{1,19}|[\d.,]{1,15}", value)
        if is_key and not _PLACEHOLDER.fullmatch(value):
            yield start, end


def passwords(text: str) -> Iterator[Span]:
    """After "my password is", all is taken for one but the words that say how a password is."""
    for found in _PASSWORD.finditer(text):
        start, end = _value_span(found)
        value, link = text[start:end], found["link"].strip()
        if _PLACEHOLDER.fullmatch(value) or not re.search(r"\w", value):
            continue
        if link in ("", "to", "as"):  # As often in "reset my password tomorrow".
            if len(value) >= 4 and re.search(r"[0-9]", value):
                yield start, end
        elif found["quoted"] or not re.fullmatch(r"[^\W\d_]+(?:[-'’][a-z]+)?", value) or link.endswith("="):
            yield start, end
        elif length := _passphrase_length(text, start):
            yield start, start + length


def random_tokens(text: str) -> Iterator[Span]:
    """Long mixes of both cases and digits, as most vendors' keys are. Hashes and UUIDs have one case, and stay."""
    for found in _TOKEN.finditer(text):
        token = found[0]
        changes = len(re.findall(r"(?=[a-z][A-Z0-9]|[0-9][A-Za-z]|[A-Z][0-9])", token))
        has_both_cases = min(sum(map(str.isupper, token)), sum(map(str.islower, token))) >= len(token) / 8
        if has_both_cases and changes >= len(token) / 5 and not _is_encoded_prose(token):
            yield found.span()


def _value_span(found: re.Match[str]) -> Span:
    if found["quoted"]:
        return found.span("quoted")
    start, value = found.start("bare"), found["bare"]
    if found.string.endswith(('":', '": '), 0, start):  # A number in JSON ends where the next mark stands.
        value = re.split(r"[,}\]]", value)[0]
    return start, start + len(value.rstrip(".,;:?。，") or value)


def _passphrase_length(text: str, start: int) -> int:
    """Of the plain words from here to the first small one. It is 0 for "wrong again" or "not working"."""
    clause = _CLAUSE.match(text, start)
    words = list(takewhile(lambda word: not _SMALL_WORD.fullmatch(word), clause[0].split() if clause else ()))
    if not words or (len(words) <= 3 and _STATE.fullmatch(words[0])):
        return 0
    return len(" ".join(words))


def _is_encoded_prose(token: str) -> bool:
    with suppress(ValueError):
        return " " in base64.b64decode(token, validate=True).decode()
    return False
