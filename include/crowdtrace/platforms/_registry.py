"""Which connector serves a source."""

from crowdtrace._settings import Settings, Source
from crowdtrace.net._client import HttpClient, Manners, Meter
from crowdtrace.net._clock import Clock
from crowdtrace.platforms._bluesky import Bluesky
from crowdtrace.platforms._bluesky_witness import BlueskyWitness
from crowdtrace.platforms._facebook import Facebook
from crowdtrace.platforms._facebook_witness import FacebookWitness
from crowdtrace.platforms._mastodon import Mastodon
from crowdtrace.platforms._mastodon_witness import MastodonWitness
from crowdtrace.platforms._protocol import Connector
from crowdtrace.platforms._tokens import credential_for
from crowdtrace.platforms._weibo import Weibo
from crowdtrace.platforms._weibo_witness import WeiboWitness
from crowdtrace.platforms._witness import Witness

CONNECTORS: dict[str, type[Connector]] = {
    "bluesky": Bluesky,
    "mastodon": Mastodon,
    "facebook": Facebook,
    "weibo": Weibo,
}
WITNESSES: dict[str, type[Witness]] = {
    "bluesky": BlueskyWitness,
    "mastodon": MastodonWitness,
    "facebook": FacebookWitness,
    "weibo": WeiboWitness,
}


def unobservable_on(platform: str) -> dict[str, str]:
    """Why its connector cannot observe each such aspect. An import may hold more, or have no connector."""
    reasons = CONNECTORS[platform].capabilities.unobservable if platform in CONNECTORS else {}
    return {str(aspect): reason for aspect, reason in reasons.items()}


def connector_for(source: Source, client: HttpClient) -> Connector:
    if source.platform == "mastodon":
        return Mastodon(client, server_of(source), source.ignore_noindex)
    return CONNECTORS[source.platform](client, server_of(source))


def client_for(source: Source, meter: Meter, manners: Manners, clock: Clock | None = None) -> HttpClient:
    """A client that carries the source's token to its server, and removes it from all that comes back."""
    credential = credential_for(source, CONNECTORS[source.platform], server_of(source))
    return HttpClient(meter, manners, clock, credential)


def server_of(source: Source) -> str:
    return source.base_url or CONNECTORS[source.platform].public_url


def manners_for(source: Source, settings: Settings) -> Manners:
    neighbours = [other for other in settings.sources if server_of(other) == server_of(source)]
    pace = min(other.requests_per_second for other in (source, *neighbours))
    return Manners(pace, settings.contact, settings.allow_private_addresses)
