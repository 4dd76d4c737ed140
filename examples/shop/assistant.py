"""The support agent. No tool takes a customer or an address from the model: both follow from `Context.user`."""

from decimal import Decimal
from typing import Annotated

import orders
from pydantic import Field

from handrail import Agent, Context, Effect, Settings, ToolError, tool
from handrail.tools import draft_email, send_email

PROMPT = """You answer the customers of a tea shop. Look an order up before you speak of it.
Staff check each refund and mail. Say that one is done only when its tool has said so."""
MOST_LISTED = 20


@tool(risk="read")
def list_orders(context: Context) -> str:
    """List the customer's latest orders."""
    found = orders.latest(context.user, MOST_LISTED + 1)
    more = ["There are older ones. Ask the customer for the order's id."] if found[MOST_LISTED:] else []
    return "\n".join([*map(str, found[:MOST_LISTED]), *more]) or "This customer has no orders."


@tool(risk="read")
def get_order_status(order_id: str, context: Context) -> str:
    """Look up where an order is, and what was paid for it."""
    return str(orders.find(context.user, order_id))


def _cents(eur: float) -> int:
    cents = Decimal(str(eur)) * 100
    if cents != int(cents):
        raise ToolError("An amount has at most two decimal places.")
    return int(cents)


def _refund_effect(order_id: str, eur: float, reason: str, context: Context) -> Effect:
    """A `ToolError` here goes back to the model, so staff are asked only about refunds that can be made."""
    order = orders.find(context.user, order_id)
    order.check_refund(_cents(eur))
    preview = f"Refund {orders.euros(_cents(eur))} to {context.user}\n{order}\nReason: {reason}"
    return Effect(preview, basis=str(order))  # if the order changes before the yes, staff are asked again


# Destructive, so that no permission and no "always" can take the place of a person.
@tool(risk="destructive", effect=_refund_effect)
def refund(order_id: str, eur: Annotated[float, Field(gt=0)], reason: str, context: Context) -> str:
    """Pay money back to the customer for an order."""
    order = orders.refund(context.user, order_id, _cents(eur), reason, context.idempotency_key)
    return f"Refunded {orders.euros(_cents(eur))} for {order.id}."


def _mail_effect(order_id: str, subject: str, body: str, context: Context) -> Effect:
    order = orders.find(context.user, order_id)
    return Effect(f"About {order}\nTo: {order.email}\nSubject: {subject}\n\n{body}", basis=order.email)


@tool(risk="write", targets=["order_id"], effect=_mail_effect, timeout=send_email.timeout)
def mail_customer(order_id: str, subject: str, body: str, context: Context, settings: Settings) -> str:
    """Send the customer an email about an order."""
    to = orders.find(context.user, order_id).email
    if settings.smtp_url:
        return send_email(to, subject, body, settings=settings, context=context)
    return draft_email(to, subject, body, settings=Settings.load(workspace=orders.FOLDER))


agent = Agent(
    tools=[list_orders, get_order_status, refund, mail_customer],
    prompt=PROMPT,
    store=orders.FOLDER / "handrail.db",
    name="shop",
)
