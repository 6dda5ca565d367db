"""Which connector serves a source."""

from crowdtrace._settings import Settings, Source
from crowdtrace.net._client import Manners
from crowdtrace.platforms._bluesky import Bluesky
from crowdtrace.platforms._bluesky_witness import BlueskyWitness
from crowdtrace.platforms._protocol import Connector
from crowdtrace.platforms._witness import Witness

CONNECTORS: dict[str, type[Connector]] = {"bluesky": Bluesky}
WITNESSES: dict[str, type[Witness]] = {"bluesky": BlueskyWitness}


def server_of(source: Source) -> str:
    return source.base_url or CONNECTORS[source.platform].public_url


def manners_for(source: Source, settings: Settings) -> Manners:
    neighbours = [other for other in settings.sources if server_of(other) == server_of(source)]
    pace = min(other.requests_per_second for other in (source, *neighbours))
    return Manners(pace, settings.contact, settings.allow_private_addresses)
