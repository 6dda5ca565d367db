"""The home's secret key, from which pseudonyms and the hashes of erased ids get keys of their own."""

import hmac
import re
import secrets

from filelock import FileLock

from crowdtrace.core.errors import InputError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.home import Home

KEY_FILE = "secret.key"


def key_for(home: Home, purpose: str, *, in_use: str | None = None) -> bytes:
    """The home's key for one purpose. The secret is made on first use.

    `in_use` says what already depends on the key. A missing secret is then an error, and is not made anew.
    """
    file = home.path / KEY_FILE
    if not file.exists():
        if in_use:
            raise InputError(f"{file} is missing, and {in_use}. Put your copy of that file back.")
        with FileLock(home.folder("locks") / "secret"):
            # Another process may have made it meanwhile.
            if not file.exists():
                with write_atomically(file) as draft:
                    draft.touch(mode=0o600)
                    draft.write_text(secrets.token_hex(32) + "\n", encoding="ascii")
    try:
        secret = file.read_bytes().strip()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    if not re.fullmatch(rb"[0-9a-f]{64}", secret):
        raise InputError(f"{file} is damaged: it should hold 64 hex digits. Put your copy of that file back.")
    return derive(secret, purpose)


def derive(secret: bytes, purpose: str) -> bytes:
    return hmac.digest(secret, purpose.encode(), "sha256")


def fingerprint(key: bytes) -> str:
    """Tells one key from another and gives neither away, so it can be kept beside what the key made."""
    return derive(key, "fingerprint").hex()[:16]
