"""Ed25519 keys, and the DSSE envelope (github.com/secure-systems-lab/dsse) around a manifest.

Its libraries are slow to load, so it is imported only where it is used.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error as SigningError
from securesystemslib.signer import CryptoSigner, SSlibKey

from tracker.errors import BundleUnsound, UsageError

PAYLOAD_TYPE = "application/vnd.in-toto+json"

_PEM = serialization.Encoding.PEM


def generate_keys(private: Path) -> tuple[Path, Path]:
    """Write a private key that only its owner can read, and its public key beside it. Overwrites nothing."""
    public = private.with_name(f"{private.name}.pub")
    for path in (private, public):
        if path.exists():
            raise UsageError(f"{path} exists, and bundles may depend on it. Name another file.")
    key = Ed25519PrivateKey.generate()
    private.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(private, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    return private, public


class Signer:
    """It reads the key once, since that may come from a pipe."""

    def __init__(self, private_key: Path) -> None:
        self._key = _load_private(private_key)
        self.key_id = str(self._key.public_key.keyid)

    def sign(self, manifest: bytes) -> bytes:
        envelope = Envelope(manifest, PAYLOAD_TYPE, {})
        envelope.sign(self._key)
        return json.dumps(envelope.to_dict(), indent=2, sort_keys=True).encode() + b"\n"


def check(envelope: bytes, manifest: bytes, public_key: Path | None) -> str | None:
    """That the envelope holds this manifest and, given a key, that the key signed it. Returns the key's id."""
    try:
        opened = Envelope.from_dict(json.loads(envelope))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SigningError):
        raise BundleUnsound("The signature's envelope cannot be read.") from None
    if (opened.payload, opened.payload_type) != (manifest, PAYLOAD_TYPE):
        raise BundleUnsound("The manifest is not the one that was signed.")
    if public_key is None:
        return None
    key = _load_public(public_key)
    try:
        opened.verify([key], 1)
    except SigningError:
        cause = "does not match the manifest" if key.keyid in opened.signatures else "was made with another key"
        raise BundleUnsound(f"The signature {cause}.") from None
    return str(key.keyid)


def _load_private(path: Path) -> CryptoSigner:
    """The error does not show the path, in case the key itself was given for it."""
    with suppress(OSError, ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), Ed25519PrivateKey):
            return CryptoSigner(key)
    raise UsageError("--key should name a file with an unencrypted Ed25519 private key. See `tracker audit keygen`.")


def _load_public(path: Path) -> SSlibKey:
    with suppress(OSError, ValueError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_public_key(path.read_bytes()), Ed25519PublicKey):
            return SSlibKey.from_crypto(key)
    raise BundleUnsound("--key should name the signer's Ed25519 public key, a file that ends in .pub.")
