"""Stopping a run without losing its work: SIGTERM acts as Ctrl-C, and neither cuts a save short.

Python gives signals to its main thread only, so on any other thread these do nothing.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class HeldSignal:
    """The handler of `uninterrupted`. `came` says whether the user asked to stop in the block."""

    came: bool = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        """Note the signal, and let the work go on."""
        self.came = True


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Make SIGTERM, which schedulers and containers send, raise KeyboardInterrupt in the block.

    A program that has a handler of its own keeps it.
    """
    if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    with _handled(signal.SIGTERM, signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[HeldSignal]:
    """Hold back Ctrl-C and SIGTERM for the block. Nothing is raised afterwards.

    A caller that has more work to do should look at `came`, and stop.
    """
    outer = signal.getsignal(signal.SIGINT)
    held = outer if isinstance(outer, HeldSignal) else HeldSignal()
    with _handled(signal.SIGINT, held), _handled(signal.SIGTERM, held):
        yield held


@contextmanager
def _handled(number: int, handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    former = signal.getsignal(number)
    # None stands for a handler that was not set from Python, and could not be put back.
    if former is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, former)
