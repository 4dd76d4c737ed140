"""Servers for the walkthroughs. They listen on this machine only, so nothing leaves it."""

import socket
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Mailbox:
    """A real SMTP server that keeps each mail, and passes none on."""

    def __init__(self):
        self.received = []
        server = Controller(self, hostname="127.0.0.1", port=unused_port(), server_hostname="localhost")
        server.start()
        self.url = f"smtp://127.0.0.1:{server.port}"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        self.received.append({"to": str(mail["To"]), "body": mail.get_content().strip()})
        return "250 OK"


def serve_page(html: str) -> str:
    """Serve one web page, and return its address."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(html.encode())

        def log_message(self, *details):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Page)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"
