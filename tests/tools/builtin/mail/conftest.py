import ssl

import pytest
import trustme

from support.imap import imap_server


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose authority the client trusts."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


@pytest.fixture(scope="session")
def dovecot():
    with imap_server() as server:
        yield server


@pytest.fixture
def inbox(dovecot, monkeypatch):
    """An empty mailbox, which is in the settings."""
    account = dovecot.account()
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.root / "ca.pem"))
    monkeypatch.setenv("HANDRAIL_IMAP_URL", account.url)
    monkeypatch.setenv("HANDRAIL_TIMEZONE", "Europe/Berlin")
    return account
