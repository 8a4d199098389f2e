"""Real HTTP on loopback: any WSGI function, or the platforms behind a gateway."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from app.records.sources import Platform
from tests.connectors.fakes.world import Fault, World
from tests.servers import allow

FAKES = {each: import_module(f"tests.connectors.fakes.{each}") for each in Platform}
AD_PLATFORMS = [each for each in Platform if each.has_ads]


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


@contextmanager
def serving(answer, tls=None):
    """Yields the address of a server that gives each request to `answer`."""
    server = make_server(
        "127.0.0.1", 0, Request.application(answer), threaded=True, request_handler=Quiet, ssl_context=tls
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{allow(server.port)}"
    finally:
        server.shutdown()


class Exchange(NamedTuple):
    fake: object
    request: Request
    path: str  # on the platform's own host
    status: int
    body: object


class Platforms:
    """Answers for every platform from one `World`. Requests come as /real-host/real-path."""

    def __init__(self, world=None, delay=0.0):
        self.world, self.delay, self.exchanges, self.url = world or World(), delay, [], ""

    def __call__(self, request):
        _, host, path = request.path.split("/", 2)
        fake, path = next(each for each in FAKES.values() if host in each.HOSTS), f"/{path}"
        request.get_data()
        time.sleep(self.delay)
        try:
            status, body, *headers = fake.answer(self.world, request, host, path)
        except Fault as fault:
            if broken := _broken(fault.args[0], request.environ["werkzeug.socket"]):
                return broken
            status, body, *headers = fake.FAULTS[fault.args[0]]
        self.exchanges.append(Exchange(fake, request, path, status, body))
        return Response(body if isinstance(body, bytes) else json.dumps(body), status, *headers)

    def hold_to_the_sdks(self):
        """Every request so far, and every reply, must be one that the platform's own SDK accepts."""
        for exchange in self.exchanges:
            exchange.fake.check(exchange, self)


def _broken(kind, connection):
    """The faults that are the same on every platform."""
    match kind:
        case "silent":
            connection.recv(1)  # until the client gives up
            return Response()
        case "dropped":
            connection.shutdown(socket.SHUT_WR)
            return Response()
        case "garbled":
            return Response('{"data": [{"ad_id')
        case "gateway":
            return Response("<h1>Bad gateway</h1>", 502)
    return None


@contextmanager
def platforms_served(**options):
    platforms = Platforms(**options)
    with serving(platforms) as platforms.url:
        yield platforms
