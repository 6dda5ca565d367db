"""A token on its way to the one server that it is for. Nothing above the client ever sees it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import httpx

HIDDEN = "TOKEN-REMOVED"


@dataclass
class Credential:
    server: str
    # Called at the first request. It raises TokenError if there is no token to be had.
    find: Callable[[], str]
    # Where the user keeps the token, such as "the variable X".
    place: str
    # The query parameter that takes it. Without one, it goes in an Authorization header.
    parameter: str | None = None

    def sign(self, request: httpx.Request) -> None:
        """Add the token, unless the request is for another scheme, host or port."""
        url, server = request.url, httpx.URL(self.server)
        if (url.scheme, url.netloc) != (server.scheme, server.netloc):
            return
        if self.parameter:
            request.url = url.copy_set_param(self.parameter, self._token)
        else:
            request.headers["Authorization"] = f"Bearer {self._token}"

    def scrub(self, text: bytes) -> bytes:
        """Servers repeat a token in errors, in redirects and in the address of the next page."""
        return self._spellings.sub(HIDDEN.encode(), text)

    @cached_property
    def _token(self) -> str:
        return self.find()

    @cached_property
    def _spellings(self) -> re.Pattern[bytes]:
        return re.compile("".join(map(_escapes_of, self._token)).encode(), re.IGNORECASE)


def _escapes_of(character: str) -> str:
    """As it stands, or escaped for URLs, JSON or HTML, or for a URL within a URL or JSON."""
    if character.isalnum():
        return character
    code = ord(character)
    in_url = rf"(?:%|\\+u0025)(?:25)*{code:02x}"
    return rf"(?:\\*{re.escape(character)}|{in_url}|\\+u{code:04x}|&#(?:{code}|x{code:x});)"
