"""`handrail log`: one thread, the list of threads, or the record."""

from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from handrail.base.text import call_line, revealed
from handrail.cli import shell_completion
from handrail.cli.display.terminal import one_line, out, print_json, say, when
from handrail.cli.lookup import name_of, require_thread, store_of_thread, stores
from handrail.cli.options import command, json_option, thread_option

if TYPE_CHECKING:
    from handrail.run import Run
    from handrail.run_data import Call
    from handrail.store import Store
    from handrail.store.history import History
    from handrail.store.record import Entry
    from handrail.store.threads import Thread

_MAX_THREADS = 20


@command
@click.argument("thread_argument", metavar="[THREAD]", required=False, shell_complete=shell_completion.threads)
@click.option("--all", "list_all", is_flag=True, help=f"List every thread, not the latest {_MAX_THREADS}.")
@click.option("--record", is_flag=True, help="Show the decisions and waived writes, of THREAD or of all threads.")
@click.option("--export", type=click.Choice(["csv", "jsonl"]), help="Print that record in this format.")
@click.option("--html", is_flag=False, flag_value="", metavar="[FILE]", help="Save THREAD's timeline as one HTML file.")
@thread_option
@json_option
def log(
    thread_argument: str | None,
    list_all: bool,
    record: bool,
    export: str | None,
    html: str | None,
    thread: str | None,
    agent: str | None,
    as_json: bool,
) -> None:
    """Show what happened in THREAD, list the latest threads, or export the record."""
    thread, name = thread_argument or thread, name_of(agent)
    if html is not None and (not thread or record or export or as_json):
        raise click.UsageError("--html saves one thread, in no other format: handrail log THREAD --html [FILE].")
    if record or export:
        _show_record(agent, thread, export, as_json)
        return
    if thread:
        from handrail.run import read_run
        from handrail.store.history import read_history

        run = read_run(store := require_thread(thread, agent), thread, all_turns=True)
        history = read_history(store, thread, (call.waiver for call in run.calls))
        if html is not None:
            _save_page(run, history, html)
        else:
            print_json(run.to_dict()) if as_json else _show_thread(run, history)
        return
    limit = None if list_all else _MAX_THREADS
    rows = [_row(found) for store in stores(agent) for found in _threads(store, name, limit)]
    rows = sorted(rows, key=lambda row: -row["updated"])[:limit]
    if as_json:
        print_json(rows)
        return
    for row in rows:
        out(f"{row['thread']}  {when(row['updated'])}  {row['status']:<8} {one_line(row['title'], 41)}")
    if not rows:
        say("There are no threads yet.")


def _threads(store: "Store", agent: str | None, limit: int | None) -> "list[Thread]":
    listed = store.listing(agent, limit=limit)
    return [*listed, *store.compiled_threads(agent, since=listed[-1].updated if len(listed) == limit else 0)]


def _row(thread: "Thread") -> dict[str, Any]:
    about = {"agent": thread.agent, "user": thread.user, "title": thread.title, "updated": thread.updated}
    return {"thread": thread.id, "status": thread.status, **about}


def _show_record(agent: str | None, thread: str | None, export: str | None, as_json: bool) -> None:
    from handrail.cli.display.export import FORMATS
    from handrail.store.record import read_record

    searched, name = [store_of_thread(thread, agent)] if thread else stores(agent), name_of(agent)
    entries = sorted((e for store in searched for e in read_record(store, name, thread)), key=lambda entry: entry.asked)
    if thread and not entries:
        require_thread(thread, agent)
    if export:
        click.echo(FORMATS[export](entries).encode(), nl=False)  # UTF-8, whatever the terminal's code page
    elif as_json:
        print_json([entry.to_dict() for entry in entries])
    elif not entries:
        say("Nothing has been asked or waived yet.")
    else:
        for entry in entries:
            _show_entry(entry)


def _show_entry(entry: "Entry") -> None:
    who = f" by {entry.by}" if entry.by else ""
    lines = [
        f"{when(entry.decided or entry.asked)}  thread {entry.thread}  {entry.decision}{who}",
        f"  proposed: {call_line(entry.tool, entry.proposed)}",
        *([f"  final:    {call_line(entry.tool, entry.final or {})}"] if entry.decision == "edited" else []),
        *(f"  yes from: {name} ({entry.role}), {when(time)}" for name, time in entry.approved_by.items()),
        *([f"  message:  {entry.message}"] if entry.message else []),
        f"  outcome:  {entry.outcome}",
    ]
    for line in lines:
        out(_indented(revealed(line)))


def _save_page(run: "Run", history: "History", file: str) -> None:
    from handrail.cli.display.export import save_page
    from handrail.views.markup import page

    if file == "-":
        click.echo(page(run, history).encode(), nl=False)
    else:
        say(f"Saved {save_page(page(run, history), file, run.thread)}.")


def _show_thread(run: "Run", history: "History") -> None:
    from handrail.base.notes import origin_of
    from handrail.run_data import calls_by_origin
    from handrail.views.timeline import stops_before

    calls, stops = calls_by_origin(run.calls), stops_before(run.messages, history)
    for position, message in enumerate(run.messages):
        if stop := stops.get(position):
            out(f"{stop.status}: {when(stop.time)}  {_indented(stop.error)}", "red")
        if message.type != "tool" and (text := message.text.strip()):
            out(f"{origin_of(message)}: {_indented(text)}")
        for made in getattr(message, "tool_calls", ()):
            for call in calls.pop(made["id"], ()):
                _show_call(call, history)
    for call in chain(*calls.values()):  # of a thread whose messages a server keeps
        _show_call(call, history)
    usage = run.usage
    cost = f"{usage.requests} requests, {usage.input_tokens} tokens in, {usage.output_tokens} out"
    out(f"{run.status}: {cost if run.messages else 'its messages are kept where it runs'}", "dim")
    if run.error:
        out(run.error, "red")


def _show_call(call: "Call", history: "History") -> None:
    from handrail.views.timeline import always_of, waiver_of

    out(f"→ {call_line(call.tool, call.args)}{' (edited)' if call.edited else ''}", "cyan")
    for repair in call.repairs:
        out(f"  {one_line(repair, 2)}", "dim")
    for approval in call.approvals:
        who = f" by {approval.decided_by}" if approval.by else ""
        out(f"  {when(approval.decided or approval.asked)} approval {approval.id}: {approval.status}{who}", "yellow")
        if approval.id in history.always:
            out(f"  always, {always_of(approval)}", "yellow")
        if approval.final is not None:
            out(f"  proposed: {call_line(call.tool, approval.args)}", "dim")
    if call.waiver:
        out(f"  waived by {waiver_of(call, history)}", "yellow")
    out(f"  {one_line(f'← {call.status}: {call.result}' if call.result else f'← {call.status}', 2)}", "dim")


def _indented(text: str) -> str:
    """Mark continuation lines, so that no line of a message can pose as an entry of the log."""
    return text.replace("\n", "\n  │ ")
