"""The simulated world as the accounts' own host, and the DID directory, would answer for it."""

from collections.abc import Callable

from crowdtrace.sandbox._appview import Json, Query, XrpcError
from crowdtrace.sandbox._world import Person, World, repost_uri

_STATUS = {"suspended": "takendown", "taken down": "takendown", None: "deactivated"}


class Pds:
    def __init__(self, world: World, url: str) -> None:
        self._world = world
        self._url = url

    def methods(self) -> dict[str, Callable[[Query], Json | bytes]]:
        return {
            "com.atproto.repo.getRecord": self._record,
            "com.atproto.sync.getRecord": self._proof,
            "com.atproto.sync.getRepoStatus": self._status,
        }

    def document(self, did: str) -> Json:
        if did not in self._world.people:
            raise XrpcError("NotFound", f"DID not registered: {did}", 404)
        service = {"id": "#atproto_pds", "type": "AtprotoPersonalDataServer", "serviceEndpoint": self._url}
        return {"id": did, "service": [service]}

    def _record(self, query: Query) -> Json:
        person = self._present(query["repo"], "InvalidRequest")
        uri = f"at://{person.did}/{query['collection']}/{query['rkey']}"
        post = self._world.posts.get(uri)
        if post and not post.withheld:
            return {"uri": uri, "value": {"$type": query["collection"], "text": post.text}}
        if any(repost_uri(person, reposted) == uri for reposted, _ in person.reposts):
            return {"uri": uri, "value": {"$type": query["collection"]}}
        raise XrpcError("RecordNotFound", f"Could not locate record: {uri}")

    def _proof(self, query: Query) -> bytes:
        """No real CAR file, but like one it carries the record's CBOR only while the record exists."""
        person = self._present(query["did"], "RepoNotFound")
        exists = f"at://{person.did}/{query['collection']}/{query['rkey']}" in self._world.posts
        return b"simulated proof" + (b"\xa1\x65$type\x72app.bsky.feed.post" if exists else b"")

    def _status(self, query: Query) -> Json:
        person = self._world.people.get(query["did"])
        if person is None or person.fate == "deleted":
            raise XrpcError("RepoNotFound", f"Could not find repo for DID: {query['did']}")
        return {"did": person.did, "active": person.present} | (
            {} if person.present else {"status": _STATUS[person.fate]}
        )

    def _present(self, did: str, error: str) -> Person:
        person = self._world.people.get(did)
        if person is None or not person.present:
            raise XrpcError(error, f"Could not find repo: {did}")
        return person
