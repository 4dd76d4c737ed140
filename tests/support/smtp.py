"""A real SMTP server on loopback."""

import asyncio
import base64
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.message import EmailMessage
from urllib.parse import quote

from aiosmtpd.smtp import SMTP, AuthResult, Envelope


@dataclass
class Mailbox:
    """What the server received. It is also the server's handler."""

    url: str = ""
    port: int = 0
    messages: list[EmailMessage] = field(default_factory=list)
    envelopes: list[Envelope] = field(default_factory=list)
    logins: list[tuple[str, str]] = field(default_factory=list)
    replies: dict[str, str] = field(default_factory=dict)
    """Replies in place of 250, by address or for "DATA"."""
    hang_up: str | None = None
    """"RCPT", "DATA" (after taking the message) or "QUIT": where it drops the connection unanswered."""
    stall: str | None = None
    """The same places: where it stops answering."""
    on_step: Callable[[str], object] = lambda step: None
    """Is called at the same places, before the server answers."""
    sessions: int = 0
    """Connections that are open, and so may still deliver."""
    token: str | None = None
    """The OAuth token that it accepts."""

    async def auth_XOAUTH2(self, server, args):
        """As Gmail does it: a refusal comes as a second challenge."""
        user, bearer, *_ = (await server.challenge_auth("")).decode().split("\1")
        self.logins.append((user.removeprefix("user="), bearer.removeprefix("auth=Bearer ")))
        if self.logins[-1][1] == self.token:
            return AuthResult(success=True)
        await server.push(b"334 " + base64.b64encode(b'{"status":"401"}'))
        assert await server._reader.readline() == b"\r\n"
        return AuthResult(success=False, handled=False, message=f"535 5.7.8 Token {self.logins[-1][1]} has expired")

    async def handle_MAIL(self, server, session, envelope, address, options):
        if address not in self.replies:
            envelope.mail_from = address
        return self.replies.get(address, "250 OK")

    async def handle_RCPT(self, server, session, envelope, address, options):
        await self._misbehave("RCPT", server)
        if address not in self.replies:
            envelope.rcpt_tos.append(address)
        return self.replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" not in self.replies:
            self.envelopes.append(envelope)
            content = envelope.content.replace(b"\r\n", b"\n")
            self.messages.append(message_from_bytes(content, policy=policy.default))
        await self._misbehave("DATA", server)
        return self.replies.get("DATA", "250 OK")

    async def handle_QUIT(self, server, session, envelope):
        await self._misbehave("QUIT", server)
        return "221 Bye"

    async def _misbehave(self, step, server):
        self.on_step(step)
        if step == self.hang_up:
            server.transport.abort()
        if step in (self.hang_up, self.stall):
            await asyncio.Event().wait()


class Session(SMTP):
    def __init__(self, box, **options):
        super().__init__(box, **options)
        box.sessions += 1

    def connection_lost(self, error):
        super().connection_lost(error)
        self.event_handler.sessions -= 1


@contextmanager
def smtp_server(
    *,
    tls: ssl.SSLContext | None = None,
    implicit_tls: bool = False,
    login: tuple[str, str] | None = None,
    utf8: bool = True,
    max_bytes: int = 2**25,
    **behaviour,
) -> Iterator[Mailbox]:
    """By default a plain relay. `tls` offers STARTTLS, or smtps with `implicit_tls`. Other keywords: `Mailbox`."""
    box = Mailbox(**behaviour)
    loop = asyncio.new_event_loop()

    def authenticate(server, session, envelope, mechanism, given):
        box.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=box.logins[-1] == login, handled=False)

    def session():
        return Session(
            box,
            hostname="localhost",
            loop=loop,
            enable_SMTPUTF8=utf8,
            data_size_limit=max_bytes,
            tls_context=None if implicit_tls else tls,
            authenticator=authenticate,
            auth_require_tls=False,  # so that a test can see a password sent in the clear
        )

    async def stop():
        server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    server = loop.run_until_complete(loop.create_server(session, "127.0.0.1", 0, ssl=tls if implicit_tls else None))
    box.port = server.sockets[0].getsockname()[1]
    credentials = f"{quote(login[0], safe='')}:{quote(login[1], safe='')}@" if login else ""
    box.url = f"{'smtps' if implicit_tls else 'smtp'}://{credentials}127.0.0.1:{box.port}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield box
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result(5)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
