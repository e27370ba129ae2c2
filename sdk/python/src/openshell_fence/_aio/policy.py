"""A sandbox's policy and its revisions."""

from collections.abc import AsyncGenerator, Sequence

from .._retry import Deadline
from .._values import WAIT, Seconds, seconds, strings
from ..errors import FailedPreconditionError, InvalidArgumentError, NotInForceError, OpenShellError
from ..proto import rpc
from ..proto.gateway.v1 import policy_pb2 as wire
from ..proto.gateway.v1.proposal_pb2 import ApproveAllProposalsResponse, ProposalChange
from .calls import Calls


class Policies:
    """`Sandbox.policy`. A policy is the text of a policy file, in YAML or JSON.

    A change returns once it is in force or, for a sandbox that is not running, stored.
    """

    def __init__(self, calls: Calls, sandbox: str) -> None:
        self._calls, self._scope = calls, sandbox

    async def get(self, version: int = 0, *, include_grants: bool = False) -> wire.Policy:
        """Returns the policy that applies now, or an earlier revision."""
        request = wire.GetPolicyRequest(
            scope=self._scope, version=version, include_grants=include_grants
        )
        return await self._calls.unary(rpc.GetPolicy, request)

    async def set(
        self,
        policy: str,
        *,
        if_revision: int | None = None,
        validate_only: bool = False,
        wait: bool = True,
        timeout: Seconds | None = WAIT,
    ) -> wire.PolicyChange:
        """Replaces the policy.

        With `if_revision` it fails, with the reason STALE_POLICY_REVISION, unless that is still
        the latest version. `validate_only` returns the result and stores nothing.
        """
        if if_revision is not None or validate_only:
            await self._check_conditions_known()
        request = wire.SetPolicyRequest(
            scope=self._scope, policy=policy, if_revision=if_revision, validate_only=validate_only
        )
        change = await self._calls.unary(rpc.SetPolicy, request)
        if wait and not validate_only:
            await in_force(self._calls, self._scope, change, timeout)
        return change

    async def _check_conditions_known(self) -> None:
        """An older gateway would store the policy whatever the condition.

        This one is invalid, so only a gateway that knows conditions refuses it for its revision.
        """
        probe = wire.SetPolicyRequest(
            scope=self._scope, policy="version: 0", if_revision=2**63 - 1, validate_only=True
        )
        try:
            await self._calls.unary(rpc.SetPolicy, probe)
        except OpenShellError as error:
            if error.reason == "STALE_POLICY_REVISION":
                return
            if not isinstance(error, InvalidArgumentError):
                raise
        raise FailedPreconditionError("the gateway is too old for if_revision and validate_only")

    async def update(
        self,
        *,
        add_endpoints: Sequence[str] = (),
        binaries: Sequence[str] = (),
        any_binary: bool = False,
        rule_name: str = "",
        endpoint_path: str | None = None,
        add_allow: Sequence[str] = (),
        add_deny: Sequence[str] = (),
        remove_endpoints: Sequence[str] = (),
        remove_rules: Sequence[str] = (),
        validate_only: bool = False,
        wait: bool = True,
        timeout: Seconds | None = WAIT,
    ) -> wire.PolicyChange:
        """Edits the network rules. The strings are those of `openshell policy update`."""
        request = wire.UpdatePolicyRequest(
            scope=self._scope,
            add_endpoints=strings("add_endpoints", add_endpoints),
            binaries=strings("binaries", binaries),
            any_binary=any_binary,
            rule_name=rule_name,
            endpoint_path=endpoint_path,
            add_allow=strings("add_allow", add_allow),
            add_deny=strings("add_deny", add_deny),
            remove_endpoints=strings("remove_endpoints", remove_endpoints),
            remove_rules=strings("remove_rules", remove_rules),
            validate_only=validate_only,
        )
        change = await self._calls.unary(rpc.UpdatePolicy, request)
        if wait and not validate_only:
            await in_force(self._calls, self._scope, change, timeout)
        return change

    async def revisions(self, *, page_size: int = 0) -> AsyncGenerator[wire.PolicyRevision, None]:
        """Yields them newest first."""
        request = wire.ListPolicyRevisionsRequest(scope=self._scope, page_size=page_size)
        async for page in self._calls.pages(rpc.ListPolicyRevisions, request):
            for revision in page.revisions:
                yield revision


async def in_force(
    calls: Calls,
    sandbox: str,
    change: wire.PolicyChange | ProposalChange | ApproveAllProposalsResponse,
    timeout: Seconds | None,
) -> None:
    """Waits until the sandbox runs the change's revision or a later one, and updates the change."""
    version, deadline = change.revision.version, Deadline(seconds(timeout))
    warnings = [] if isinstance(change, ApproveAllProposalsResponse) else change.warnings
    while version:
        request = wire.WaitPolicyRevisionRequest(scope=sandbox, version=version)
        try:
            reply = await calls.unary(rpc.WaitPolicyRevision, request, deadline)
        except FailedPreconditionError as error:
            if error.reason not in {"SANDBOX_NOT_RUNNING", "MANAGED_GLOBALLY"}:
                raise
            warnings.append(error.message)
            return
        if reply.revision.state == wire.REVISION_STATE_FAILED:
            raise NotInForceError(
                f"the sandbox could not load revision {version}: {reply.revision.load_error}",
                "NOT_IN_FORCE",
            )
        if version == change.revision.version:
            change.revision.CopyFrom(reply.revision)
        warnings.extend(reply.warnings)
        if (
            reply.revision.state != wire.REVISION_STATE_SUPERSEDED
            or reply.active_version >= version
        ):
            return
        version += 1  # overtaken before it loaded, so the old rules still hold
