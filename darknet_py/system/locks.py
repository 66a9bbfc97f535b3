"""Locks that a forked child never inherits in the middle of someone else's work."""

import os
import threading
import weakref

_locks: "weakref.WeakKeyDictionary[threading.RLock, None]" = weakref.WeakKeyDictionary()  # Oldest first.
_registry = threading.RLock()
_held: list = []


def fork_safe_lock() -> "threading.RLock":
    """A lock that ``fork`` waits for. Never take a newer one of these while holding an older."""
    lock = threading.RLock()
    with _registry:
        _locks[lock] = None
    return lock


def _hold_all() -> None:
    _registry.acquire()
    for lock in reversed(list(_locks)):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
