"""A set of tools that only the held-out errands use."""

from typing import Literal

from handrail import ToolError, tool

read, write = tool(risk="read"), tool(risk="write")


def hotel(state):
    bookings, rooms = state["bookings"], state["rooms"]

    def booking(code):
        if code not in bookings:
            raise ToolError(f"Unknown booking code {code!r}.")
        return bookings[code]

    @read
    def search_bookings(guest: str = ""):
        """Find bookings by the guest's name, or all of them."""
        return [{"code": code, **each} for code, each in bookings.items() if guest.lower() in each["guest"].lower()]

    @read
    def room_status():
        """Show which rooms are free and which are clean."""
        taken = {each["room"] for each in bookings.values()}
        return [{"room": int(number), "free": int(number) not in taken, **each} for number, each in rooms.items()]

    @write
    def move_guest(code: str, room: int):
        """Move a booking to another room."""
        found = booking(code)
        if not any(each["room"] == room and each["free"] for each in room_status()):
            raise ToolError(f"Room {room} is not free.")
        found["room"] = room
        return f"{found['guest']} is now in room {room}."

    @write
    def give_discount(code: str, percent: int):
        """Set a booking's discount."""
        found = booking(code)
        if percent > 15:
            raise ToolError("The front desk may give up to 15 percent.")
        found["discount"] = percent
        return f"{found['guest']} gets {percent} percent."

    @write
    def order_service(room: int, service: Literal["cleaning", "towels", "breakfast"]):
        """Order a service for a room."""
        if str(room) not in rooms:
            raise ToolError(f"There is no room {room}.")
        state["orders"].append({"room": room, "service": service})
        return f"Ordered {service} for room {room}."

    @write
    def email_invoice(code: str, address: str):
        """Email a booking's invoice."""
        booking(code)
        state["invoices"].append({"code": code, "address": address})
        return f"Invoice sent to {address}."

    return [search_bookings, room_status, move_guest, give_discount, order_service, email_invoice]
