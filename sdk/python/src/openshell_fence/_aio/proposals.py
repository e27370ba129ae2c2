"""The rules that await a decision for one sandbox."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager

from .._retry import Deadline
from .._values import WAIT, Approve, Reject, Seconds, duration, resource, seconds
from ..errors import FailedPreconditionError, NotFoundError, OpenShellError
from ..proto import rpc
from ..proto.gateway.v1 import proposal_pb2 as wire
from .calls import Calls
from .policy import in_force
from .record import read_record
from .runtime import Condition, Task, sleep, wait_for

Reviewer = Callable[[wire.Proposal], Awaitable[Approve | Reject | None]]

_POLL_INTERVAL = 0.5
_TTL_IGNORED = "the gateway is too old for a ttl, so the approval lasts; reject it, and upgrade"
# None of these stops a review. A proposal whose findings grow comes back with a new id.
_NO_DECISION = {
    "PROPOSAL_SUPERSEDED",
    "PROPOSAL_NOT_FOUND",
    "PROPOSAL_NOT_APPROVABLE",
    "MANAGED_GLOBALLY",
    "SANDBOX_NOT_FOUND",
    "OUTSIDE_BOUNDARY",
    "BOUNDARY_UNDECIDED",
}
# By the id of what was pending at the last look: whether it has been shown with a verdict, and the
# latest end of a wait that it has been shown with.
_Seen = dict[str, tuple[bool, int]]


class Proposals:
    """`Sandbox.proposals`. Their strings may come from the workload: escape them on display."""

    def __init__(self, calls: Calls, sandbox: str, uid: str) -> None:
        self._calls, self._sandbox, self._uid = calls, sandbox, uid

    async def list(
        self, state: wire.ProposalState | None = None, *, page_size: int = 0
    ) -> AsyncGenerator[wire.Proposal, None]:
        """Yields them oldest first, with a draft for every denial so far.

        They then count as shown to a reviewer. Those of a watch do not.
        """
        request = wire.ListProposalsRequest(parent=self._sandbox, state=state, page_size=page_size)
        async for page in self._calls.pages(rpc.ListProposals, request):
            for proposal in page.proposals:
                yield proposal

    async def watch(
        self, *, interval: Seconds = _POLL_INTERVAL, timeout: Seconds | None = None
    ) -> AsyncGenerator[wire.Proposal, None]:
        """Yields each pending proposal until the sandbox is deleted.

        Each comes once, and again if the prover's verdict comes later or traffic begins to wait.
        """
        seen, deadline = _Seen(), Deadline(seconds(timeout))
        while True:
            try:
                news = await self._news(seen)
            except NotFoundError:
                return
            for proposal in news:
                yield proposal
            deadline.check("a proposal")
            await sleep(seconds(interval) or 0)

    async def approve(
        self,
        proposal_id: str,
        *,
        ttl: Seconds | None = None,
        wait: bool = True,
        timeout: Seconds | None = WAIT,
    ) -> wire.ProposalChange:
        """Adds the rule, and returns once it is in force. It overturns no rejection.

        The rule and its connections end after `ttl`. Without one, the settings decide.
        """
        request = wire.ApproveProposalRequest(
            name=self._name(proposal_id), unless_rejected=True, ttl=duration(ttl)
        )
        change = await self._calls.unary(rpc.ApproveProposal, request)
        if ttl is not None and not change.proposal.HasField("expire_time"):
            raise FailedPreconditionError(_TTL_IGNORED)
        if wait:
            await in_force(self._calls, self._sandbox, change, timeout)
        return change

    async def reject(
        self,
        proposal_id: str,
        reason: str = "",
        *,
        wait: bool = True,
        timeout: Seconds | None = WAIT,
    ) -> wire.ProposalChange:
        """If it had been approved, this returns once its rule is out of force."""
        request = wire.RejectProposalRequest(name=self._name(proposal_id), reason=reason)
        change = await self._calls.unary(rpc.RejectProposal, request)
        if wait:
            await in_force(self._calls, self._sandbox, change, timeout)
        return change

    async def approve_all(
        self,
        *,
        include_flagged: bool = False,
        ttl: Seconds | None = None,
        wait: bool = True,
        timeout: Seconds | None = WAIT,
    ) -> wire.ApproveAllProposalsResponse:
        """Approves those with no finding and no flag, as one revision.

        `include_flagged` takes the others too, if they have been shown to a reviewer.
        """
        request = wire.ApproveAllProposalsRequest(
            parent=self._sandbox, include_flagged=include_flagged, ttl=duration(ttl)
        )
        result = await self._calls.unary(rpc.ApproveAllProposals, request)
        if ttl is not None and result.approved_ids and not result.HasField("expire_time"):
            raise FailedPreconditionError(_TTL_IGNORED)
        if wait and result.approved_ids:
            await in_force(self._calls, self._sandbox, result, timeout)
        return result

    async def clear(self) -> int:
        """Forgets the pending ones, and returns how many there were."""
        request = wire.ClearProposalsRequest(parent=self._sandbox)
        return (await self._calls.unary(rpc.ClearProposals, request)).cleared_count

    async def history(self, *, page_size: int = 0) -> AsyncGenerator[wire.ProposalDecision, None]:
        """Yields what has been decided, oldest first."""
        request = wire.ListProposalDecisionsRequest(parent=self._sandbox, page_size=page_size)
        async for page in self._calls.pages(rpc.ListProposalDecisions, request):
            for decision in page.decisions:
                yield decision

    async def review(
        self,
        reviewer: Reviewer,
        *,
        interval: Seconds = _POLL_INTERVAL,
        timeout: Seconds | None = None,
    ) -> None:
        """Puts each proposal of `watch` to `reviewer`, and returns once the sandbox is deleted.

        None leaves one to a person. So does approving one that the gateway lets nobody approve.
        """
        async with aclosing(self.watch(interval=interval, timeout=timeout)) as proposals:
            async for proposal in proposals:
                await self._carry_out(proposal, await reviewer(proposal))

    async def review_pending(self, reviewer: Reviewer) -> None:
        """Is `review` for only those that are pending now."""
        await self._review(reviewer, _Seen())

    @asynccontextmanager
    async def reviewing(
        self, reviewer: Reviewer, *, interval: Seconds = _POLL_INTERVAL
    ) -> AsyncIterator[None]:
        """Reviews in the background while the block runs, and once more at its end.

        After an error nothing more is decided, and the end of the block raises it.
        """
        seen, changed, over = _Seen(), Condition(), False
        abandoned = False
        failure: Exception | None = None

        async def work() -> None:
            nonlocal failure
            try:
                while not over:
                    for proposal in await self._news(seen):
                        verdict = None if abandoned else await reviewer(proposal)
                        if abandoned:  # a thread cannot be cancelled
                            return
                        await self._carry_out(proposal, verdict)
                    async with changed:
                        await wait_for(changed, lambda: over, seconds(interval))
            except Exception as error:
                failure = error

        async def stop() -> None:
            nonlocal over
            async with changed:
                over = True
                changed.notify_all()

        task = Task(work)
        try:
            yield
            await stop()
            await task.join()
        except BaseException as error:
            abandoned = True
            await stop()
            task.abandon()
            if failure:
                error.add_note(f"Reviewing had stopped earlier: {failure!r}")
            raise
        if failure:
            raise failure
        await self._review(reviewer, seen)

    async def _review(self, reviewer: Reviewer, seen: _Seen) -> None:
        for proposal in await self._news(seen):
            await self._carry_out(proposal, await reviewer(proposal))

    async def _carry_out(self, proposal: wire.Proposal, verdict: Approve | Reject | None) -> None:
        try:
            if isinstance(verdict, Approve):
                await self.approve(proposal.id, ttl=verdict.ttl)
            elif isinstance(verdict, Reject):
                await self.reject(proposal.id, verdict.reason)
            elif verdict is not None:
                raise TypeError(f"a reviewer returns Approve(), Reject() or None, not {verdict!r}")
        except OpenShellError as error:
            if error.reason not in _NO_DECISION:
                raise

    async def _news(self, seen: _Seen) -> tuple[wire.Proposal, ...]:
        """`seen` keeps only what is still pending, which the gateway bounds."""
        request = wire.ListProposalsRequest(
            parent=self._sandbox, state=wire.PROPOSAL_STATE_PENDING, peek=True
        )
        pages = self._calls.pages(rpc.ListProposals, request)
        pending = [proposal async for page in pages for proposal in page.proposals]
        now = _Seen()
        for one in pending:
            decided, wait_end = seen.get(one.id, (False, 0))
            now[one.id] = (
                decided or one.assessment.risk.decided,
                max(wait_end, one.wait_end_time.ToMilliseconds()),
            )
        news = tuple(one for one in pending if seen.get(one.id) != now[one.id])
        if news:  # those of a later sandbox of the same name are not this reviewer's to decide
            await read_record(self._calls, self._sandbox, self._uid)
        seen.clear()
        seen.update(now)
        return news

    def _name(self, proposal_id: str) -> str:
        return resource(self._sandbox, "proposals", proposal_id)
