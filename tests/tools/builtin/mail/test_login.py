import shlex
import socketserver
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager

import pytest

from handrail.base.secrets import hide_known
from handrail.base.settings import Settings
from handrail.cli.doctor_checks import checks
from handrail.tools import ToolError, builtin, search_emails, send_email
from handrail.tools.builtin.mail import account
from support.imap import TOKEN
from support.smtp import smtp_server

HELLO = ("a@example.com", "Hello", "Text")


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def send_with_token(server, command):
    url = f"smtp://me%40example.com@127.0.0.1:{server.port}"
    return send_email.using(smtp_url=url, mail_token_command=command)(*HELLO)


@contextmanager
def plain_imap_server():
    """Offers no STARTTLS, which Dovecot cannot be made to do for one port. Yields the port and what it received."""
    received = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"* OK ready\r\n")
            for line in self.rfile:
                received.append(line.split()[1])
                self.wfile.write(b"* CAPABILITY IMAP4rev1 AUTH=PLAIN\r\n" + line.split()[0] + b" OK done\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server.server_address[1], received


def test_the_mailbox_tools_are_off_until_imap_is_configured():
    def added(**settings):
        return {tool.name for tool in builtin(imap_url="imaps://me:pw@localhost", **settings)} - {
            tool.name for tool in builtin(**settings)
        }

    assert added() == {"search_emails", "read_email"}
    assert added(smtp_url="smtp://localhost") == {"search_emails", "read_email", "reply_email"}


def test_the_imap_password_and_the_token_command_are_masked(monkeypatch):
    monkeypatch.setenv("HANDRAIL_IMAP_URL", "imaps://me:from-env-81@localhost")
    assert hide_known("it is from-env-81") == "it is [secret]"
    settings = Settings.load(imap_url="imaps://me:from-code-82@localhost", mail_token_command="get --key from-code-83")
    assert hide_known("it is from-code-82") == "it is [secret]"
    assert "from-code" not in repr(settings)


@pytest.mark.parametrize("url", ["imaps://localhost", "imap://me@localhost", "smtp://me:hunter2@localhost"])
def test_a_malformed_imap_url_is_refused_and_not_quoted(url):
    with pytest.raises(ToolError, match="HANDRAIL_IMAP_URL is malformed") as raised:
        search_emails.using(imap_url=url)()
    assert "hunter" not in str(raised.value)


def test_an_imap_password_is_never_sent_in_the_clear():
    with plain_imap_server() as (port, received), pytest.raises(ToolError, match="no STARTTLS"):
        search_emails.using(imap_url=f"imap://me:hunter2@127.0.0.1:{port}")()
    assert set(received) == {b"CAPABILITY", b"LOGOUT"}


def test_smtp_logs_in_with_the_token_and_masks_it_from_then_on(tls):
    with smtp_server(tls=tls, token="smtp-token-4711") as server:
        send_with_token(server, python("print('smtp-token-4711')"))
    assert (server.logins, len(server.messages)) == ([("me@example.com", "smtp-token-4711")], 1)
    assert hide_known("smtp-token-4711") == "[secret]"


def test_a_refused_token_shows_the_reason_and_not_itself(tls):
    reason = r'535 5.7.8 Token \[secret\] has expired {"status":"401"}.*TOKEN_COMMAND'
    with smtp_server(tls=tls) as server, pytest.raises(ToolError, match=reason):
        send_with_token(server, python("print('old-token-4711')"))


def test_a_token_is_never_sent_in_the_clear():
    with smtp_server() as server, pytest.raises(ToolError, match="no STARTTLS"):
        send_with_token(server, python("print('some-token-4711')"))
    assert server.logins == []


def test_a_server_that_echoes_a_short_password_does_not_reveal_it():
    server = account.Account("imap", "localhost", 143, "me", "x7q", "")
    echo = b" ".join([b"bad", b"x7q", b64encode(b"x7q"), b64encode(b"\0me\0x7q")])
    assert server.quote(echo) == "bad [secret] [secret] [secret]"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (python("raise SystemExit('Sign in again')"), "ended with status 1: Sign in again"),
        (python("pass"), "printed nothing"),
        (python("print('Token: hunter2')"), "printed more than a token"),
        (python("import time; time.sleep(60)"), "did not end"),
        ("no-such-program --secret hunter2", "cannot be started"),
        ("'unclosed hunter2", "cannot be started"),
    ],
)
def test_a_failing_token_command_says_why(command, cause, monkeypatch):
    if "sleep" in command:
        monkeypatch.setattr(account, "TOKEN_TIMEOUT", 0.1)
    with smtp_server() as server, pytest.raises(ToolError, match=f"Nothing was sent.*{cause}") as raised:
        send_with_token(server, command)
    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
class TestOnDovecot:
    def test_it_logs_in_after_starttls(self, inbox):
        assert "INBOX: 0." in search_emails.using(imap_url=inbox.starttls_url)()

    @pytest.mark.parametrize("url", ["url", "starttls_url"])
    def test_an_untrusted_certificate_is_refused(self, inbox, url, monkeypatch):
        monkeypatch.delenv("SSL_CERT_FILE")
        with pytest.raises(ToolError, match="not trusted"):
            search_emails.using(imap_url=getattr(inbox, url))()

    def test_a_wrong_password_shows_the_reason(self, inbox, dovecot):
        with pytest.raises(ToolError, match=r"login \(\[AUTHENTICATIONFAILED\] Authentication failed.*IMAP_URL"):
            search_emails.using(imap_url=f"imaps://{inbox.user}:wrong@127.0.0.1:{dovecot.tls_port}")()

    def test_xoauth2(self, inbox, dovecot):
        tool = search_emails.using(imap_url=f"imaps://{inbox.user}@127.0.0.1:{dovecot.tls_port}")
        assert "INBOX: 0." in tool.using(mail_token_command=python(f"print({TOKEN!r})"))()
        with pytest.raises(ToolError, match=r"AUTHENTICATIONFAILED.*401.*TOKEN_COMMAND"):
            tool.using(mail_token_command=python("print('expired-4711')"))()

    def test_the_doctor_logs_in(self, inbox):
        inbox.add(b"Subject: a\n\nb")
        assert dict(checks(None, None))["mailbox"]().endswith("accepts the login. Messages in the inbox: 1.")
