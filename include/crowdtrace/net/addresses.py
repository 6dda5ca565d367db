"""The guard that keeps an address from fetched content out of the user's own network."""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from crowdtrace.net.errors import PrivateAddressError, TransientError

_NAT64 = ip_network("64:ff9b::/96")


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved


async def public_address(host: str) -> str:
    """Resolve a host that fetched content named, and refuse one in the user's own network.

    Connect to the address returned: a second look-up could give another answer.
    """
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise TransientError(f"{host} cannot be resolved ({error})") from error
    addresses = [str(entry[4][0]) for entry in found]
    if not all(map(is_public, addresses)):
        raise PrivateAddressError(f"{host} is a private address; set allow_private_addresses to follow it")
    return addresses[0]
