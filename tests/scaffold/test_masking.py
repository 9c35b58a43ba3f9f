"""What `tracker cases` masks, and what it must leave. No value here is real."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from tracker.scaffold.masking import mask

PEM = (
    Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
    .private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    .decode()
    .strip()
)
AWS = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"

MASKED = [
    ("Write to {}.", "email", ["a.b+c@example.co.uk", "jürgen.müller@bücher.example", "o'neil%40example.com"]),
    ("请发到{}谢谢", "email", ["a@example.com"]),
    ('{{"note": "Hi\\n{}"}}', "email", ["a@example.com", "j\\u00fcrgen@example.com"]),
    ("It is {}, thanks", "phone", ["+44 20 7946 0958", "(202) 555-0143", "020 7946 0958", "2025550143", "02079460958"]),
    ("Call me on {} after 5", "phone", ["+4915112345678", "612345678", "030/123456"]),
    ("With {} 12/27", "card", ["4111 1111 1111 1111", "378282246310005", "4111111111111111"]),
    ("My card for the order is {}", "card", ["4111111111111112"]),
    ("To {} then", "iban", ["GB82 WEST 1234 5698 7654 32", "de89370400440532013000", "be68 5390 0754 7034"]),
    ("From {}.", "ip", ["192.0.2.7", "2001:DB8::8a2e:370:7334"]),
    ("My SSN is {}.", "ssn", ["078-05-1120", "078051120", "078 05 1120"]),
    (
        "It is at {} now",
        "address",
        ["12 Example Road", "Müllerstraße 12a, 10115 Köln", "Lange Straße 4", "7 main street"],
    ),
    ("Chez {}.", "address", ["12 rue de l'Église", "Calle de Alcalá 42", "9 Zoë Way, Apt 4, Salem, OR 97301"]),
    ("I live at {} with my dog", "address", ["450 Wallace Extension"]),
    ("Why does {} fail?", "secret", [f"sk-{'a1' * 12}", PEM, PEM.replace("\n", "\\n"), PEM.rpartition("\n")[0], AWS]),
    ("export AWS_SECRET_ACCESS_KEY={} fails", "secret", [AWS, AWS.replace("/", "\\/"), "0123abcd" * 5]),
    ("My API key is {}.", "secret", ["0123abcd" * 4]),
    ("My password is {} and it fails", "password", ["hunter2", "sunshine", "S3(r#t!", "correct horse battery staple"]),
    ("The password for my account is '{}'.", "password", ["not this"]),
    ("DB_PASSWORD={}", "password", ["swordfish"]),
    ("Mein Passwort lautet {}.", "password", ["Blümchen"]),
    ('{{"last_name": "{}"}}', "name", ["X", 'O\\"X']),
    ("{{'dob': '{}'}}", "birthday", ["1990-04-05"]),
]
LEFT = [
    "Order 4111111111111112 of 2024-05-20 12:30:45, $1,200.50, v1.2.3",
    "My order number is 2025550143, invoice #4111111111111111, tracking: 078051120, ticket 202-555-0143",
    "It costs 2025550143 EUR, $2025550143, 1 299 000,00 € or 0.2025550143",
    "Call me on 2024-05-20 or 20.05.2024 about ORD-2025550143, as of 1716200000, in version 1.2.3.4",
    "My password is wrong again. The password is not working. My password was reset yesterday.",
    "Is the password case sensitive? What is the password policy?",
    "I need to reset my password tomorrow. The key is patience. Which token is required?",
    'max_tokens=4096, api_key=os.environ["KEY"], token: ${TOKEN}, password = getpass()',
    "Commit 3e29d9d0a1b2c3d4e5f60718293a4b5c6d7e8f90 and 123e4567-e89b-12d3-a456-426614174000",
    "See AbstractSingletonProxyFactoryBean2Configuration, and decode SGVsbG8gdGhlcmUsIGhvdyBhcmUgeW91IHRvZGF5Pw==",
    "It is 5 minutes down the road. During 2020 we sold 3 left wing mirrors@10 each.",
]


@pytest.mark.parametrize(
    ("sentence", "kind", "value"), [(text, kind, value) for text, kind, values in MASKED for value in values]
)
def test_a_detail_is_masked_whole_and_counted(sentence, kind, value):
    counts = Counter()
    assert (mask(sentence.format(value), counts), counts) == (sentence.format(f"[{kind}]"), {kind: 1})


@pytest.mark.parametrize("text", LEFT)
def test_what_only_looks_like_one_stays(text):
    assert mask(text, Counter()) == text


SENTENCES = st.sampled_from([text.format(value) for text, _, values in MASKED for value in values] + LEFT)


@given(st.dictionaries(st.sampled_from(["note", "phone", "token"]), SENTENCES | st.just(2025550143)))
def test_json_stays_json(fields):
    assert json.loads(mask(json.dumps(fields), Counter())).keys() == fields.keys()


def test_the_libraries_load_only_for_masking():
    code = "import sys, tracker.scaffold.masking; assert not {'phonenumbers', 'stdnum'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
