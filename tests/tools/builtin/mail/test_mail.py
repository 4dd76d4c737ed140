from email import message_from_bytes, message_from_string, policy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail import Agent, Permission
from handrail.testing import ScriptedModel, call
from handrail.tools import ToolError, draft_email, send_email
from handrail.tools.builtin.mail import smtp
from handrail.tools.builtin.mail.message import Mail
from handrail.tools.definition.arguments import InvalidArguments
from support.effects import effect
from support.smtp import smtp_server

LOGIN = ("me@example.com", "p@ss/w:rd#1")
HELLO = {"to": "a@example.com", "subject": "Hello", "body": "Text"}


def send(server, **changes):
    return send_email.using(smtp_url=server.url)(**HELLO | changes)


def test_a_relay_gets_names_and_text_that_are_not_ascii():
    with smtp_server(utf8=False) as server:
        tool = send_email.using(smtp_url=server.url, mail_from="Büro <office@shop.test>")
        result = tool(['"Süd, Lager" <a@example.com>', "b@bücher.example"], "Grüße 🎉", "Zeile ä\n.\nEnde")
    [message], [envelope] = server.messages, server.envelopes
    assert result == 'Sent the email to "Süd, Lager" <a@example.com>, b@bücher.example.'
    assert (envelope.mail_from, envelope.rcpt_tos) == ("office@shop.test", ["a@example.com", "b@xn--bcher-kva.example"])
    assert envelope.content.isascii()
    assert (message["From"], message["Subject"]) == ("Büro <office@shop.test>", "Grüße 🎉")
    assert message["To"].addresses[0].display_name == "Süd, Lager"
    assert message.get_content() == "Zeile ä\n.\nEnde\n"


def test_an_address_that_is_not_ascii_needs_a_server_that_takes_it():
    with smtp_server() as server:
        send(server, to="büro@localhost")
    assert server.envelopes[0].rcpt_tos == ["büro@localhost"]
    with smtp_server(utf8=False) as server, pytest.raises(ToolError, match="only addresses with ASCII"):
        send(server, to="büro@localhost")


@pytest.mark.parametrize(("implicit", "login"), [(False, LOGIN), (True, LOGIN), (False, (LOGIN[0], "paßwört"))])
def test_it_logs_in_over_tls_and_sends_as_the_login(tls, implicit, login):
    with smtp_server(tls=tls, implicit_tls=implicit, login=login) as server:
        send(server)
    assert server.logins == [login]
    assert server.messages[0]["From"] == "me@example.com"


def test_a_password_is_never_sent_in_the_clear():
    with smtp_server(login=LOGIN) as server, pytest.raises(ToolError, match="no STARTTLS"):
        send(server)
    assert server.logins == server.messages == []


@pytest.mark.parametrize("implicit", [False, True])
def test_an_untrusted_certificate_gets_no_password(tls, monkeypatch, implicit):
    monkeypatch.delenv("SSL_CERT_FILE")
    with smtp_server(tls=tls, implicit_tls=implicit, login=LOGIN) as server, pytest.raises(ToolError, match="trusted"):
        send(server)
    assert server.logins == []


def test_a_wrong_password_names_the_setting_and_not_itself(tls):
    with (
        smtp_server(tls=tls, login=LOGIN) as server,
        pytest.raises(ToolError, match=r"login \(535 5.7.8 Authentication credentials invalid.*SMTP_URL") as raised,
    ):
        send_email.using(smtp_url=f"smtp://me:wrong@127.0.0.1:{server.port}")(**HELLO)
    assert "wrong" not in str(raised.value)


