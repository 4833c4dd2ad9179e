"""Ports that belong to one workspace, so that its tests never reach another's server."""

import errno
import random
import socket
from collections.abc import Container, Sequence

from minionry.errors import MinionryError

# Above the ports that dev servers choose, and below those that the system hands to clients.
_FIRST, _END = 12_000, 32_000
_TRIES = 2000


def lease(number: int, leased: Container[int], preferred: Sequence[int] = ()) -> list[int]:
    """Consecutive ports that nobody listens on and no workspace holds."""
    for attempt in range(_TRIES):
        # A random start makes it unlikely that another home leases the same ones.
        start = preferred[0] if preferred and not attempt else random.randrange(_FIRST, _END - number)
        ports = list(range(start, start + number))
        if all(port not in leased and _is_free(port) for port in ports):
            return ports
    raise MinionryError(f"no {number} free ports in a row were found", "lower `ports`, or remove some workspaces")


def _is_free(port: int) -> bool:
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
    return True
