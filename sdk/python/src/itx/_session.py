"""One stream of RegistryService.Session: calls in both directions, until it ends."""

import asyncio
import contextvars
import itertools
import json
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from . import _wire_pb2 as wire
from ._errors import ItxError, from_rpc

MAX_MESSAGE_BYTES = 32 << 20
# Under the server's 4,096, which also counts cancelled calls until it has answered them.
_MAX_IN_FLIGHT = 4000

# The server's call that the current task answers, so that the server can tell a cycle.
_cause: contextvars.ContextVar[tuple["Session", int] | None] = contextvars.ContextVar("cause", default=None)


def check_size(item: wire.Call | wire.Result) -> None:
    """Refuses an item over which gRPC would end the session, and so every call in flight."""
    size, limit = item.ByteSize(), MAX_MESSAGE_BYTES - (64 << 10)
    if size > limit:
        raise ItxError("LIMIT_EXCEEDED", f"the value has {size} bytes, and the limit is {limit}; split it")


def value_of(result: wire.Result) -> str:
    if result.HasField("error"):
        error = result.error
        raise ItxError(error.code or "CAPABILITY_ERROR", error.message, json.loads(error.details or "{}"))
    return result.value


class Session:
    def __init__(
        self, stream: Any, serve: Callable[[wire.Call], Awaitable[wire.Result]], released: Callable[[str], None]
    ) -> None:
        self._stream, self._serve, self._released = stream, serve, released
        self._ids = itertools.count(1)
        self._room = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._outbox: asyncio.Queue[wire.SessionRequest] = asyncio.Queue()
        # None is the result of a call whose session ended.
        self._waiting: dict[int, asyncio.Future[wire.Result | None]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._why = "the connection ended"
        self.ended = asyncio.Event()
        self._reader = asyncio.create_task(self._read(), context=contextvars.Context())
        self._writer = asyncio.create_task(self._write())
        self._reader.add_done_callback(self._end)

    async def call(self, call: wire.Call) -> str:
        """Returns the text of a call's result. Cancelling it cancels the call at its provider."""
        check_size(call)
        call.id = next(self._ids)
        if (cause := _cause.get()) and cause[0] is self and cause[1] in self._serving:
            call.cause = cause[1]
        async with self._room:
            result = None if self.ended.is_set() else await self._exchange(call)
        if result is None:
            raise ItxError("UNAVAILABLE", f"{self._why}; the call may or may not have taken effect")
        return value_of(result)

    async def _exchange(self, call: wire.Call) -> wire.Result | None:
        self._waiting[call.id] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(wire.SessionRequest(calls=[call]))
        try:
            return await self._waiting[call.id]
        except asyncio.CancelledError:
            self._outbox.put_nowait(wire.SessionRequest(cancels=[call.id]))
            raise
        finally:
            del self._waiting[call.id]

    async def _write(self) -> None:
        try:
            while True:
                await self._stream.write(await self._outbox.get())
        except (grpc.RpcError, asyncio.InvalidStateError):
            pass  # The reader learns why.

    async def _read(self) -> None:
        try:
            while (frame := await self._stream.read()) is not grpc.aio.EOF:
                self._receive(frame)
        except grpc.aio.AioRpcError as error:
            self._why = f"the connection ended ({from_rpc(error)})"

    def _receive(self, frame: wire.SessionResponse) -> None:
        for result in frame.results:
            if (waiting := self._waiting.get(result.id)) and not waiting.done():
                waiting.set_result(result)
        for call in frame.calls:
            self._serving[call.id] = asyncio.create_task(self._answer(call))
        for call_id in frame.cancels:
            if task := self._serving.pop(call_id, None):
                task.cancel()
        for live_id in frame.released:
            self._released(live_id)

    async def _answer(self, call: wire.Call) -> None:
        _cause.set((self, call.id))
        try:
            self._outbox.put_nowait(wire.SessionRequest(results=[await self._serve(call)]))
        finally:
            self._serving.pop(call.id, None)

    def _end(self, _: object) -> None:
        self.ended.set()
        self._stream.cancel()
        for task in (self._writer, *self._serving.values()):
            task.cancel()
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_result(None)

    async def close(self) -> None:
        self._reader.cancel()
        await self.ended.wait()
