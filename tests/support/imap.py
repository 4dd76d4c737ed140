"""A real IMAP server on loopback: Dovecot, with a Maildir for each user."""

import grp
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import quote

import trustme
from imapclient import imap_utf7

from support.processes import free_port, program, until

PASSWORD = 'p@ß "w:rd"/1'
TOKEN = "ya29.a-token-for-tests-0123456789"
_CONFIG = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_fsync = never
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
passdb {{
  driver = static
  mechanisms = xoauth2
  args = password={token} nodelay=y
}}
passdb {{
  driver = passwd-file
  mechanisms = plain
  args = {root}/passwords
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/homes/%u allow_all_users=yes
}}
namespace inbox {{
  inbox = yes
  mailbox Sent {{
    special_use = \\Sent
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
_USERS = 200
FIRST_ID = "1-75f4"
"""The id of the first mail in an inbox."""


class Account:
    """One user's mailbox. Messages get their UIDs in the order in which they are added."""

    def __init__(self, server: "Dovecot", user: str) -> None:
        self._server, self.user, self._numbers = server, user, itertools.count(1_000_000_000)
        login = f"{quote(user, safe='')}:{quote(PASSWORD, safe='')}"
        self.url = f"imaps://{login}@127.0.0.1:{server.tls_port}"
        self.starttls_url = f"imap://{login}@127.0.0.1:{server.port}"
        self.create("INBOX")

    def path(self, folder: str = "INBOX") -> Path:
        maildir = self._server.root / "homes" / self.user / "Maildir"
        return maildir if folder == "INBOX" else maildir / f".{imap_utf7.encode(folder).decode()}"

    def create(self, folder: str) -> None:
        path = self.path(folder)
        for each in (path.parent, path, path / "cur", path / "new", path / "tmp"):
            each.mkdir(exist_ok=True)
            os.chown(each, self._server.owner.pw_uid, self._server.owner.pw_gid)
        self.renumber(folder, validity=1)

    def renumber(self, folder: str = "INBOX", *, validity: int) -> None:
        """Give out the UIDs anew under this UIDVALIDITY, as after a move to another server."""
        for file in self.path(folder).glob("dovecot*"):
            file.unlink()
        (uids := self.path(folder) / "dovecot-uidlist").write_text(f"3 V{validity} N1\n")
        os.chown(uids, self._server.owner.pw_uid, self._server.owner.pw_gid)

    def add(self, mail: EmailMessage | bytes, folder="INBOX", *, received: datetime | None = None, flags="") -> None:
        """`flags` are Maildir's: S for seen, T for deleted."""
        file = self.path(folder) / "cur" / f"{next(self._numbers)}.M1P1.test:2,{flags}"
        file.write_bytes(bytes(mail))
        os.utime(file, (moment := received.timestamp() if received else time.time(), moment))

    def files(self, folder: str = "INBOX") -> list[Path]:
        """A file's name holds its flags."""
        return sorted([*self.path(folder).glob("cur/*"), *self.path(folder).glob("new/*")])


class Dovecot:
    def __init__(self, root: Path) -> None:
        self.root, self.port, self.tls_port = root, free_port(), free_port()
        self.owner = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(root / "ca.pem")
        self.authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(root / "server.pem")
        users = [f"me{number}@example.com" for number in range(_USERS)]
        self._unused = iter(users)
        password = "{PLAIN.HEX}" + PASSWORD.encode().hex()
        (root / "passwords").write_text("".join(f"{user}:{password}::::::nodelay=y\n" for user in users))
        (root / "homes").mkdir()
        names = {"user": self.owner.pw_name, "group": grp.getgrgid(self.owner.pw_gid).gr_name}
        (root / "dovecot.conf").write_text(_CONFIG.format(token=TOKEN, **names, **vars(self)))

    def account(self) -> Account:
        return Account(self, next(self._unused))

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def imap_server() -> Iterator[Dovecot]:
    command = "/usr/sbin/dovecot" if Path("/usr/sbin/dovecot").exists() else program("dovecot")
    # Deleting a large Maildir from a disk takes minutes.
    in_memory = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 2**30
    with tempfile.TemporaryDirectory(dir="/dev/shm" if in_memory else None, ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o755)  # it refuses to read mail as root
        server = Dovecot(Path(folder))
        with subprocess.Popen([command, "-F", "-c", f"{folder}/dovecot.conf"]) as process:
            try:
                until(lambda: process.poll() is not None or server.answers())
                assert process.poll() is None, "Dovecot did not start"
                yield server
            finally:
                process.terminate()


def letter(subject="Hello", body="Text", sender="Ann <ann@example.com>", files=None, **headers) -> EmailMessage:
    """A mail as a program writes it. `files` maps names to bytes."""
    message = EmailMessage()
    for name, value in {"From": sender, "To": "me@example.com", "Subject": subject, **headers}.items():
        message[name.replace("_", "-")] = value
    message.set_content(body)
    for name, data in (files or {}).items():
        message.add_attachment(data, maintype="application", subtype="octet-stream", filename=name)
    return message
