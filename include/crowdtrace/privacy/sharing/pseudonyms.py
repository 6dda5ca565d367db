"""Keyed pseudonyms. Each depends on the key and the value alone, so it is the same in every export."""

import hashlib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Self

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.secret import derive, fingerprint, key_for

# At 80 bits, two of a billion values share a pseudonym less than once in a million studies.
_BYTES = 10
PSEUDONYM = rf"(?:anon|post|link)_[0-9a-f]{{{2 * _BYTES}}}"

_PURPOSE = "pseudonyms"
_KEY_FILE_BYTES = range(32, 4097)


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self.fingerprint = fingerprint(key)
        # Posts and users are numbered apart. Recognising post 5 must not give away user 5.
        self._keyed = {
            kind: hashlib.blake2s(key=key, person=kind.encode(), digest_size=_BYTES)
            for kind in ("anon", "post", "link")
        }

    @classmethod
    def of(cls, home: Home, key_file: Path | None = None) -> Self:
        if key_file is None:
            return cls(key_for(home, _PURPOSE))
        try:
            with key_file.open("rb") as file:
                secret = file.read(_KEY_FILE_BYTES.stop + 2).strip()
        except OSError as error:
            raise InputError(f"Cannot read the key file {key_file}: {error.strerror}.") from error
        if len(secret) not in _KEY_FILE_BYTES:
            raise InputError(
                f"{key_file} must hold 32 to 4,096 random characters. `openssl rand -hex 32` makes one."
            )
        return cls(derive(secret, _PURPOSE))

    def name(self, value: str) -> str:
        """Of a user's id, a node or a name. Case counts, as some platforms' ids differ in nothing else."""
        return self._make("anon", value)

    def handle(self, value: str) -> str:
        return self.name(unicodedata.normalize("NFKC", value).strip().removeprefix("@").casefold())

    def post(self, value: str) -> str:
        """Of the whole id: any part of it could be looked up, and would lead to the author."""
        return self._make("post", value)

    def link(self, value: str) -> str:
        return self._make("link", value)

    def _make(self, kind: str, value: str) -> str:
        digest = self._keyed[kind].copy()
        digest.update(value.encode(errors="surrogatepass"))
        return f"{kind}_{digest.hexdigest()}"


def each(values: pl.Series, change: Callable[[str], str]) -> pl.Series:
    """Ids repeat a lot, so each is worked out once."""
    values = values.cast(pl.String)
    distinct = values.drop_nulls().unique()
    changed = pl.Series(list(map(change, distinct.to_list())), dtype=pl.String)
    return values.replace_strict(distinct, changed, default=None, return_dtype=pl.String)
