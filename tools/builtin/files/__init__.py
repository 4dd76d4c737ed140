"""Listing, reading, writing, editing and deleting files in the workspace.

Symbolic links are resolved first, so one that leads outside is refused. A file is guarded if it or a folder above it
is hidden, or if it is named like a key: `id_rsa`, `*.pem`, `*.key`, `*.p12`, `*.env`, `credentials.json`,
`secrets.yaml` and the like. The guards do not recognise a key under an ordinary name or a hard link, and they do not
hold against another program that swaps a link during a call.

- `list_files` shows 200 entries a page, for folders of up to 100,000.
- `read_file` refuses pipes and devices.
- `write_file` writes up to 2 MB of UTF-8 atomically, creates missing folders, and refuses a read-only file. It keeps
  the file's mode, and on Linux its ACL and extended attributes. On macOS and Windows the file gets its folder's ACL.
  Because the file is replaced, its other hard links keep the old content, so such a write or edit always asks.
- `edit_file` replaces the one place where `old` stands in a text file of up to 20 MB. An empty `old` appends a line.
  The file keeps its encoding, byte order mark and line ends. Nothing changes if `old` is missing, occurs twice or
  touches a masked secret, or if the encoding lacks a character of `new`.
- `delete_file` removes a link itself, never its target, and never a folder.

A preview is a diff that also names changed line ends and encodings. A changed stretch of more than 1,000 lines is
shown as removed and added whole. If the file changes after the preview, the call asks again. Above 64 MiB, that is
judged by size and time stamps.
"""
