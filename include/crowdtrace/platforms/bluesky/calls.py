"""Calls to the AT Protocol's servers, for which "not found" is HTTP 400, and keeping replies as evidence."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlencode

from crowdtrace.net.client import HttpClient, Reply, RequestOptions
from crowdtrace.net.errors import TransientError
from crowdtrace.platforms.bluesky.proofs import Identity
from crowdtrace.platforms.json_api import MALFORMED, fault
from crowdtrace.platforms.lookup import AccountGoneError, Evidence
from crowdtrace.platforms.protocol import RefusedError, UnavailableError

T = TypeVar("T")

NO_SUCH_ACCOUNT = "Profile not found"
_NOT_FOUND = {NO_SUCH_ACCOUNT: "account", "List not found": "list", "Starter pack not found": "starter pack"}
_UNAVAILABLE = {
    "NotFound": "the platform does not show it",
    "AccountTakedown": "the account is taken down or suspended",
    "AccountDeactivated": "the account is deactivated",
}


PUBLIC_DIRECTORY = "https://plc.directory"


def read_reply(
    reply: Reply, method: str, parse: Callable[[Reply], T], answers: dict[str, T] | None = None
) -> T:
    """Parse a reply. `answers` has the result for each error, by name or message, that is no failure."""
    try:
        if reply.status == 200:
            return parse(reply)
        body = reply.json()
        error, message = str(body.get("error")), str(body.get("message"))
    except MALFORMED as problem:
        raise TransientError(f"the reply to {method} is malformed: {fault(problem)}") from problem
    if reply.status == 400:
        for said in (error, message):
            if answers and said in answers:
                return answers[said]
        if error in _UNAVAILABLE:
            raise UnavailableError(_UNAVAILABLE[error])
        if message in _NOT_FOUND:
            raise UnavailableError(f"there is no such {_NOT_FOUND[message]}")
    raise RefusedError(f"the server refused with HTTP {reply.status}: {f'{error}: {message}'[:200]!r}")


def from_json(parse: Callable[[Any], T]) -> Callable[[Reply], T]:
    return lambda reply: parse(reply.json())


class UnregisteredError(RefusedError):
    pass


class Calls:
    def __init__(self, client: HttpClient, appview: str, directory: str) -> None:
        self.appview, self.directory = appview, directory
        self._client = client
        # For one round only: keys change, and a PDS that an account has left knows nothing of its posts.
        self._identities: dict[str, tuple[Identity, Evidence]] = {}

    async def identity(self, did: str, evidence: Evidence) -> Identity:
        """The document joins the evidence, as a signature can only be checked against the key of its day."""

        def read(reply: Reply) -> Identity | RefusedError:
            # The directory's own description has 410 for a tombstone, and its code 404.
            if reply.status == 410 or (reply.status == 404 and b"DID not available" in reply.body):
                return AccountGoneError("its DID has been given up")
            if reply.status == 404 and b"DID not registered" in reply.body:
                return UnregisteredError(f"the directory does not know {did}")
            parse = from_json(lambda document: Identity.from_document(document, did))
            return read_reply(reply, "the DID document", parse)

        if did not in self._identities:
            web, replies = did.startswith("did:web:"), Evidence()
            url = f"{self.directory}/{quote(did, safe=':')}"
            if web:
                url = f"https://{unquote(did.removeprefix('did:web:'))}/.well-known/did.json"
            found = await self.get(url, {}, read, replies, untrusted=web)
            if isinstance(found, RefusedError):
                evidence += replies
                raise found
            self._identities[did] = found, replies
        identity, replies = self._identities[did]
        evidence += [reply for reply in replies if reply not in evidence]
        return identity

    async def call(
        self,
        host: str | None,
        method: str,
        parse: Callable[[Any], T],
        evidence: Evidence,
        answers: dict[str, T] | None = None,
        **params: Any,
    ) -> T:
        """Call a host whose address was learned from a DID document, or else the AppView."""
        return await self.get(
            f"{host or self.appview}/xrpc/{method}",
            params,
            lambda reply: read_reply(reply, method, from_json(parse), answers),
            evidence,
            untrusted=host is not None,
        )

    async def get(
        self,
        url: str,
        params: dict[str, Any],
        read: Callable[[Reply], T],
        evidence: Evidence,
        untrusted: bool,
        options: RequestOptions | None = None,
    ) -> T:
        def read_and_keep(reply: Reply) -> T:
            answer = read(reply)
            asked = f"{url}?{urlencode(params, doseq=True)}" if params else url
            kept = {"url": asked, "status": reply.status}
            if "json" in reply.headers.get("content-type", "") and reply.body.lstrip().startswith(b"{"):
                kept["body"] = reply.body.decode(errors="replace")
            else:
                kept["body_base64"] = b64encode(reply.body).decode()
            evidence.append({**kept, "received_at": reply.received_at})
            return answer

        return await self._client.get(url, params, read_and_keep, untrusted=untrusted, options=options)
