"""A TCP relay on loopback, in front of a test's own server, that can lose one request or its answer."""

import socket
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self._target = self.listener.getsockname()[1], port
        self.fate = lambda request: None
        """Gives "request" or "answer" for what is to be lost, with its connection."""

    def serve(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        mute = threading.Event()

        def answers():
            with suppress(OSError):
                while (data := server.recv(1 << 16)) and not mute.is_set():
                    client.sendall(data)
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=answers, daemon=True).start()
            while (data := client.recv(1 << 16)) and (fate := self.fate(data)) != "request":
                if fate == "answer":
                    mute.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(port):
    relay = Relay(port)
    threading.Thread(target=relay.serve, daemon=True).start()
    with relay.listener:
        yield relay
        with suppress(OSError):
            relay.listener.shutdown(socket.SHUT_RDWR)
