"""A workspace's sandboxes."""

import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress

from .._retry import Deadline
from .._values import (
    WAIT,
    Restart,
    Seconds,
    duration,
    json_text,
    limits_of,
    resource,
    restart_of,
    seconds,
    strings,
)
from ..errors import DeadlineExceededError, FailedPreconditionError, OpenShellError
from ..proto import rpc
from ..proto.gateway.v1 import sandbox_pb2 as wire
from .calls import Calls
from .runtime import uninterrupted
from .sandbox import Sandbox

_UNDO_WITHIN = 10


class Sandboxes:
    """`Client.sandboxes`."""

    def __init__(self, calls: Calls, workspace: str) -> None:
        self._calls, self._parent = calls, workspace

    async def create(
        self,
        name: str = "",
        *,
        command: Sequence[str] = (),
        image: str = "",
        template: str = "",
        policy: str = "",
        providers: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        workdir: str = "",
        labels: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        idle_timeout: Seconds | None = None,
        ask_timeout: Seconds | None = None,
        cpu_millis: int = 0,
        memory_bytes: int = 0,
        processes: int = 0,
        restart_policy: Restart = "never",
        driver: str = "",
        driver_config: Mapping[str, object] | None = None,
        spec: wire.SandboxSpec | None = None,
        wait: bool = True,
        timeout: Seconds | None = WAIT,
    ) -> Sandbox:
        """Returns a sandbox that is ready. One that does not get there is deleted again.

        `policy` is the text of a policy file; the default one allows no network. `command` is
        the main process, with whose end the sandbox ends; the default is an idle shell.
        The gateway deletes it after `ttl`, even if this program has died, and stops it after
        `idle_timeout` without use. Traffic that no rule covers waits up to `ask_timeout` for an
        approval. `spec` has what no keyword does, and the keywords win over it.
        """
        given = wire.SandboxSpec(
            command=strings("command", command),
            image=image,
            env=env,
            workdir=workdir,
            ttl=duration(ttl),
            idle_timeout=duration(idle_timeout),
            ask_timeout=duration(ask_timeout),
            limits=limits_of(cpu_millis, memory_bytes, processes),
            driver=driver,
            driver_config=json_text(driver_config),
            template=template,
            restart_policy=restart_of(restart_policy),
        )
        whole = wire.SandboxSpec()
        whole.MergeFrom(spec or wire.SandboxSpec())
        for field in ("command", "ttl", "idle_timeout", "ask_timeout"):  # a merge would mix them
            if any(one.name == field for one, _ in given.ListFields()):
                whole.ClearField(field)
        whole.MergeFrom(given)
        request = wire.CreateSandboxRequest(
            parent=self._parent,
            sandbox_id=name,
            spec=whole,
            labels=labels,
            policy=policy,
            settings=settings,
            providers=strings("providers", providers),
            request_id=str(uuid.uuid4()),
        )
        deadline = Deadline(seconds(timeout))
        try:
            reply = await self._calls.unary(rpc.CreateSandbox, request, deadline)
        except BaseException as error:
            if isinstance(error, DeadlineExceededError) or not isinstance(error, Exception):
                await uninterrupted(lambda: self._undo(request))
            raise
        sandbox = Sandbox(self._calls, reply.sandbox, reply.warnings)
        try:
            if whole.template and not reply.sandbox.status.HasField("template"):
                raise FailedPreconditionError("the gateway is too old to know templates")
            if whole.HasField("ttl") and not reply.sandbox.HasField("expire_time"):
                raise FailedPreconditionError("the gateway is too old to keep to a ttl")
            if wait:
                await sandbox.wait_until_ready(timeout=deadline.left())
                if whole.restart_policy and not sandbox.record.status.HasField("main_start_time"):
                    raise FailedPreconditionError("the gateway is too old to restart a sandbox")
        except BaseException:
            async with sandbox:
                raise
        return sandbox

    async def _undo(self, request: wire.CreateSandboxRequest) -> None:
        """Only asking again, under the same id, tells which sandbox an abandoned call has made."""
        deadline = Deadline(_UNDO_WITHIN)
        with suppress(OpenShellError):  # the first error says more
            made = (await self._calls.unary(rpc.CreateSandbox, request, deadline)).sandbox
            await Sandbox(self._calls, made).delete(timeout=deadline.left())

    async def get(self, name: str) -> Sandbox:
        """Returns one, in whatever phase it is."""
        request = wire.GetSandboxRequest(name=resource(self._parent, "sandboxes", name))
        return Sandbox(self._calls, await self._calls.unary(rpc.GetSandbox, request))

    async def list(
        self, *, labels: Mapping[str, str] | None = None, page_size: int = 0
    ) -> AsyncGenerator[Sandbox, None]:
        """Yields those that have all the labels, and fetches each page when it is needed."""
        request = wire.ListSandboxesRequest(parent=self._parent, labels=labels, page_size=page_size)
        async for page in self._calls.pages(rpc.ListSandboxes, request):
            for record in page.sandboxes:
                yield Sandbox(self._calls, record)

    async def delete(self, name: str) -> None:
        """Returns once it is gone."""
        await (await self.get(name)).delete()
