"""Replacing a collection. Its successor is made under another name, and takes over only once it is whole."""

from crowdtrace.core.home import Home
from crowdtrace.features.people.archives.job import Job, short_hash
from crowdtrace.features.people.collections import remove_collection, rename_collection, stored_name
from crowdtrace.store.connection import writing
from crowdtrace.store.sql import Connection, scalar


def interim_name(con: Connection, job: Job) -> str | None:
    """The same request always gets the same name, so that repeating it resumes, and no other mixes in."""
    collection = job.collection
    inputs = sorted((given.location, given.version) for given in job.inputs)
    asked = short_hash(job.fingerprint, job.selection, collection.simulated, collection.cdx, inputs)
    interim = _prefix(collection.name) + asked[:8]
    return interim if stored_name(con, collection.name) or stored_name(con, interim) else None


def take_over(home: Home, name: str, interim: str, locations: list[str]) -> str | None:
    """Put the interim collection in the place of the old one, or return why not."""
    with writing(home) as con:
        old, new = stored_name(con, name), stored_name(con, interim)
        if new is None:
            return f"{name} stays as it is: no successor was published, or it has taken over already."
        if old and (lack := _lack(con, new, locations)):
            return (
                f"{old} was not replaced, and is as it was: {lack}. What was read is in the collection "
                f"{new}. Run the same again to go on. To accept it as it is, drop {old} first."
            )
        given_up = con.execute(
            "SELECT name FROM collections WHERE starts_with(lower(name), lower(?)) AND name != ?",
            [_prefix(name), new],
        ).fetchall()
        for other in [name, *(row[0] for row in given_up)]:
            remove_collection(con, stored_name(con, other) or other)
        rename_collection(con, new, name)
    return None


def _lack(con: Connection, interim: str, locations: list[str]) -> str | None:
    read = con.execute(
        "SELECT location FROM archive_files WHERE collection = ? AND problem IS NULL", [interim]
    ).fetchall()
    if unread := set(locations) - {location for (location,) in read}:
        return f"{len(unread):,} of {len(locations):,} archives are not published in full"
    if not scalar(con, "SELECT count(*) FROM captures WHERE collection = ?", [interim]):
        return "no capture was kept"
    return None


def _prefix(name: str) -> str:
    # A name has 64 characters at most, and the hash tells long ones apart.
    return f"{name.casefold()[:36]}.replacing-{short_hash(name.casefold())[:6]}"
