"""Which connector serves a source."""

from crowdtrace.core.settings import Settings, Source
from crowdtrace.core.time import Clock
from crowdtrace.net.client import ClientConfig, HttpClient, Meter
from crowdtrace.platforms.bluesky.connector import Bluesky
from crowdtrace.platforms.bluesky.lookup import BlueskyLookup
from crowdtrace.platforms.facebook.connector import Facebook
from crowdtrace.platforms.facebook.lookup import FacebookLookup
from crowdtrace.platforms.lookup import DeletionLookup
from crowdtrace.platforms.mastodon.connector import Mastodon
from crowdtrace.platforms.mastodon.lookup import MastodonLookup
from crowdtrace.platforms.protocol import Connector
from crowdtrace.platforms.tokens import credential_for
from crowdtrace.platforms.weibo.connector import Weibo
from crowdtrace.platforms.weibo.lookup import WeiboLookup

CONNECTORS: dict[str, type[Connector]] = {
    "bluesky": Bluesky,
    "mastodon": Mastodon,
    "facebook": Facebook,
    "weibo": Weibo,
}
LOOKUPS: dict[str, type[DeletionLookup]] = {
    "bluesky": BlueskyLookup,
    "mastodon": MastodonLookup,
    "facebook": FacebookLookup,
    "weibo": WeiboLookup,
}


def unobservable_on(platform: str) -> dict[str, str]:
    """Why its connector cannot observe each such aspect. An import may hold more, or have no connector."""
    reasons = CONNECTORS[platform].capabilities.unobservable if platform in CONNECTORS else {}
    return {str(aspect): reason for aspect, reason in reasons.items()}


def connector_for(source: Source, client: HttpClient) -> Connector:
    if source.platform == "mastodon":
        return Mastodon(client, server_of(source), source.ignore_noindex)
    return CONNECTORS[source.platform](client, server_of(source))


def client_for(source: Source, meter: Meter, config: ClientConfig, clock: Clock | None = None) -> HttpClient:
    """A client that carries the source's token to its server, and removes it from all that comes back."""
    credential = credential_for(source, CONNECTORS[source.platform], server_of(source))
    return HttpClient(meter, config, clock, credential)


def server_of(source: Source) -> str:
    return source.base_url or CONNECTORS[source.platform].public_url


def client_config_for(source: Source, settings: Settings) -> ClientConfig:
    neighbours = [other for other in settings.sources if server_of(other) == server_of(source)]
    pace = min(other.requests_per_second for other in (source, *neighbours))
    return ClientConfig(pace, settings.contact, settings.allow_private_addresses)
