"""The plain values that both clients take and give."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from .errors import InvalidArgumentError
from .proto.gateway.v1 import sandbox_pb2, token_pb2, workspace_pb2

Seconds = float | timedelta
Role = Literal["user", "admin"]
Restart = Literal["never", "on-failure", "always"]
_Choice = TypeVar("_Choice")

# How long to wait for a sandbox to start, stop, go or load a change. It may have to fetch an image.
WAIT = 300.0


@dataclass(frozen=True)
class ExecResult:
    """A command that has ended. All that it printed is the workload's to choose."""

    exit_code: int
    """128+N after signal N, 124 after the time-out, 127 or 126 if it could not be launched."""
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    output_lost: bool = False
    """A descendant held the output open for too long, so some may be missing."""
    launch_error: str = ""
    """Why it could not be launched. It is empty if the program itself gave 126 or 127."""

    @property
    def text(self) -> str:
        """Standard output as UTF-8, with what is not valid replaced."""
        return self.stdout.decode(errors="replace")


@dataclass(frozen=True)
class Chunk:
    """A piece of a process's output. It may end within a line or a character."""

    stream: Literal["stdout", "stderr"]
    data: bytes


@dataclass(frozen=True)
class NewToken:
    """A service token that was just made. Printing it does not show the secret."""

    token: token_pb2.ServiceToken
    secret: str = field(repr=False)


@dataclass(frozen=True, repr=False)
class Ticket:
    """The way in to one service: a URL for a browser, or headers for a program. Both are secret."""

    url: str
    headers: dict[str, str]


@dataclass(frozen=True)
class Approve:
    """A reviewer's verdict: add the proposed rule, for `ttl` or as long as the settings say."""

    ttl: Seconds | None = None


@dataclass(frozen=True)
class Reject:
    """A reviewer's verdict. The agent gets the reason as it is written."""

    reason: str = ""


def seconds(span: Seconds | None) -> float | None:
    return span.total_seconds() if isinstance(span, timedelta) else span


def duration(span: Seconds | None) -> Duration | None:
    if (length := seconds(span)) is None:
        return None
    # To the gateway zero means no limit, which is the opposite of a time that has run out.
    if not 0 < length < math.inf:
        raise InvalidArgumentError(f"a time limit must be above zero, not {span}; None sets none")
    message = Duration()
    message.FromNanoseconds(max(round(length * 1e9), 1))
    return message


def timestamp(moment: datetime | None) -> Timestamp | None:
    if moment is None:
        return None
    message = Timestamp()
    message.FromDatetime(moment.astimezone())  # with no zone it is local time, as elsewhere
    return message


def role_of(role: Role) -> workspace_pb2.WorkspaceRole:
    roles = {"user": workspace_pb2.WORKSPACE_ROLE_USER, "admin": workspace_pb2.WORKSPACE_ROLE_ADMIN}
    return _choose("role", role, roles)


def restart_of(restart: Restart) -> sandbox_pb2.RestartPolicy:
    policies = {
        "never": sandbox_pb2.RESTART_POLICY_UNSPECIFIED,
        "on-failure": sandbox_pb2.RESTART_POLICY_ON_FAILURE,
        "always": sandbox_pb2.RESTART_POLICY_ALWAYS,
    }
    return _choose("restart_policy", restart, policies)


def _choose(what: str, word: str, choices: Mapping[str, _Choice]) -> _Choice:
    if word not in choices:
        raise InvalidArgumentError(f"{what} is one of {', '.join(choices)}; not {word!r}")
    return choices[word]


def limits_of(cpu_millis: int, memory_bytes: int, processes: int) -> sandbox_pb2.Limits | None:
    limits = sandbox_pb2.Limits(
        cpu_millis=cpu_millis, memory_bytes=memory_bytes, processes=processes
    )
    return limits if limits.ByteSize() else None


def json_text(value: Mapping[str, object] | None) -> str:
    return json.dumps(dict(value)) if value else ""


def strings(what: str, values: Sequence[str]) -> Sequence[str]:
    """A string is a sequence of strings too, but never the one that was meant."""
    if isinstance(values, str):
        raise InvalidArgumentError(f"{what} takes a list of strings, not one string")
    for value in (values := list(values)):
        if not isinstance(value, str):
            raise InvalidArgumentError(f"{what} takes only strings, not a {type(value).__name__}")
    return values


def resource(parent: str, kind: str, name: str) -> str:
    """A name may come from a tenant, so it must not reach another resource, or all ("-")."""
    if name in {"", "-"} or "/" in name:
        raise InvalidArgumentError(f"{name!r} is not the short name of one of the {kind}")
    return f"{parent}/{kind}/{name}".removeprefix("/")


def short_name(name: str) -> str:
    """Returns the last part of a resource name, which is what the SDK's methods take."""
    return name.rpartition("/")[2]
