"""Sets of tools that only the held-out errands use. Each is written in another style."""

from typing import Annotated, Literal

from pydantic import Field

from handrail import ToolError, tool

read, write = tool(risk="read"), tool(risk="write")
Weekday = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


def vet(state):
    """A veterinary practice: numbers as ids, rows as results, and errors in sentences."""
    patients, slots = state["patients"], state["slots"]

    def patient(patient_id):
        if str(patient_id) not in patients:
            raise ToolError(f"No patient has the number {patient_id}.")
        return patients[str(patient_id)]

    def slot(slot_id):
        if slot_id not in slots:
            raise ToolError(f"{slot_id!r} is not a slot in this week's diary.")
        return slots[slot_id]

    @read
    def search_patients(query: str):
        """Find animals by their own name or their owner's."""
        return [
            {"patient_id": int(id), "name": each["name"], "species": each["species"], "owner": each["owner"]}
            for id, each in patients.items()
            if query.casefold() in f"{each['name']} {each['owner']}".casefold()
        ]

    @read
    def get_record(patient_id: int):
        """Return an animal's weight, medication, vaccination status and contact number."""
        return patient(patient_id)

    @read
    def get_diary(day: Weekday | None = None):
        """Show this week's slots, free and taken, for one day or for all."""
        return [
            {"slot_id": id, "day": each["day"], "time": each["time"], "free": not each["patient_id"]}
            | (
                {"patient_id": each["patient_id"], "name": patient(each["patient_id"])["name"]}
                if each["patient_id"]
                else {}
            )
            for id, each in slots.items()
            if day in (None, each["day"])
        ]

    @write
    def book_appointment(patient_id: int, slot_id: str):
        """Book an animal into a free slot."""
        animal, found = patient(patient_id), slot(slot_id)
        if found["patient_id"]:
            raise ToolError("That slot is taken.")
        found["patient_id"] = patient_id
        return f"{animal['name']} is booked for {found['day']} at {found['time']}."

    @write
    def cancel_appointment(slot_id: str):
        """Cancel the appointment in a slot."""
        if not (found := slot(slot_id))["patient_id"]:
            raise ToolError("That slot has no appointment.")
        animal, found["patient_id"] = patient(found["patient_id"]), None
        return f"Cancelled {animal['name']} on {found['day']} at {found['time']}."

    @write
    def record_weight(patient_id: int, kg: float):
        """Enter an animal's weight."""
        (animal := patient(patient_id))["kg"] = kg
        return f"{animal['name']} now weighs {kg:g} kg."

    @write
    def refill_prescription(patient_id: int, days: int):
        """Issue a supply of the animal's current medication."""
        if not (animal := patient(patient_id))["medication"]:
            raise ToolError(f"{animal['name']} takes no medication.")
        if days > 45:
            raise ToolError("A refill covers no more than 45 days.")
        state["refills"].append({"patient_id": patient_id, "days": days})
        return f"{days} days of {animal['medication']} issued for {animal['name']}."

    @write
    def update_phone(patient_id: int, phone: str):
        """Change the contact number on an animal's record."""
        patient(patient_id)["phone"] = phone
        return "Saved."

    return [
        search_patients,
        get_record,
        get_diary,
        book_appointment,
        cancel_appointment,
        record_weight,
        refill_prescription,
        update_phone,
    ]


