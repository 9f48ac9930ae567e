"""Making sure that Ctrl-C stops the work.

Python drops a KeyboardInterrupt that lands in a finaliser, and ctypes turns one that lands in a call's arguments
into another error. A fit spends enough time in both for that to happen.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pressed = threading.Event()


def stop_if_interrupted() -> None:
    if _pressed.is_set():
        raise KeyboardInterrupt


def _note(*_: object) -> None:
    _pressed.set()
    raise KeyboardInterrupt


@contextmanager
def noting_interrupts() -> Iterator[None]:
    """Remember Ctrl-C for `stop_if_interrupted`, unless something else already handles it."""
    main = threading.current_thread() is threading.main_thread()
    if not (main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield
        return
    signal.signal(signal.SIGINT, _note)
    try:
        yield
    except Exception:
        stop_if_interrupted()
        raise
    else:
        stop_if_interrupted()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _pressed.clear()
