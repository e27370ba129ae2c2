"""The ceiling that the gateway holds every policy to."""

from ..proto import rpc
from ..proto.gateway.v1 import boundary_pb2 as wire
from .calls import Calls


class Boundary:
    """`Client.boundary`, for its workspace, and `Client.global_boundary`. Both bind.

    A change that would leave one raises FailedPreconditionError, with the reason
    OUTSIDE_BOUNDARY or, if the prover could not tell, BOUNDARY_UNDECIDED.
    """

    def __init__(self, calls: Calls, scope: str) -> None:
        self._calls, self._scope = calls, scope

    async def set(self, policy: str) -> wire.BoundaryStatus:
        """Takes the text of a policy file. The result lists the sandboxes already outside it."""
        request = wire.SetBoundaryRequest(scope=self._scope, policy=policy)
        return await self._calls.unary(rpc.SetBoundary, request)

    async def get(self) -> wire.BoundaryStatus:
        """Its `boundary` is unset if there is none."""
        return await self._calls.unary(rpc.GetBoundary, wire.GetBoundaryRequest(scope=self._scope))

    async def delete(self) -> wire.DeleteBoundaryResponse:
        """Its `deleted` is false if there was none."""
        request = wire.DeleteBoundaryRequest(scope=self._scope)
        return await self._calls.unary(rpc.DeleteBoundary, request)