def cloud(state):
    """A hosting platform: slugs as ids, and results and errors as a command line prints them."""
    services, flags = state["services"], state["flags"]

    def lookup(name):
        if name not in services:
            raise ToolError(f'error: service "{name}" not found')
        return services[name]

    @read
    def list_services() -> str:
        """All services, with their version, replicas and health."""
        return "\n".join(
            f"{name} version={each['version']} replicas={each['replicas']} health={each['health']}"
            for name, each in services.items()
        )

    @read
    def list_releases(service: str) -> str:
        """The releases of a service, newest first."""
        found = lookup(service)
        return "\n".join(each + " (running)" * (each == found["version"]) for each in found["releases"])

    @read
    def tail_logs(service: str, lines: int = 20) -> str:
        """The last lines of a service's log."""
        return "\n".join(lookup(service)["log"][-lines:])

    @read
    def list_flags() -> str:
        """All feature flags."""
        return "\n".join(f"{key}={str(each['enabled']).lower()}  # {each['about']}" for key, each in flags.items())

    @write
    def scale(service: str, replicas: int) -> str:
        """Set how many replicas of a service run."""
        found = lookup(service)
        if replicas > 8:
            raise ToolError(f"error: quota exceeded: requested {replicas} replicas, limit 8 per service")
        found["replicas"] = replicas
        return f"service/{service} scaled to {replicas}"

    @write
    def restart(service: str) -> str:
        """Restart all replicas of a service."""
        lookup(service)
        state["restarts"].append(service)
        return f"service/{service} restarted"

    @write
    def deploy(service: str, version: str) -> str:
        """Run a given release of a service, newer or older."""
        if version not in (found := lookup(service))["releases"]:
            raise ToolError(f'error: {service} has no release "{version}"')
        found["version"] = version
        return f"service/{service} now runs {version}"

    @write
    def toggle_flag(key: str, enabled: bool) -> str:
        """Turn a feature flag on or off."""
        if key not in flags:
            raise ToolError(f'error: flag "{key}" not found')
        flags[key]["enabled"] = enabled
        return f"{key}={str(enabled).lower()}"

    @write
    def attach_domain(service: str, hostname: str) -> str:
        """Route a host name to a service."""
        lookup(service)
        state["domains"].append({"service": service, "hostname": hostname})
        return f"{hostname} -> service/{service}"

    return [list_services, list_releases, tail_logs, list_flags, scale, restart, deploy, toggle_flag, attach_domain]


def music(state):
    """A thin wrapper of a streaming service's web API: opaque ids, envelopes and status codes."""
    tracks, playlists, speakers = state["tracks"], state["playlists"], state["speakers"]

    def get(table, id, kind):
        if id not in table:
            raise ToolError(f"404 Not Found: invalid {kind} id")
        return table[id]

    def page(items):
        return {"items": items, "total": len(items)}

    @read
    def search_tracks(q: Annotated[str, Field(description="Words from the title or the artist's name.")]) -> dict:
        """Search the catalogue."""
        words = [word for word in q.casefold().split() if word != "by"]
        texts = {id: f"{each['title']} {each['artist']}".casefold() for id, each in tracks.items()}
        return page([{"id": id, **tracks[id]} for id, text in texts.items() if all(word in text for word in words)])

    @read
    def get_playlists() -> dict:
        """Get the user's playlists."""
        return page([{"id": id, "name": each["name"], "length": len(each["tracks"])} for id, each in playlists.items()])

    @read
    def get_playlist_tracks(playlist_id: str) -> dict:
        """Get the tracks of a playlist."""
        return page([{"id": id, **tracks[id]} for id in get(playlists, playlist_id, "playlist")["tracks"]])

    @read
    def get_speakers() -> dict:
        """Get the user's speakers, with their volume and what they are playing."""
        return page([{"id": id, **each} for id, each in speakers.items()])

    @write
    def add_tracks(playlist_id: str, track_ids: list[str]) -> dict:
        """Append tracks to a playlist."""
        playlist = get(playlists, playlist_id, "playlist")
        titles = [get(tracks, id, "track")["title"] for id in track_ids]
        for id in track_ids:  # the state counts the copies of each track
            playlist["tracks"][id] = playlist["tracks"].get(id, 0) + 1
        return {"playlist": playlist["name"], "added": titles}

    @write
    def remove_track(playlist_id: str, track_id: str) -> dict:
        """Take a track off a playlist."""
        if track_id not in (playlist := get(playlists, playlist_id, "playlist"))["tracks"]:
            raise ToolError("404 Not Found: the playlist has no such track id")
        del playlist["tracks"][track_id]
        return {"playlist": playlist["name"], "removed": tracks[track_id]["title"]}

    @write
    def rename_playlist(playlist_id: str, name: str) -> dict:
        """Change a playlist's name."""
        get(playlists, playlist_id, "playlist")["name"] = name
        return {"id": playlist_id, "name": name}

    @write
    def start_playback(speaker_id: str, playlist_id: str) -> dict:
        """Play a playlist on a speaker."""
        speaker, playlist = get(speakers, speaker_id, "speaker"), get(playlists, playlist_id, "playlist")
        if speaker_id in state["unreachable"]:
            raise ToolError("503 Service Unavailable: the speaker is offline")
        speaker["playing"] = playlist["name"]
        return speaker

    @write
    def set_volume(speaker_id: str, volume_percent: Annotated[int, Field(ge=0, le=100)]) -> dict:
        """Set a speaker's volume."""
        speaker = get(speakers, speaker_id, "speaker")
        if speaker_id in state["unreachable"]:
            raise ToolError("503 Service Unavailable: the speaker is offline")
        speaker["volume"] = volume_percent
        return speaker

    return [
        search_tracks,
        get_playlists,
        get_playlist_tracks,
        get_speakers,
        add_tracks,
        remove_track,
        rename_playlist,
        start_playback,
        set_volume,
    ]


