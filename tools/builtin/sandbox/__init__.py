"""Runs a model's code in a new CPython process that the operating system confines.

Linux on x86-64 or 64-bit Arm uses Landlock for files and a seccomp list of system calls, and needs no root. macOS
uses Seatbelt. Before each run, the process checks that it cannot reach a file outside, start a process or bind a
socket. If it can, the code does not run.

The code can read the workspace by relative paths, and Python with its packages, but not packages that are editable
or on `PYTHONPATH`. It gets none of the environment except `LD_LIBRARY_PATH`. `tempfile`, threads and `asyncio` work,
and `multiprocessing` does not. Code that guesses another file's absolute path can learn its size, owner, times and
link target, but cannot read it. On Linux no mode or time can be set, so a copy in the temporary folder has those
of a new file, even from `shutil.copy2`. A closed SQLite database in WAL mode needs `?immutable=1`.

The result is what the code printed, and the value of a final expression, cut to the first 6,000 and last 2,000
characters. Files are never converted. Instead, the result describes up to three CSV or TSV files that the code
opened, if their first 256 KiB show another encoding or delimiter, uneven rows, commas in numbers, text among
numbers, or a row of sums.

The limits are 60 seconds, 2 GiB of memory, 128 threads, 256 MiB in 10,000 temporary files, and 100,000 characters of
code. Past 50,000 files and folders in the workspace, the deepest folders are left out and the result names them.
"""
