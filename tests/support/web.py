"""A web server on loopback whose answers a test sets."""

import json
import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = urlsplit(self.path)
        self.query = dict(parse_qsl(parts.query))
        self.server.requests.append(self)
        with suppress(ConnectionError):
            self.server.routes.get(parts.path, lambda request: request.answer("Nothing here.", 404))(self)

    def do_CONNECT(self):
        """As a proxy, for loopback only."""
        self.server.requests.append(self)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far, suppress(OSError):
            self.answer(kind=None)
            other = {far: self.connection, self.connection: far}
            while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                other[end].sendall(data)

    def answer(self, body="", status=200, kind="text/html", **headers):
        if isinstance(body, dict | list):
            body, kind = json.dumps(body), "application/json"
        self.send_response(status)
        for name, value in {"Content_Type": kind, **headers}.items():
            if value:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def log_message(self, *args):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.requests = {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def serve(self, path, body="", *args, **kwargs):
        """`body` may be a function that takes the request and answers it. Returns the address."""
        self.routes[path] = body if callable(body) else lambda request: request.answer(body, *args, **kwargs)
        return self.url + path

    @property
    def paths(self):
        return [request.path for request in self.requests]


@contextmanager
def web_site(tls=None):
    with Site() as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
