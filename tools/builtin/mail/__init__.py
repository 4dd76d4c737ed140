"""Reading, answering, sending and drafting mail.

`search_emails` shows 20 mails a page from one folder, by default the inbox. The server does the search, and every
filter has to match: each word or quoted phrase of `query`, a part of the `sender`, the days `since` and `until`, and
`unread`. Matches come in groups of 500, the last added first. After a minute a search stops, and says how many mails
it left out. An id such as `4711-9c2e` is a UID and a checksum of the folder, so it is refused once the server has
renumbered that folder.

`read_email` reads the HTML part without its hidden text, and loads nothing that it links to. It reads mails of up to
150 MB and 1,000 attachments, and no encrypted ones.

`reply_email` answers in the mail's thread without quoting it. Where a mailbox is set, a reply or a new mail is saved
in the folder for sent mail unless it is there already. Nothing else in the mailbox is changed.

A mail has up to 100 recipients, a million characters, and 100 attachments of 50 MB together. An address that is not
ASCII before the `@` needs a server with SMTPUTF8. The Message-ID holds the call's idempotency key. If any recipient
is refused, nobody gets the mail. If the server goes silent after it got the message, the mail may have been sent,
and is never sent again unasked.

The OAuth command runs before each connection, in the home folder, without a shell or input, for up to 30 seconds.
"""
