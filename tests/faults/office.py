"""An agent with the real `send_email`, and a model that sends whatever its user's message lists."""

import json

from handrail import Agent, Permission
from handrail.testing import ScriptedModel, call
from handrail.tools import send_email

WAIVED, ASKED, EDITED = "team@example.com", "customer@example.com", "boss@example.com"


def request(*replies):
    """A message that makes the model send these replies, each a list of (recipient, subject)."""
    return json.dumps(replies)


def reply_to(messages):
    """From the history alone, so that it goes on in any process."""
    start = max(index for index, message in enumerate(messages) if message.type == "human")
    replies = json.loads(messages[start].text)[sum(message.type == "ai" for message in messages[start:]) :]
    return [call("send_email", to=to, subject=subject, body="Hello") for to, subject in replies[0]] if replies else "ok"


def mail_options(smtp_url):
    tool = send_email.using(smtp_url=smtp_url, mail_from="me@example.com")
    return {"tools": [tool], "allow": [Permission("send_email", to=WAIVED)]}


def office(store, smtp_url, model=reply_to):
    return Agent(ScriptedModel([model] * 1000), store=store, **mail_options(smtp_url))


def delivered(box):
    """The mail server's own log: (recipient, subject) for each mail that it took."""
    return [(*e.rcpt_tos, m["Subject"]) for e, m in zip(box.envelopes, box.messages, strict=True)]
