"""The way in."""

import os
from collections.abc import AsyncGenerator, Sequence
from typing import Self, Unpack

from .._home import StrPath
from .._method import Reply, Request, Streamed, Unary
from .._query import EventQuery, query_of
from .._retry import Deadline
from .._target import Token, resolve
from .._values import Seconds, resource, seconds, strings
from ..proto import rpc
from ..proto.audit.v1.event_pb2 import Event
from ..proto.gateway.v1 import gateway_pb2
from ..proto.gateway.v1.boundary_pb2 import CheckBoundaryRequest
from ..proto.gateway.v1.trail_pb2 import ExportEventsRequest
from ..proto.prover.v1.boundary_pb2 import BoundaryReport
from .boundary import Boundary
from .calls import Calls
from .events import read_events
from .providers import Profiles, Providers
from .sandboxes import Sandboxes
from .templates import Templates
from .workspaces import Members, Quotas, Tokens, Workspaces


def connect(
    gateway: str | None = None,
    *,
    endpoint: str | None = None,
    token: Token | None = None,
    ca: StrPath | None = None,
    certificate: StrPath | None = None,
    key: StrPath | None = None,
    workspace: str | None = None,
    timeout: Seconds | None = 60,
) -> "Client":
    """Returns a client of the gateway that the `openshell` command would use.

    `gateway` is a registered name or "local", and `endpoint` is https://HOST:PORT, with commas
    between replicas. `token` may be a function, which is asked before each call. `ca`,
    `certificate` and `key` are PEM files. `timeout` bounds each call that has none of its own.

    Nothing is sent before the first call, which starts the local gateway if that is needed.
    """
    target = resolve(
        gateway=gateway, endpoint=endpoint, token=token, ca=ca, certificate=certificate, key=key
    )
    if workspace is None:
        workspace = os.environ.get("OPENSHELL_WORKSPACE") or "default"
    return Client(Calls(target, seconds(timeout)), workspace)


class Client:
    """A gateway, seen from one workspace. It is safe for concurrent use."""

    def __init__(self, calls: Calls, workspace: str, *, borrowed: bool = False) -> None:
        self._calls, self._borrowed = calls, borrowed
        self._parent = resource("", "workspaces", workspace)
        self.workspace = workspace
        self.sandboxes = Sandboxes(calls, self._parent)
        self.templates = Templates(calls, self._parent)
        self.providers = Providers(calls, self._parent)
        self.profiles = Profiles(calls, self._parent)
        self.members = Members(calls, self._parent)
        self.tokens = Tokens(calls, self._parent)
        self.quota = Quotas(calls, self._parent)
        self.boundary = Boundary(calls, self._parent)
        self.global_boundary = Boundary(calls, "global")
        self.workspaces = Workspaces(calls)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends every call and the connection. Sandboxes keep running."""
        if not self._borrowed:
            await self._calls.close()

    def in_workspace(self, workspace: str) -> "Client":
        """Returns a view of another workspace, which lasts until this client is closed."""
        return Client(self._calls, workspace, borrowed=True)

    async def identity(self) -> gateway_pb2.Identity:
        """Returns the caller as the gateway has verified them."""
        return await self.call(rpc.GetIdentity, gateway_pb2.GetIdentityRequest())

    async def status(self) -> gateway_pb2.GatewayStatus:
        """Returns the gateway's version and drivers."""
        return await self.call(rpc.GetStatus, gateway_pb2.GetStatusRequest())

    async def check_boundary(
        self, candidate: str, boundary: str, *, profiles: Sequence[str] = ()
    ) -> BoundaryReport:
        """Asks whether one policy allows nothing that another does not.

        Only RESULT_WITHIN_BOUNDARY is a pass. The profiles' rules are added to the candidate.
        """
        request = CheckBoundaryRequest(
            parent=self._parent,
            candidate=candidate,
            boundary=boundary,
            profiles=strings("profiles", profiles),
        )
        return await self.call(rpc.CheckBoundary, request)

    def events(
        self, *, timeout: Seconds | None = None, **query: Unpack[EventQuery]
    ) -> AsyncGenerator[Event, None]:
        """Yields the audit events of the whole workspace, in the order they were stored."""
        request = ExportEventsRequest(workspace=self._parent, query=query_of(**query))
        return read_events(self._calls, rpc.ExportEvents, request, seconds(timeout))

    async def call(self, method: Unary[Request, Reply], request: Request) -> Reply:
        """Calls any method of `openshell_fence.proto.rpc`, with the SDK's errors and retries."""
        return await self._calls.unary(method, request)

    def stream(
        self, method: Streamed[Request, Reply], request: Request
    ) -> AsyncGenerator[Reply, None]:
        """Is `call` for a method that answers with a stream. A break in it is an error."""
        return self._calls.stream(method, request, Deadline(None))