@pytest.mark.parametrize(
    "url", ["localhost:25", "http://localhost", "smtp://me:hunter/2@localhost", "smtp://me@localhost"]
)
def test_a_malformed_url_is_refused_before_asking_and_not_quoted(url):
    with pytest.raises(ToolError, match="HANDRAIL_SMTP_URL is malformed") as raised:
        effect(send_email.using(smtp_url=url), **HELLO)
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"replies": {"b@example.com": "550 No such user"}}, r"b@example.com \(550 No such user\)"),
        ({"replies": {"handrail@localhost": "553 Not yours"}}, "HANDRAIL_MAIL_FROM"),
        ({"replies": {"DATA": "451 Busy"}}, "may work later"),
        ({"hang_up": "RCPT"}, "connection .* failed"),
        ({"stall": "RCPT"}, "timed out"),
    ],
)
def test_a_failure_before_acceptance_sends_to_nobody(monkeypatch, behaviour, message):
    if "stall" in behaviour:
        monkeypatch.setattr(smtp, "STEP_TIMEOUT", 0.3)
    with smtp_server(**behaviour) as server, pytest.raises(ToolError, match=f"Nothing was sent.*{message}"):
        send(server, to=["a@example.com", "b@example.com"])
    assert server.messages == []


def test_a_stopped_server_names_the_setting():
    with smtp_server() as server:
        pass
    with pytest.raises(ToolError, match=r"Nothing was sent.*HANDRAIL_SMTP_URL"):
        send(server)


@pytest.mark.parametrize("fault", ["hang_up", "stall"])
def test_silence_after_the_message_is_not_a_tool_error(monkeypatch, fault):
    monkeypatch.setattr(smtp, "DATA_TIMEOUT", 0.3)
    with smtp_server(**{fault: "DATA"}) as server, pytest.raises(smtp.DeliveryUnknown, match="may have been sent"):
        send(server)
    assert len(server.messages) == 1


def test_a_failure_at_quit_is_a_success():
    with smtp_server(hang_up="QUIT") as server:
        assert send(server) == "Sent the email to a@example.com."


@pytest.mark.parametrize(
    ("to", "shown"),
    [
        ("a@Example.COM", "a@example.com"),
        ("a@example.com, B <b@x.test>; a@example.com", ["a@example.com", "B <b@x.test>"]),
        (["a@example.com,b@localhost"], ["a@example.com", "b@localhost"]),
    ],
)
def test_a_permission_sees_each_recipient_alone(to, shown):
    assert send_email.arguments.validate(HELLO | {"to": to}).shown["to"] == shown


@pytest.mark.parametrize(
    "to",
    [
        *("", [], "the boss", "a@gmail", "a@x.test b@x.test", "a@x.test <b@x.test>", "a@x.test\r\nBcc: b@x.test"),
        *("=?utf-8?q?=0A?= <a@x.test>", "list: a@x.test;", [f"a{n}@x.test" for n in range(101)], '"\\' * 19_000),
    ],
    ids=lambda to: str(to)[:30],
)
def test_a_bad_recipient_is_an_invalid_argument(to):
    with pytest.raises(InvalidArguments, match=r"^to: "):
        send_email.arguments.validate(HELLO | {"to": to})


@pytest.mark.parametrize("subject", ["Hi\r\nBcc: b@x.test", "Hi\u2028Bcc: b@x.test", "=?utf-8?q?=0ABcc:_b@x.test?="])
def test_a_subject_cannot_add_a_header(subject):
    with pytest.raises(ToolError, match="one line"):
        effect(draft_email, **HELLO | {"subject": subject})


words = st.lists(st.text("abü€😀,;:.()", min_size=1, max_size=25), min_size=1, max_size=8).map(" ".join)


@given(words, words, st.sampled_from(["b@x.test", "ü@x.test"]))
def test_long_headers_arrive_as_they_were_previewed(name, subject, second):
    mail = Mail.checked(None, [f'"{name}" <a@x.test>', second], subject, "")
    message = message_from_string(mail.as_bytes().decode(), policy=policy.default)
    assert [address.addr_spec for address in message["To"].addresses] == ["a@x.test", second]
    assert message["To"].addresses[0].display_name.replace(" ", "") == name.replace(" ", "")
    assert message["Subject"] == subject


