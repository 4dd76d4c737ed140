"""The customer's side. It stands in for a web page after its login, and has no way to approve anything."""

import click
from assistant import agent

from handrail import HandrailError, NotFound, ThreadWaiting
from handrail.base.text import escaped

WAITING = "A member of our staff is checking this. Please come back later."


@click.command()
@click.argument("customer")
@click.argument("message", nargs=-1)
def main(customer: str, message: tuple[str, ...]) -> None:
    """Send MESSAGE as CUSTOMER, or without one show the latest answer."""
    thread = f"customer-{customer}"
    try:
        run = (
            agent.run(" ".join(message), thread=thread, user=customer) if message else agent.get(thread, user=customer)
        )
    except ThreadWaiting:
        raise click.ClickException(f"Your message was not sent. {WAITING}") from None
    except NotFound:
        raise click.ClickException("You have not written to us yet.") from None
    except HandrailError as error:
        raise click.ClickException(str(error)) from None
    if run.error:
        raise click.ClickException(escaped(run.error))
    click.echo(WAITING if run.status == "waiting" else escaped(run.text))


if __name__ == "__main__":
    main()
