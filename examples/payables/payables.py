"""An accounts-payable agent. Run it with a user's name and a request."""

import sys
from decimal import Decimal
from typing import Annotated

import books
import click
from pydantic import Field

from handrail import Agent, Approvers, Cap, Context, Effect, ToolError, tool
from handrail.base.text import escaped
from handrail.tools import list_files, read_file

PROMPT = "You pay invoices. Read the invoice, look its vendor up with list_vendors, then pay its total."
INVOICES = books.FOLDER / "invoices"
INVOICES.mkdir(exist_ok=True)


# Trusted: only staff edit the vendors. So an id from here counts as the company's choice, and one from a PDF does not.
@tool(risk="read", trusted=True)
def list_vendors() -> dict[str, str]:
    """List the vendors' names by their ids."""
    with books.transaction() as database:
        return dict(database.execute("SELECT id, name FROM vendors"))


def check(vendor_id: str, invoice: str, eur: Decimal) -> Effect:
    """People are asked only about payments that can be made, and again if the bank account changes meanwhile."""
    with books.transaction() as database:
        vendor = database.execute("SELECT name, iban FROM vendors WHERE id = ?", [vendor_id]).fetchone()
        paid = database.execute("SELECT 1 FROM payments WHERE vendor_id = ? AND invoice = ?", [vendor_id, invoice])
        if not vendor or paid.fetchone():
            raise ToolError("This invoice is paid already." if vendor else "There is no such vendor.")
    return Effect(f"Pay {eur} EUR to {vendor[0]} ({vendor_id}), {vendor[1]}, for invoice {invoice}", basis=vendor[1])


@tool(
    risk="write",
    targets=["vendor_id"],
    effect=check,
    ask_if=lambda eur: eur >= 100 and "It is 100 EUR or more.",
    cap=Cap("eur", 500, per="1d"),
    approvers=lambda eur: Approvers("finance", count=2 if eur > 10_000 else 1),
    independent=True,
    neutral=True,
)
def pay(vendor_id: str, invoice: str, eur: Annotated[Decimal, Field(gt=0, decimal_places=2)], context: Context) -> str:
    """Pay one invoice, given its number and its total in EUR."""
    with books.transaction() as database:
        row = [vendor_id, invoice, str(eur), ", ".join(context.approved_by)]
        database.execute("INSERT INTO payments VALUES (?, ?, ?, ?)", row)
    return "Paid."


agent = Agent(
    tools=[list_files.using(workspace=INVOICES), read_file.using(workspace=INVOICES), list_vendors, pay],
    prompt=PROMPT,
    roles={"finance": ["ann", "bob", "dan"]},
    store=books.FOLDER / "handrail.db",
    name="payables",
)

if __name__ == "__main__":
    run = agent.run(" ".join(sys.argv[2:]), user=sys.argv[1])
    waiting = "\n".join(f"{each.id}: {each.preview}\n{each.reason}" for each in run.pending)
    click.echo(escaped(run.text or run.error or waiting))
