"""A lock between threads that a forked child can still take."""

import os
import threading
import weakref

_PATIENCE = 2.0
"""How many seconds a fork waits for another thread to finish what it does under a lock."""


class Lock:
    """A re-entrant lock. A child inherits its parent's locks but not the threads that would release them.

    So a fork waits for the lock, and the child gets a new one.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.torn = False
        """True in a child that was forked before another thread had finished. Whoever clears up resets it."""
        _LOCKS[id(self)] = self

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_LOCKS: weakref.WeakValueDictionary[int, Lock] = weakref.WeakValueDictionary()
_forking = threading.local()


def _before_fork() -> None:
    # Newest first: a gallery takes its own lock before its store's.
    locks = [lock for reference in _LOCKS.valuerefs()[::-1] if (lock := reference())]
    _forking.held = [lock for lock in locks if lock._lock.acquire(timeout=_PATIENCE)]


def _in_parent() -> None:
    for lock in _forking.held:
        lock._lock.release()
    _forking.held = []


def _in_child() -> None:
    for lock in _LOCKS.values():
        lock.torn |= lock not in _forking.held
        lock._lock = threading.RLock()
    _forking.held = []


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
