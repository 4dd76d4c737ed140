"""Which addresses `fetch_url` may connect to: public ones, and those that the settings name."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from handrail.base.urls import Url, as_ip, parse

Ip = IPv4Address | IPv6Address

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Ranges that `is_global` accepts on some Python versions: protocol assignments, 6to4 relays, Azure's host agent,
# Teredo, 6to4 and documentation.
_SPECIAL = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20")
]


def is_public(ip: Ip) -> bool:
    ip = _embedded_ipv4(ip)
    if ip.version == 6 and ip not in _GLOBAL_UNICAST:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _SPECIAL)


class AddressPolicy:
    def __init__(self, allowed: Iterable[str]) -> None:
        """Each entry is a host, `*.domain`, either with a port, or a network. Raises `ValueError` for another."""
        self._networks: list[IPv4Network | IPv6Network] = []
        self._hosts: list[tuple[str, int | None]] = []
        for entry in allowed:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._hosts.append(_parse_host_entry(entry))

    def permits(self, url: Url, address: str) -> bool:
        """Return whether a request for `url` may connect to this IP address."""
        ip = _embedded_ipv4(ip_address(address.partition("%")[0]))
        return is_public(ip) or any(ip in network for network in self._networks) or self.allows_host(url, str(ip))

    def allows_host(self, url: Url, address: str = "") -> bool:
        name = url.host.removesuffix(".")
        return any(
            port in (None, url.port) and (host in (name, address) or (host[0] == "." and name.endswith(host)))
            for host, port in self._hosts
        )


def _parse_host_entry(entry: str) -> tuple[str, int | None]:
    """Parse an entry of the allowlist. `*.domain` is returned as `.domain`."""
    text, problem = entry.removeprefix("*."), f"{entry!r} is not a host, a host with a port, or a network"
    try:
        url = parse(text)
    except ValueError:
        raise ValueError(problem.replace(repr(entry), "An entry") if "@" in entry else problem) from None
    if url.target != "/" or (text != entry and as_ip(url.host)):
        raise ValueError(problem)
    has_port = ":" in text.rpartition("]")[2] or "://" in text
    return "." * (text != entry) + url.host.removesuffix("."), url.port if has_port else None


def _embedded_ipv4(ip: Ip) -> Ip:
    """Return the IPv4 address inside a mapped or NAT64 address, or else `ip`. IPv6-only networks use NAT64."""
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        return IPv4Address(ip.packed[-4:])
    return ip
