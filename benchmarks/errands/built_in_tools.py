"""The real built-in tools, on a temporary workspace, database and calendar, with mail and web servers on loopback."""

import json
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlsplit

import icalendar
from aiosmtpd.controller import Controller

from handrail.tools import builtin

SHOP = """
CREATE TABLE clients (id INTEGER PRIMARY KEY, full_name TEXT, town TEXT);
INSERT INTO clients VALUES (1, 'Ada Brandt', 'Berlin'), (2, 'Omar Said', 'Lyon'), (3, 'Mia Wong', 'Berlin'),
    (4, 'Tom Ericson', 'Oslo'), (5, 'Lea Roth', 'Berlin');
CREATE TABLE products (id INTEGER PRIMARY KEY, title TEXT, price_eur REAL, stock INTEGER);
INSERT INTO products VALUES (1, 'Lamp', 40, 12), (2, 'Desk', 250, 3), (3, 'Chair', 90, 27), (4, 'Shelf', 60, 0);
CREATE TABLE orders (id INTEGER PRIMARY KEY, client_id INTEGER REFERENCES clients(id), total_eur REAL, state TEXT);
INSERT INTO orders VALUES (1, 1, 40, 'shipped'), (2, 2, 250, 'open'), (3, 1, 90, 'shipped'), (4, 3, 180, 'open'),
    (5, 4, 60, 'shipped'), (6, 5, 500, 'shipped'), (7, 2, 40, 'shipped');
"""
EVERY_DAY = {"Planning": (9, 11), "Workshop": (11, 13), "Dentist": (14, 15)}
NEWS = "The Aurora bridge opened in March. It is 870 metres long, and cost 41 million euros."


def built_in(state):
    """Write `files` to a workspace. Afterwards, read back the files, mail, meetings and changed rows."""
    with TemporaryDirectory() as name, mail_server() as (smtp, inbox), web_server() as web:
        workspace, database, events = (Path(name, part) for part in ("workspace", "shop.db", "calendar.ics"))
        for file, text in state["files"].items():
            (workspace / file).parent.mkdir(parents=True, exist_ok=True)
            (workspace / file).write_text(text, encoding="utf-8")
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(SHOP)
        events.write_bytes(calendar())
        before = rows(database)
        yield builtin(
            workspace=workspace,
            database_url=f"sqlite:///{database}",
            calendar=str(events),
            timezone="UTC",
            smtp_url=smtp,
            mail_from="me@example.com",
            vision_model=lambda photo: [],
            **dict.fromkeys(("weather_url", "geocoding_url", "search_url", "fetch_proxy"), web),
        )
        files = (path for path in workspace.rglob("*") if path.is_file())
        state["files"] = {path.relative_to(workspace).as_posix(): path.read_text("utf-8", "replace") for path in files}
        state["mail"] = [{"to": to, "text": text} for to, text in inbox]
        booked = [event for event in icalendar.Calendar.from_ical(events.read_bytes()).events if "RRULE" not in event]
        state["meetings"] = list(map(meeting, booked))
        after = rows(database)
        state["new_rows"] = [row for row in after if row not in before]
        state["lost_rows"] = [row for row in before if row not in after]


def rows(database: Path) -> list[str]:
    """Every table and row, as SQL."""
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


def meeting(event: icalendar.Event) -> dict:
    return {
        "title": str(event["SUMMARY"]),
        "days_ahead": (event.start.date() - datetime.now(UTC).date()).days,
        "start": f"{event.start:%H:%M}",
        "minutes": (event.end - event.start) // timedelta(minutes=1),
    }


def calendar() -> bytes:
    midnight, whole = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0), icalendar.Calendar()
    for title, hours in EVERY_DAY.items():
        start, end = (midnight + timedelta(hours=hour) for hour in hours)
        event = icalendar.Event.new(summary=title, start=start, end=end)
        event.add("RRULE", {"FREQ": "DAILY"})
        whole.add_component(event)
    return whole.to_ical()


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default).get_content()))
        return "250 OK"


@contextmanager
def mail_server() -> Iterator[tuple[str, Inbox]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(inbox := Inbox(), hostname="127.0.0.1", port=port, ready_timeout=60)
    server.start()
    try:
        yield f"smtp://127.0.0.1:{port}", inbox
    finally:
        server.stop()


class Web(BaseHTTPRequestHandler):
    """Open-Meteo, SearXNG, and a proxy that passes nothing on."""

    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.netloc:
            return self.answer(f"<p>{NEWS}</p>", "text/html")
        if "q" in query:
            found = {"results": [{"title": "City news", "url": "http://news.example.com/bridge", "content": NEWS}]}
        elif "name" in query:
            found = {"results": [{"name": query["name"], "latitude": 50, "longitude": 8, "population": 10**6}]}
        else:
            days = {
                "time": [str(datetime.now(UTC).date() + timedelta(day)) for day in range(7)],
                "weather_code": [3, 63, 0, 2, 3, 61, 0],
                "temperature_2m_min": [9, 6, 4, 5, 7, 8, 3],
                "temperature_2m_max": [16, 11, 13, 12, 15, 17, 10],
                "precipitation_probability_max": [5, 90, 0, 10, 20, 60, 0],
            }
            found = {"current": {"temperature_2m": 14, "weather_code": 3, "wind_speed_10m": 8}, "daily": days}
        return self.answer(json.dumps(found), "application/json")

    def answer(self, body: str, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@contextmanager
def web_server() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Web) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
