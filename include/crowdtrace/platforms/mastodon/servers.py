"""Finding an account's server by WebFinger (RFC 7033).

@ana@example.org may live at social.example.org. Other servers call her by the first name, so her id has it,
and so have the ids of her server's posts. Only the requests go to the second. A server keeps the name under
which the store first had it, or its accounts, posts and likes would all be stored again.
"""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.platforms.json_api import MALFORMED
from crowdtrace.platforms.mastodon.views import server_name
from crowdtrace.platforms.protocol import RefusedError
from crowdtrace.platforms.records import Server

SCHEME = "https"
ACCOUNT = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,99}@([a-z0-9][a-z0-9-]*\.)+[a-z0-9-]+(:\d{1,5})?")


class _Answer(NamedTuple):
    user: str
    # Of the account's name, and of the address of its actor.
    domain: str
    host: str


class Servers:
    def __init__(self, client: HttpClient, known: dict[str, Server]) -> None:
        """`known` is by domain. What is found out is added to it."""
        self._client, self.known = client, known
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._searched: set[str] = set()

    def host_of(self, domain: str) -> str:
        return self.known.get(domain, Server()).host or domain

    def url_of(self, domain: str) -> str:
        return f"{SCHEME}://{self.host_of(domain)}"

    def is_typed(self, domain: str) -> bool:
        return self.known.get(domain, Server()).is_typed

    def known_id(self, account: str) -> str | None:
        """The account's id, if its server is known by either name."""
        user, _, name = account.partition("@")
        domains = [name] if name in self.known else [d for d in self.known if self.known[d].host == name]
        return f"{user}@{min(domains)}" if domains else None

    def confirm(self, domain: str) -> Server:
        """Note that the domain's host has answered for one of its accounts."""
        self.known[domain] = Server(self.host_of(domain), self.is_typed(domain))
        return self.known[domain]

    async def find_id(self, account: str) -> str:
        """One to three requests for a new server. A domain that has no WebFinger is taken for the server."""
        typed = account.partition("@")[2]
        async with self._turns[typed]:
            if known := self.known_id(account):
                return known
            if (first := await self._ask(account, is_typed=True)) is None:
                return account
            host = first.host
            if known := self.known_id(at_host := f"{first.user}@{host}"):
                return known
            # Anyone can point to a server, so only the server says what its accounts are called.
            own = first if host == typed else await self._ask(at_host)
            if own is None or own.host != host:
                raise RefusedError(f"{typed} says that the account is at {host}, which does not know it")
            domain = own.domain
            # And a server can claim any domain, so the domain must point back.
            if domain != host:
                back = first if domain == typed else await self._ask(f"{own.user}@{domain}")
                taken = self.known.get(domain, Server()).host not in (None, host)
                domain = host if back is None or back.host != host or taken else domain
            self.known[domain] = Server(host, host == typed)
            return f"{own.user}@{domain}"

    async def find_host(self, account: str) -> bool:
        """Whether a domain that the store has only in ids turns out to have its server elsewhere."""
        domain = account.partition("@")[2]
        async with self._turns[domain]:
            if self.known.get(domain) == Server() and domain not in self._searched:
                self._searched.add(domain)
                with suppress(FetchError):
                    found = await self._ask(account, is_typed=True)
                    # Else the domain is a mere alias, and its ids are not that server's.
                    if found and found.host != domain:
                        own = await self._ask(f"{found.user}@{found.host}")
                        if own == found and own.domain == domain:
                            self.known[domain] = Server(found.host, is_typed=False)
            return domain in self._searched and self.host_of(domain) != domain

    async def _ask(self, account: str, is_typed: bool = False) -> _Answer | None:
        """A failure that may pass is raised: guessing the id instead would give one person two."""
        url = f"{SCHEME}://{account.partition('@')[2]}/.well-known/webfinger"
        try:
            return await self._client.get(url, {"resource": f"acct:{account}"}, _read, untrusted=not is_typed)
        except HostTroubleError as error:
            # The accounts on other servers can still be read.
            raise FetchError(str(error)) from None


def _read(reply: Reply) -> _Answer | None:
    with suppress(*MALFORMED, StopIteration):
        body = json.loads(reply.json_text()) if reply.status == 200 else {}
        user, _, domain = body["subject"].lower().removeprefix("acct:").partition("@")
        actor = next(
            urlsplit(link["href"])
            for link in body["links"]
            if link.get("rel") == "self" and re.search("activity|ld\\+json", link.get("type", ""))
        )
        # A file that someone serves from their own domain may call them by another name than their server.
        if in_path := re.fullmatch("/users/([^/]+)", actor.path):
            user = in_path[1].lower() if server_name(domain) != server_name(actor.netloc) else user
        answer = _Answer(user, server_name(domain), server_name(actor.netloc))
        if actor.scheme == SCHEME and all(ACCOUNT.fullmatch(f"{user}@{name}") for name in answer[1:]):
            return answer
    return None
