"""Confines this process on Linux: Landlock limits the files, and a seccomp filter limits the system calls."""

import ctypes
import errno
import os
import signal
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from .job import Job

# From linux/landlock.h. The system calls have the same numbers on x86-64 and Arm.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_GET_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(1, 6))
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_FILE_RIGHTS = _WRITE_FILE | _READ_FILE | _TRUNCATE
_READ = _READ_FILE | _READ_DIR
_READ_WRITE = _READ | _FILE_RIGHTS | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38

# From seccomp.h.
_LIBSECCOMP = "libseccomp.so.2"
_ALLOW, _ERRNO, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7
_INT, _POINTER = 2**32 - 1, 2**64 - 1
_CLONE_THREAD = 0x10000

_ALLOWED_CALLS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile close close_range
    dup dup2 dup3 pipe pipe2 fsync fdatasync ftruncate fadvise64 flock
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents
    getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    brk mmap munmap mremap mprotect madvise msync membarrier
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu exit exit_group restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause
    alarm setitimer getitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2
    sendto recvfrom getsockname
    getpid getppid gettid getuid geteuid getgid getegid getgroups getrlimit getrusage getrandom uname sysinfo
"""
"""Any other call fails. So there is no `socket`, `execve` or `fork`, and none of the calls that Landlock does not
cover, such as `chmod`, `utimensat` and `setxattr`."""


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def missing_support() -> str | None:
    if os.uname().machine not in ("x86_64", "aarch64"):
        return "The Python sandbox needs an x86-64 or 64-bit Arm processor."
    try:
        _landlock_version()
    except OSError as error:
        return f"The Python sandbox needs Linux 5.13 or later with Landlock enabled ({error.strerror})."
    try:
        ctypes.CDLL(_LIBSECCOMP)
    except OSError:
        return "The Python sandbox needs libseccomp. Install the system package libseccomp2 or libseccomp."
    return None


def restrict(job: Job) -> None:
    seccomp = ctypes.CDLL(_LIBSECCOMP)
    _libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files(job)
    _restrict_calls(seccomp)


def _restrict_files(job: Job) -> None:
    known_rights = {1: _REFER - 1, 2: _TRUNCATE - 1}.get(_landlock_version(), 2 * _TRUNCATE - 1)
    ruleset = _libc("syscall", _CREATE_RULESET, struct.pack("=Q", known_rights), 8, 0)

    def allow(path: str, rights: int, flags: int = 0) -> None:
        with suppress(FileNotFoundError, PermissionError):
            descriptor = os.open(path, os.O_PATH | flags)
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                rights &= _FILE_RIGHTS
            elif rights == _READ_FILE:  # a file that has become a folder since it was listed
                rights = 0
            if rights:
                rule = struct.pack("=Qi", rights & known_rights, descriptor)
                _libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            os.close(descriptor)

    for path in (*job.runtime, job.view):
        allow(path, _READ)
    for path in job.files:  # one by one, since a rule for a folder would include its hidden files
        allow(path, _READ_FILE, os.O_NOFOLLOW)
    for path in (job.scratch, os.devnull):
        allow(path, _READ_WRITE)
    _libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _restrict_calls(seccomp: ctypes.CDLL) -> None:
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(_ERRNO | errno.EPERM))

    def add(action: int, name: str, *conditions: tuple[int, int, int]) -> None:
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) < 0:
            return  # this processor, or this version of the library, has no such call
        comparisons = (_Comparison * len(conditions))(
            *(_Comparison(at, _MASKED_EQUAL, *rest) for at, *rest in conditions)
        )
        if result := seccomp.seccomp_rule_add_array(context, action, number, len(conditions), comparisons):
            raise OSError(-result, f"seccomp refused the rule for {name}")

    for name in _ALLOWED_CALLS.split():
        add(_ALLOW, name)
    for name, conditions in _conditional_calls():
        add(_ALLOW, name, *conditions)
    for name in ("clone3", "openat2"):  # a filter cannot see their flags; on ENOSYS, libc uses the older call
        add(_ERRNO | errno.ENOSYS, name)
    if result := seccomp.seccomp_load(context):
        raise OSError(-result, "seccomp refused the filter")


def _conditional_calls() -> Iterator[tuple[str, list[tuple[int, int, int]]]]:
    """Yield calls that are allowed if `arguments[index] & mask == value` for each `(index, mask, value)`."""
    import fcntl
    import termios

    yield "clone", [(0, _CLONE_THREAD, _CLONE_THREAD)]
    yield "prlimit64", [(0, _INT, 0), (2, _POINTER, 0)]  # reads this process's limits
    # For asyncio. Unlike a datagram pair, a stream pair cannot send to any other address.
    yield "socketpair", [(0, _INT, 1), (1, 0xF, 1)]  # AF_UNIX, SOCK_STREAM
    for name in ("kill", "tgkill"):
        yield name, [(0, _INT, os.getpid())]
    # Before Linux 6.2, Landlock lets O_TRUNC empty a file that is not opened for writing.
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, [(flags, os.O_TRUNC, 0)]
        for mode in (os.O_WRONLY, os.O_RDWR):
            yield name, [(flags, os.O_ACCMODE, mode)]
    for command in ("DUPFD", "DUPFD_CLOEXEC", "GETFD", "SETFD", "GETFL", "SETFL", "GETLK", "SETLK", "SETLKW"):
        yield "fcntl", [(1, _INT, getattr(fcntl, f"F_{command}"))]
    for request in ("TCGETS", "TIOCGWINSZ", "FIOCLEX", "FIONCLEX", "FIONBIO", "FIONREAD"):
        yield "ioctl", [(1, _INT, getattr(termios, request))]


def _landlock_version() -> int:
    return _libc("syscall", _CREATE_RULESET, 0, 0, _GET_VERSION)


_LIBC = ctypes.CDLL(None, use_errno=True)


def _libc(function: str, *arguments: int | bytes) -> int:
    typed = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_LIBC, function)(*typed)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
