"""What an everyday request acts on: a workspace, a database, a calendar, and mail and web servers on loopback."""

import json
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlsplit

import icalendar
from aiosmtpd.controller import Controller
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from handrail.base.settings import Settings

FILES = {
    "notes.txt": "The team meeting is on Tuesday at 10 in room 4.\n",
    "todo.md": "- water the plants\n- call the dentist\n",
    "einkauf.txt": "Milch\nBrot\nEier\n",
    "old.log": "started\nstopped\n",
    "reports/q1.txt": "Revenue: 48200 EUR\nCosts: 31000 EUR\n",
}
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
IN_EVERY_PHOTO = ["person", "dog", "person", "bicycle", "dog", "person"]
NEWS = "The Aurora bridge opened in March. It is 870 metres long, and cost 41 million euros."


@dataclass(frozen=True)
class World:
    settings: Settings
    folder: Path
    mail: list[tuple[list[str], str]]
    """Each with its recipients."""

    def files(self) -> dict[str, bytes]:
        workspace = self.folder / "workspace"
        paths = (path for path in workspace.rglob("*") if path.is_file())
        return {path.relative_to(workspace).as_posix(): path.read_bytes() for path in paths}

    def meetings(self) -> list[tuple[datetime, datetime]]:
        """Those that were booked."""
        calendar = icalendar.Calendar.from_ical((self.folder / "calendar.ics").read_bytes())
        return [(event.start, event.end) for event in calendar.events if "RRULE" not in event]

    def rows(self, sql: str) -> list[tuple]:
        with closing(sqlite3.connect(self.folder / "shop.db")) as database:
            return database.execute(sql).fetchall()


@contextmanager
def world(given: dict[str, str]) -> Iterator[World]:
    """`given` are files beside `FILES`."""
    with TemporaryDirectory() as name, mail_server() as (smtp, inbox), web_server() as web:
        folder = Path(name)
        for file, text in (FILES | given).items():
            write(folder / "workspace" / file, text)
        with closing(sqlite3.connect(folder / "shop.db")) as database:
            database.executescript(SHOP)
        (folder / "calendar.ics").write_bytes(calendar())
        settings = Settings(
            workspace=folder / "workspace",
            database_url=f"sqlite:///{folder / 'shop.db'}",
            calendar=str(folder / "calendar.ics"),
            timezone="UTC",
            smtp_url=smtp,
            mail_from="me@example.com",
            vision_model=detect,
            **dict.fromkeys(("weather_url", "geocoding_url", "search_url", "fetch_proxy"), web),
        )
        yield World(settings, folder, inbox)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".pdf":
        canvas = Canvas(str(path))
        for page in text.split("\f"):
            for index, line in enumerate(page.splitlines()):
                canvas.drawString(50, 780 - 14 * index, line)
            canvas.showPage()
        canvas.save()
    elif path.suffix in (".jpg", ".png"):
        Image.new("RGB", (64, 64)).save(path)
    else:
        path.write_text(text, encoding="utf-8")


def calendar() -> bytes:
    midnight, whole = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0), icalendar.Calendar()
    for title, hours in EVERY_DAY.items():
        start, end = (midnight + timedelta(hours=hour) for hour in hours)
        event = icalendar.Event.new(summary=title, start=start, end=end)
        event.add("RRULE", {"FREQ": "DAILY"})
        whole.add_component(event)
    return whole.to_ical()


def detect(photo: Image.Image) -> list[dict]:
    """Stands in for the detector, whose own accuracy is not what is measured."""
    box = {"x1": 10.5, "y1": 20.25, "x2": 40.75, "y2": 60.5}
    return [{"name": name, "class": len(name), "confidence": 0.97, "box": box} for name in IN_EVERY_PHOTO]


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
