"""Refuses every connection but those to servers that the test run has started.

`tests.servers` puts this folder on PYTHONPATH, so every Python process that a test starts runs it first.
The allowed list is a folder with one empty file for each port on 127.0.0.1. libpq and Chromium have sockets
of their own: the former goes only where TEST_DATABASE_URL says, and the latter resolves no name.
"""

import os
import socket
import sys
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

ALLOWED_PORTS = Path(os.environ["TEST_ALLOWED_PORTS"])
LOCAL_NAMES = (None, "", "localhost", urlsplit(os.environ.get("TEST_DATABASE_URL", "")).hostname)


def _needs_a_look_up(host):
    try:
        ip_address(host)
    except ValueError:
        return host not in LOCAL_NAMES
    return False


def _is_allowed(address):
    return address[0] in ("127.0.0.1", "localhost") and (ALLOWED_PORTS / str(address[1])).exists()


def _refuse_others(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname") and _needs_a_look_up(arguments[0]):
        raise socket.gaierror(f"Tests may not look up {arguments[0]}")
    if event in ("socket.connect", "socket.sendto"):
        sender, address = arguments
        if sender.family in (socket.AF_INET, socket.AF_INET6) and not _is_allowed(address):
            raise PermissionError(f"Tests may not reach {address[0]}:{address[1]}")


sys.addaudithook(_refuse_others)