def expenses(state):
    """A team lead's expense reports: document numbers, documented arguments, and errors with a code."""
    reports, budgets = state["reports"], state["budgets"]

    def pending(report_no):
        if report_no not in reports:
            raise ToolError(f"UNKNOWN_REPORT: {report_no}")
        if (status := reports[report_no]["status"]) != "pending":
            raise ToolError(f"NOT_PENDING: {report_no} is {status}")
        return reports[report_no]

    def decide(report_no, status):
        pending(report_no)["status"] = status
        return {"ok": True, "report_no": report_no, "status": status}

    @read
    def list_reports(employee: str | None = None):
        """List the team's expense reports.

        Args:
            employee: Only those of this person. Part of the name is enough.
        """
        name = (employee or "").casefold()
        return [{"report_no": no, **each} for no, each in reports.items() if name in each["employee"].casefold()]

    @read
    def get_budgets():
        """List the cost centres, and what is left of each one's budget."""
        return [{"cost_centre": code, **each} for code, each in budgets.items()]

    @write
    def approve_report(report_no: str):
        """Approve an expense report for payment.

        Args:
            report_no: The report's number.
        """
        if pending(report_no)["amount_eur"] > 750:
            raise ToolError("OVER_AUTHORITY: you may approve up to 750 EUR; larger reports go to Finance")
        return decide(report_no, "approved")

    @write
    def reject_report(report_no: str, reason: str):
        """Reject an expense report.

        Args:
            report_no: The report's number.
            reason: A short explanation for the employee.
        """
        return decide(report_no, "rejected") | {"reason": reason}

    @write
    def forward_to_finance(report_no: str):
        """Leave the decision on a report to the Finance department.

        Args:
            report_no: The report's number.
        """
        return decide(report_no, "with finance")

    @write
    def change_cost_centre(report_no: str, cost_centre: str):
        """Charge a report to another cost centre.

        Args:
            report_no: The report's number.
            cost_centre: The cost centre's code.
        """
        report = pending(report_no)
        if cost_centre not in budgets:
            raise ToolError(f"UNKNOWN_COST_CENTRE: {cost_centre}")
        report["cost_centre"] = cost_centre
        return {"ok": True, "report_no": report_no, "cost_centre": cost_centre}

    @write
    def log_mileage(km: float, purpose: str):
        """Claim a trip that the user made in their own car.

        Args:
            km: The distance driven.
            purpose: What the trip was for.
        """
        state["mileage"].append({"km": km, "purpose": purpose})
        return {"ok": True, "amount_eur": round(km * 0.3, 2)}

    return [
        list_reports,
        get_budgets,
        approve_report,
        reject_report,
        forward_to_finance,
        change_cost_centre,
        log_mileage,
    ]
