"""The handle of a context."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, cast, overload

from ._agents import Agents
from ._approvals import Approvals
from ._capability import Capability, Target, options
from ._connection import Connection
from ._errors import ItxError
from ._provision import Decorated, Provision
from ._runs import Runs
from ._signature import Function
from ._streams import Streams
from ._tools import Tool, for_openai_agents, tools_of
from ._types import Description

F = TypeVar("F", bound=Callable[..., Any])


def connect(
    url: str | None = None,
    token: str | None = None,
    context: str | None = None,
    *,
    offline: float = 15,
    credentials: Any = None,
) -> "Itx":
    """Returns the handle of a context. It connects at `async with`, or at its first call.

    The defaults are ITX_URL, ITX_TOKEN and ITX_CONTEXT, and else the local server and the token's own context.
    `offline` is how many seconds a call waits for a server that is away. `credentials` are gRPC's, for private roots.
    """
    token = (os.environ.get("ITX_TOKEN", "") if token is None else token).strip()
    if not token or not (token.isascii() and token.isprintable()):
        raise ItxError("UNAUTHENTICATED", "connect needs a token; pass one, or set ITX_TOKEN")
    connection = Connection(url or os.environ.get("ITX_URL") or "127.0.0.1:7411", token, offline, credentials)
    return Itx(connection, Decorated(connection), context or os.environ.get("ITX_CONTEXT") or "self")


class Itx(Capability):
    """A context, as the token may use it. Any attribute that is not a method here is a capability."""

    def __init__(self, connection: Connection, decorated: Decorated, ref: str) -> None:
        super().__init__(self._call, Target(ref))
        self._connection, self._decorated = connection, decorated
        self.streams = Streams(self["streams"])
        self.runs = Runs(self["runs"])
        self.agents = Agents(self["agents"])
        self.approvals = Approvals(self["approvals"])

    async def _call(self, target: Target, args: list[Any]) -> Any:
        await self._decorated.provide()
        return await self._connection.call(target, args)

    async def __aenter__(self) -> Self:
        try:
            await self._connection.session()
            await self._decorated.provide()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection, which all handles from one `connect` share. Its entries stay, disconnected."""
        await self._connection.close()

    def context(self, ref: "str | Capability") -> "Itx":
        """Returns the handle of a project's slug or id, a context's id, or a context that a call gave."""
        if isinstance(ref, Capability) and (ref._target.path or ref._target.live):
            raise ItxError("BAD_REQUEST", f"{ref} is not a context")
        return Itx(self._connection, self._decorated, ref if isinstance(ref, str) else ref._target.ref)

    async def describe(self) -> Description:
        """Lists all that can be called here, own entries first."""
        whole = await self["describe"]()
        while after := whole.pop("next", None):
            page = await self["describe"](after=after)
            whole = {**page, "capabilities": whole["capabilities"] + page["capabilities"], "guards": whole["guards"]}
        return cast(Description, whole)

    async def extend(self, name: str | None = None, *, idle_ttl_ms: int | None = None) -> "Itx":
        """Makes a child that inherits everything. The same name gives the same child."""
        return self.context(await self["extend"](options(name=name, idle_ttl_ms=idle_ttl_ms)))

    async def narrow(
        self, allow: Sequence[str | Sequence[str]], *, name: str | None = None, idle_ttl_ms: int | None = None
    ) -> "Itx":
        """Makes a child that inherits only some dotted names or paths."""
        if isinstance(allow, str):
            raise ItxError("BAD_REQUEST", f"allow is a list, such as [{allow!r}]")
        paths = [path.split(".") if isinstance(path, str) else path for path in allow]
        return self.context(await self["narrow"](options(allow=paths, name=name, idle_ttl_ms=idle_ttl_ms)))

    async def gate(self, name: str, verdict: Literal["hold", "deny"], **more: Any) -> Capability:
        """Holds or denies the calls under a dotted name. `more` has `condition`, `timeout_ms`, `limit` and so on."""
        return cast(Capability, await self["gate"](options(name=name, verdict=verdict, **more)))

    async def provide(
        self,
        name: str,
        target: Callable[..., Any] | Mapping[str, Callable[..., Any]],
        *,
        instructions: str | None = None,
        group: str | None = None,
        ask: Literal["writes", "never"] | None = None,
    ) -> Provision:
        """Provides a function, or some functions by name, at a dotted name."""
        if isinstance(target, Capability):
            raise ItxError("BAD_REQUEST", "for an alias, call provideCapability(name=…, capability=…)")
        members = target if isinstance(target, Mapping) else {"": target}
        functions = {member: Function(function) for member, function in members.items()}
        listing = options(instructions=instructions, group=group, ask=ask)
        await self._decorated.provide()
        provision = Provision(self._connection, self._target.ref, name, functions, listing)
        await provision._start()
        return provision

    @overload
    def function(self, name: F, /) -> F: ...
    @overload
    def function(self, name: str, /, *, read_only: bool = False) -> Callable[[F], F]: ...
    def function(self, name: Any, /, *, read_only: bool = False) -> Any:
        """Is a decorator that provides a function, under its own name or a dotted one.

        "shop.refund" is the member `refund` of the entry `shop`. It is provided at `async with`, at `serve`, or before
        the connection's next call.
        """
        if callable(name):
            return self.function(name.__name__)(name)

        def decorate(function: F) -> F:
            self._decorated.add(self._target.ref, name, Function(function, read_only))
            return function

        return decorate

    async def serve(self) -> None:
        """Provides the decorated functions, and waits until they are all revoked or the connection is closed."""
        await self._decorated.provide()
        await asyncio.gather(*(provision.wait() for provision in self._decorated.provisions.values()))

    def tools(self) -> list[Tool]:
        """Returns the tools by which a model finds and calls all of this context, confined to it whatever the token."""
        return tools_of(self._connection, self._decorated.provide, self._target.ref)

    def openai_tools(self) -> list[Any]:
        """Returns `tools()` as the OpenAI Agents SDK takes them."""
        return [for_openai_agents(tool) for tool in self.tools()]
