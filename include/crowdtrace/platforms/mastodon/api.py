"""Asking Mastodon's servers: which one, and what their refusals mean."""

from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import FetchError, HostTroubleError, TokenError
from crowdtrace.platforms.json_api import ask
from crowdtrace.platforms.lookup import Evidence
from crowdtrace.platforms.protocol import RefusedError, UnavailableError

T = TypeVar("T")


class NotFoundError(UnavailableError):
    pass


class MastodonApi:
    """With a `base_url`, only that server is asked. Without, each account's own, and with no token."""

    def __init__(self, client: HttpClient, base_url: str) -> None:
        self._client = client
        self.base_url = base_url
        self.has_token = client.has_token
        self._troubles: dict[str, str] = {}

    def is_named(self, server: str) -> bool:
        """False where `base_url` stands in for a server of another name, which may or may not be itself."""
        return not self.base_url or urlsplit(self.base_url).netloc.lower() == server

    async def call(
        self,
        server: str,
        path: str,
        parse: Callable[[Reply], T],
        evidence: Evidence | None = None,
        answers: dict[int, T] | None = None,
        **params: object,
    ) -> T:
        """`answers` has the result for each status that is no failure."""

        def read(reply: Reply) -> T:
            if reply.status == 200:
                return parse(reply)
            # Only the API's own error counts. A proxy's page of HTML says nothing about a post.
            said = str(reply.json()["error"])[:200]
            if answers and reply.status in answers:
                return answers[reply.status]
            raise self._refusal(server, reply.status, said)

        if server in self._troubles:
            raise FetchError(self._troubles[server])
        url = f"{self.base_url or f'https://{server}'}/api/v1/{path}"
        try:
            return await ask(self._client, url, params, read, evidence)
        except HostTroubleError as error:
            if self.base_url:
                raise
            # The accounts on other servers can still be read.
            self._troubles[server] = str(error)
            raise FetchError(str(error)) from None

    def _refusal(self, server: str, status: int, said: str) -> Exception:
        if status in (404, 410):
            return NotFoundError("the platform does not show it")
        if self.has_token and status == 401:
            return TokenError(f"{server} does not accept the token ({said!r})")
        if self.has_token and status == 403:
            return TokenError(f"{server} refuses the token ({said!r}), which needs the scope `read`")
        if status == 401 and self.base_url:
            return TokenError(f"{server} answers only its own users")
        if status == 401:
            return RefusedError(
                f"{server} answers only its own users. Give its accounts a source of their own, with "
                "`base_url` and `token_env`"
            )
        return RefusedError(f"the server refused with HTTP {status}: {said!r}")