def test_the_preview_shows_the_whole_mail_and_the_basis_only_the_route():
    tool = send_email.using(smtp_url="smtps://me:hunter22@localhost", mail_from="me@x.test")
    first = effect(tool, **HELLO)
    assert first.preview.splitlines() == [
        *("Send through smtps://localhost:465", "From: me@x.test", "To: a@example.com", "Subject: Hello", "", "Text")
    ]
    assert first.basis == effect(tool, **HELLO | {"to": "b@x.test"}).basis == "smtps://localhost:465 me@x.test"


def test_a_new_mail_has_copies_and_attachments_and_asks_again_when_a_file_changed(workspace):
    (workspace / "offer.pdf").write_bytes(b"old")
    model = ScriptedModel([call("send_email", HELLO | {"cc": "b@x.test", "attachments": "offer.pdf"}), "ok"])
    with smtp_server() as server:
        agent = Agent(model, [send_email.using(smtp_url=server.url)])
        [first] = agent.run("Send the offer").pending
        assert "Cc: b@x.test\nAttachment: offer.pdf (3 bytes)" in first.preview
        (workspace / "offer.pdf").write_bytes(b"new")
        [second] = agent.approve(first.id).pending
        assert server.messages == []
        agent.approve(second.id)
    assert server.envelopes[0].rcpt_tos == ["a@example.com", "b@x.test"]
    assert [part.get_content() for part in server.messages[0].iter_attachments()] == [b"new"]


@pytest.mark.parametrize(
    ("more", "status"), [({"cc": []}, "done"), ({"cc": ["b@x.test"]}, "waiting"), ({"attachments": ["a"]}, "waiting")]
)
def test_a_permission_for_the_recipient_covers_no_copy_or_file(workspace, more, status):
    (workspace / "a").touch()
    with smtp_server() as server:
        model, tool = ScriptedModel([call("send_email", HELLO | more), "ok"]), send_email.using(smtp_url=server.url)
        assert Agent(model, [tool], allow=[Permission("send_email", to="*@example.com")]).run("Go").status == status


def test_a_draft_has_copies_and_attachments(workspace):
    (workspace / "offer.pdf").write_bytes(b"%PDF")
    draft_email(**HELLO, cc=["b@x.test"], attachments=["offer.pdf"])
    draft = message_from_bytes((workspace / "draft-hello.eml").read_bytes(), policy=policy.default)
    assert (draft["Cc"], [part.get_content() for part in draft.iter_attachments()]) == ("b@x.test", [b"%PDF"])


def test_the_preview_reveals_a_lookalike_domain():
    assert "(xn--exmple-4nf.com)" in effect(draft_email, **HELLO | {"to": "a@ex\u0430mple.com"}).preview


def test_a_draft_says_that_nothing_was_sent_and_overwrites_nothing(workspace):
    assert draft_email(**HELLO) == "The email was NOT sent. It is saved as the draft draft-hello.eml."
    draft_email(**HELLO | {"subject": "../Hello", "body": "Zwei ü"})
    drafts = {file.name: message_from_bytes(file.read_bytes(), policy=policy.default) for file in workspace.iterdir()}
    bodies = {name: draft.get_content().strip() for name, draft in drafts.items()}
    assert bodies == {"draft-hello.eml": "Text", "draft-hello-2.eml": "Zwei ü"}
    assert drafts["draft-hello.eml"]["X-Unsent"] == "1"


def test_without_a_workspace_a_draft_goes_to_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(Path.home())
    monkeypatch.setattr("platformdirs.user_data_path", lambda *args, **kwargs: tmp_path)
    assert str(tmp_path / "drafts/draft-hello.eml") in draft_email(**HELLO)
    assert (tmp_path / "drafts/draft-hello.eml").is_file()


@pytest.mark.parametrize(("replies", "status"), [({}, "done"), ({"a@example.com": "550 Try b@example.com"}, "waiting")])
def test_a_sent_mail_leaves_the_thread_trusted_but_a_servers_words_do_not(replies, status):
    model = ScriptedModel([call("send_email", HELLO), call("send_email", HELLO | {"to": "b@example.com"}), "ok"])
    with smtp_server(replies=replies) as server:
        agent = Agent(model, [send_email.using(smtp_url=server.url)], allow=["send_email"])
        assert agent.run("Mail the team").status == status
