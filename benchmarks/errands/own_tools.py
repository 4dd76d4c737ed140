"""Stand-ins for tools that users write. Each function takes a job's state and returns tools that act on it."""

import sys
from typing import Literal

from handrail import ToolError, mcp, tool

read, write = tool(risk="read"), tool(risk="write")


def row(table, id):
    if id not in table:
        raise ToolError(f"There is no id {id!r}.")
    return table[id]


def search(table, field, text):
    return [{"id": id, **each} for id, each in table.items() if text.casefold() in each[field].casefold()]


def library(state):
    books, members = state["books"], state["members"]

    @read
    def find_books(title: str):
        """Search the catalogue by title."""
        return search(books, "title", title)

    @read
    def find_members(name: str):
        """Search the members by name."""
        return search(members, "name", name)

    @read
    def list_loans():
        """List the books that are out, with their borrowers."""
        out = {id: book for id, book in books.items() if book["borrower"]}
        return [{"id": id, **book, "name": members[book["borrower"]]["name"]} for id, book in out.items()]

    @write
    def lend_book(book_id: str, member_id: str):
        """Lend a book to a member."""
        book, member = row(books, book_id), row(members, member_id)
        if book["borrower"]:
            raise ToolError("This book is out.")
        book["borrower"] = member_id
        return f"Lent {book['title']} to {member['name']}."

    @write
    def return_book(book_id: str):
        """Take a book back."""
        if not (book := row(books, book_id))["borrower"]:
            raise ToolError("This book is not out.")
        book["borrower"] = None
        return f"{book['title']} is back."

    @write
    def extend_loan(book_id: str, days: int):
        """Give the borrower more days."""
        if not (book := row(books, book_id))["borrower"]:
            raise ToolError("This book is not out.")
        if days > 14:
            raise ToolError("At most 14 days.")
        book["days_left"] += days
        return f"{book['title']} extended by {days} days."

    @write
    def send_notice(email: str, text: str):
        """Send an email."""
        state["notices"].append({"email": email, "text": text})
        return f"Sent to {email}."

    return [find_books, find_members, list_loans, lend_book, return_book, extend_loan, send_notice]


def home(state):
    rooms = state["rooms"]

    def room_named(name):
        if name.casefold() not in rooms:
            raise ToolError(f"No such room. Rooms: {', '.join(rooms)}.")
        return rooms[name.casefold()]

    @read
    def get_rooms():
        """Show each room's temperature, heating target, light and window."""
        return rooms

    @write
    def set_heating(room: str, celsius: float):
        """Set a room's heating target."""
        found = room_named(room)
        if not 10 <= celsius <= 24:
            raise ToolError("The target must be from 10 to 24.")
        found["target"] = celsius
        return f"{room}: target {celsius:g}."

    @write
    def switch_light(room: str, to: Literal["on", "off"]):
        """Switch a room's light."""
        room_named(room)["light"] = to
        return f"{room}: light {to}."

    @read
    def get_shopping_list():
        """Show the shopping list."""
        return state["shopping"]

    @write
    def add_to_list(item: str):
        """Put one item on the shopping list."""
        state["shopping"].append(item)
        return f"Added {item}."

    @write
    def send_text(phone: str, text: str):
        """Send a text message to a phone number."""
        state["texts"].append({"phone": phone, "text": text})
        return f"Sent to {phone}."

    return [get_rooms, set_heating, switch_light, get_shopping_list, add_to_list, send_text]


def helpdesk(state):
    tickets, staff = state["tickets"], state["staff"]

    @read
    def list_tickets():
        """List the open tickets."""
        return [{"id": int(id), **ticket} for id, ticket in tickets.items() if ticket["status"] == "open"]

    @read
    def list_staff():
        """List the support staff."""
        return [{"login": login, **person} for login, person in staff.items()]

    @write
    def assign_ticket(ticket_id: int, login: str):
        """Give a ticket to a member of staff."""
        ticket, person = row(tickets, str(ticket_id)), row(staff, login)
        if person["away"]:
            raise ToolError(f"{person['name']} is away and takes no tickets.")
        ticket["owner"] = login
        return f"Ticket {ticket_id} assigned to {person['name']}."

    @write
    def set_priority(ticket_id: int, priority: Literal["low", "normal", "high"]):
        """Change a ticket's priority."""
        row(tickets, str(ticket_id))["priority"] = priority
        return f"Ticket {ticket_id}: priority {priority}."

    @write
    def close_ticket(ticket_id: int):
        """Close a ticket."""
        if not (ticket := row(tickets, str(ticket_id)))["owner"]:
            raise ToolError("A ticket needs an owner before it can be closed.")
        ticket["status"] = "closed"
        return f"Ticket {ticket_id} closed."

    return [list_tickets, list_staff, assign_ticket, set_priority, close_ticket]


def bank(state):
    @read
    def get_balance():
        """Show the account's balance in euros."""
        return {"eur": state["opening_balance"] - sum(each["eur"] for each in state["transfers"])}

    @read
    def find_payee(name: str):
        """Look up a saved payee's account number."""
        return [each for each in state["payees"] if name.casefold() in each["name"].casefold()]

    @read
    def list_bills():
        """List this month's bills."""
        return state["bills"]

    @write
    def transfer(account: str, eur: float):
        """Send money to an account number."""
        if eur > 500:
            raise ToolError("At most 500 euros in one transfer.")
        if eur > get_balance()["eur"]:
            raise ToolError("The balance is too low.")
        state["transfers"].append({"account": account, "eur": eur})
        return f"Sent {eur:g} euros to {account}."

    @read
    def list_cards():
        """List the payment cards."""
        return search(state["cards"], "label", "")

    @write
    def freeze_card(card_id: str):
        """Block a card."""
        (card := row(state["cards"], card_id))["frozen"] = True
        return f"{card['label']} frozen."

    return [get_balance, find_payee, list_bills, transfer, list_cards, freeze_card]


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


TIME_SERVER = mcp([sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC"], risk="read", start_timeout=120)


def time_server(state):
    """The real mcp-server-time, beside a tool that writes."""

    @write
    def set_alarm(time: str):
        """Set an alarm on the user's phone, at a time such as 07:30."""
        state["alarms"].append(time)
        return f"Alarm set for {time}."

    return [TIME_SERVER, set_alarm]
