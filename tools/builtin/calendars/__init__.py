"""The calendar tools, and what they share: times, events, and the file or server that holds them.

Times are read in English and German: `tomorrow`, `in 3 days`, `25.03.2027`, `next week`, `Monday to Friday`, `2:30
pm`, `14 Uhr`, `afternoon`, `9am EST`. `Monday` is the coming one, which may be today, and `next Monday` is the first
after today. Anything with two readings is refused, such as `04/05/2027`, `at 3` or an hour that summer time skips or
repeats, and so is a booking in the past. A listing covers seven days by default and at most 366.

`find_free_time` gives the first eight gaps between 09:00 and 17:00 on weekdays, unless the request names other hours
or only a weekend. Cancelled, transparent and declined events block no time. The user is the login if that is an
address, or else the setting `mail_from`, or the address that names a Google export.

Zones may have IANA, Windows or Exchange names, be offsets, or be defined in the file. A start without one is in the
calendar's X-WR-TIMEZONE, or else the user's. An event that is damaged, has an unknown zone or may repeat more than
200,000 times is left out. Each result then names it, and a booking that it might clash with asks. Where a place has
since changed the offset in its Exchange name, as in "(UTC+02:00) Minsk", the place decides.

The last check for clashes and the booking happen under one lock, `.NAME.lock` beside a file. CalDAV cannot reserve a
time against other machines. Each booking has a new UID, and an ETag protects another program's change. In a file,
all other bytes stay as they are.

A meeting is named by its title, or a part of it, and its day. `series=True` changes all meetings of a series, past
ones included, and checks the next 400 days for clashes. A move always asks if it clashes, moves a series, has other
people in it, or names only a part of the title. A change is read back over 400 days each way, and refused unless
only the intended meetings differ. A series on several weekdays, or on a day such as the first Monday, can move only
to another time of day, and an all-day event only to another day. There is no "this and all following".

An account is found through `/.well-known/caldav`. Its default calendar is the one that is changed. Its other writable
ones are read too, unless they are set to block no time. The login is Basic or Digest. The password goes only to the
named host and, over TLS, to its subdomains and iCloud's `pNN-caldav` hosts. A request has 20 seconds and 100 MiB.
"""
