"""Decides whether a failed call is made again, and when."""

import random
import time

from google.protobuf.message import Message

from ._method import Method, Reply, Request
from .errors import DeadlineExceededError, OpenShellError, RateLimitedError, UnavailableError
from .proto.gateway.v1.sandbox_pb2 import CreateSandboxRequest, DeleteSandboxRequest

RETRY_WITHIN = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0

_READS = ("Get", "List", "Wait", "Watch", "Read", "Export", "Check")
_IDEMPOTENT = {"ApproveProposal", "AttachProvider", "DetachProvider", "SetBoundary"}


def repeatable(method: Method[Request, Reply], request: Message) -> bool:
    """Says whether making the call twice is the same as making it once."""
    match request:
        case CreateSandboxRequest():
            return bool(request.request_id)
        case DeleteSandboxRequest():
            return bool(request.uid)
    return method.name.startswith(_READS) or method.name in _IDEMPOTENT


def harmless(error: OpenShellError) -> bool:
    """Says whether the gateway is sure to have done nothing, and may do better later."""
    if isinstance(error, UnavailableError):
        return not error.sent
    return isinstance(error, RateLimitedError)


class Deadline:
    """One time-out over several calls. None means never."""

    def __init__(self, seconds: float | None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0)

    def allows(self, seconds: float) -> bool:
        left = self.left()
        return left is None or left > seconds

    def check(self, waiting_for: str) -> None:
        if not self.allows(0):
            raise DeadlineExceededError(f"gave up waiting for {waiting_for}")


class Backoff:
    """The pauses between the tries of one call, counted from its first failure."""

    def __init__(self, within: float = RETRY_WITHIN) -> None:
        self._within = within
        self._until = Deadline(None)
        self.failures = 0

    def pause(self, deadline: Deadline | None = None) -> float | None:
        """Returns how long to wait, or None once it is time to give up."""
        if not self.failures:
            self._until = Deadline(self._within)
        longest = min(_FIRST_PAUSE * 2.0 ** min(self.failures, 10), _LONGEST_PAUSE)
        pause = random.uniform(longest / 2, longest)
        self.failures += 1
        return (
            pause if self._until.allows(pause) and (deadline or self._until).allows(pause) else None
        )
