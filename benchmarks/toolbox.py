"""Times the SQL, Python and calendar tools on small and large inputs: `python benchmarks/toolbox.py`."""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from handrail.tools import book_meeting, find_free_time, query_database, run_python

TOTAL = "import csv\nsum(float(row['eur']) for row in csv.DictReader(open('sales.csv')))"


def report(label, tool, *arguments):
    """The median of three calls, after one that loads the libraries."""
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        tool(*arguments)
        seconds.append(time.perf_counter() - began)
    print(f"{tool.name}, {label}: {statistics.median(seconds[1:]) * 1000:,.0f} ms")


def sql(folder, rows):
    with closing(sqlite3.connect(file := folder / f"{rows}.db")) as connection, connection:
        connection.execute("CREATE TABLE sales (id INTEGER PRIMARY KEY, eur REAL)")
        connection.executemany("INSERT INTO sales VALUES (?, ?)", ((n, n % 97) for n in range(rows)))
    report(f"{rows:,} rows", query_database.using(database_url=f"sqlite:///{file}"), "SELECT sum(eur) FROM sales")


def python(folder, rows):
    lines = (f"{n},City {n % 50},2027-01-02,{n % 97}.25\n" for n in range(rows))
    (folder / "sales.csv").write_text("id,city,day,eur\n" + "".join(lines))
    report(f"{rows:,} rows", run_python.using(workspace=folder), TOTAL)


def calendar(folder, events):
    """Five events a day up to next week, of which one in a hundred is a weekly series without an end."""
    blocks = []
    for n in range(events):
        start = datetime.now().replace(hour=9 + n % 5) + timedelta(days=7 - n // 5)
        rule = "RRULE:FREQ=WEEKLY\n" * (n % 100 == 0)
        blocks.append(
            f"BEGIN:VEVENT\nUID:{n}\nSUMMARY:Meeting {n}\nDTSTART;TZID=Europe/Berlin:{start:%Y%m%dT%H}0000\n"
            f"DTEND;TZID=Europe/Berlin:{start:%Y%m%dT%H}3000\n{rule}DESCRIPTION:{'Agenda. ' * 40}\nEND:VEVENT\n"
        )
    (file := folder / "me.ics").write_text(f"BEGIN:VCALENDAR\nVERSION:2.0\n{''.join(blocks)}END:VCALENDAR\n")
    report(f"{events:,} events", find_free_time.using(calendar=file))
    report(f"{events:,} events", book_meeting.using(calendar=file), "Review", "tomorrow 16:00")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for measure, sizes in [(sql, (100, 1_000_000)), (python, (100, 200_000)), (calendar, (100, 10_000))]:
            for size in sizes:
                measure(Path(temporary), size)
