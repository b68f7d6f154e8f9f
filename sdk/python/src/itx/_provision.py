"""Functions that this program provides, and provides again after a reconnection."""

import asyncio
from collections.abc import Mapping
from typing import Any

from ._capability import Capability, Target
from ._connection import Connection, log, pause
from ._errors import ItxError
from ._session import Session
from ._signature import Function

_PASSING = ("UNAVAILABLE", "TIMEOUT", "LIMIT_EXCEEDED", "INTERNAL")


class Provision:
    """A provided capability. It lasts until it is revoked or replaced, or its connection is closed."""

    def __init__(
        self, connection: Connection, ref: str, name: str, functions: Mapping[str, Function], listing: dict[str, Any]
    ) -> None:
        """`functions` has the members by name, and the capability's own function under ""."""
        self._connection, self._functions = connection, dict(functions)
        self._verb = Target(ref, ("provideCapability",))
        self._ended = asyncio.Event()
        self._error: ItxError | None = None
        self._lock = asyncio.Lock()
        self._session: Session | None = None
        self._live = connection.export(self._answer, self._ended.set)
        self._args = {"name": name, "capability": Capability(connection.call, self._live)}
        self._request: dict[str, Any] = dict(listing)
        if members := [function.member(key) for key, function in functions.items() if key]:
            self._request["members"] = members
        elif own := functions.get(""):
            types = f"{name.rpartition('.')[2]}{own.types};"
            self._request = {"instructions": own.instructions, "types": types, **listing}

    async def _answer(self, path: list[str], args: list[Any]) -> Any:
        if function := self._functions.get(".".join(path)):
            return await function.call(args)
        raise ItxError("NOT_FOUND", f"{'.'.join([str(self._args['name']), *path])} is not a function")

    async def _start(self) -> None:
        try:
            await self._provide()
        except BaseException:
            self._connection.release(self._live.live)
            raise
        self._keeper = asyncio.create_task(self._keep())
        self._stopper = asyncio.create_task(self._ended.wait())
        self._stopper.add_done_callback(lambda _: self._keeper.cancel())

    async def _provide(self) -> Session:
        """Provides on the current session, unless that has been done."""
        async with self._lock:
            session = await self._connection.session()
            if session is not self._session:
                request = {**self._request, **self._args}
                self._handle: Capability = await self._connection.call(self._verb, [request], session)
                # With the provision's id, the entry is made again only if it is still this one.
                self._request.setdefault("resumes", self._handle._target.path[1])
                self._session = session
            return session

    async def _keep(self) -> None:
        while not self._ended.is_set():
            try:
                await (await self._provide()).ended.wait()
            except ItxError as error:
                if error.code not in _PASSING:
                    if error.code != "CONFLICT":
                        self._error = error
                        log.error("%s cannot be provided again: %s", self._args["name"], error)
                    self._connection.release(self._live.live)
            await pause()

    async def revoke(self) -> None:
        """Removes the entry, unless another has replaced it."""
        if self._ended.is_set():
            return
        try:
            await self._provide()
            await self._handle.revoke()
        except ItxError as error:
            if error.code != "CONFLICT":
                raise
        self._connection.release(self._live.live)

    async def wait(self) -> None:
        """Returns once the provision has ended, and raises if the server refused to take it again."""
        await self._ended.wait()
        if self._error:
            raise self._error


class Decorated:
    """The functions that decorators have declared on one connection, by context and entry."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._entries: dict[tuple[str, str], dict[str, Function]] = {}
        self._changed: dict[tuple[str, str], None] = {}
        self._lock = asyncio.Lock()
        self.provisions: dict[tuple[str, str], Provision] = {}

    def add(self, ref: str, name: str, function: Function) -> None:
        entry, _, member = name.rpartition(".") if "." in name else (name, "", "")
        self._entries.setdefault((ref, entry), {})[member] = function
        self._changed[ref, entry] = None

    async def provide(self) -> None:
        """Returns once all that has been declared is provided. What the server refuses is raised once."""
        if not self._changed and not self._lock.locked():
            return
        async with self._lock:
            while self._changed:
                key = next(iter(self._changed))
                del self._changed[key]
                provision = Provision(self._connection, *key, self._entries[key], {})
                try:
                    await provision._start()
                except BaseException as error:
                    if not isinstance(error, ItxError) or error.code in _PASSING:
                        self._changed[key] = None
                    raise
                self.provisions[key] = provision
