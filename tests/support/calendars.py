"""Events as iCalendar text, and a real CalDAV server (Radicale) on loopback."""

import logging
import threading
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server

import httpx

USER, PASSWORD = "me@example.com", "calendar-password"


def event(title, *lines, uid=None):
    return "\r\n".join(["BEGIN:VEVENT", f"UID:{uid or title}", f"SUMMARY:{title}", *lines, "END:VEVENT", ""])


def timed(title, start, end, *lines, zone="Europe/Berlin", uid=None):
    """Times are written as 20270322T0900."""
    return event(title, f"DTSTART;TZID={zone}:{start}00", f"DTEND;TZID={zone}:{end}00", *lines, uid=uid)


def ics(*components):
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:test\r\n{''.join(components)}END:VCALENDAR\r\n"


class Radicale:
    def __init__(self, folder):
        import radicale.config

        (folder / "users").write_text(f"{USER}:{PASSWORD}\n")
        auth = {"type": "htpasswd", "htpasswd_filename": str(folder / "users"), "htpasswd_encryption": "plain"}
        storage = {"filesystem_folder": str(folder / "data")}
        config = radicale.config.load()
        config.update({"auth": auth | {"delay": "0"}, "storage": storage}, "test", privileged=True)
        logging.getLogger("radicale").setLevel(logging.ERROR)
        self._application = radicale.Application(config)
        self.after_put = None
        """Runs once a PUT is stored. It may return the status to answer with in place of the real one."""
        self.root = ""
        self.front = lambda environ: None
        """Sees each request first, as a web server in front does. It may return a status, headers and a body."""

    def __call__(self, environ, start_response):
        if own := self.front(environ):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response(*own[:2])
            return [own[2]]
        answer = []
        body = list(self._application(environ, lambda *given: answer.extend(given)))
        if environ["REQUEST_METHOD"] == "PUT" and self.after_put:
            answer[0] = self.after_put() or answer[0]
        start_response(*answer)
        return body

    def calendar(self, name, *components):
        """Makes or replaces a calendar, and gives its URL."""
        url = f"{self.root}{USER}/{name}/"
        httpx.put(
            url, content=ics(*components), headers={"Content-Type": "text/calendar"}, verify=False
        ).raise_for_status()
        return url


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def radicale_server(folder):
    application = Radicale(folder)
    with make_server("127.0.0.1", 0, application, handler_class=_Quiet) as server:
        application.root = f"http://{USER.replace('@', '%40')}:{PASSWORD}@127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield application
        finally:
            server.shutdown()
