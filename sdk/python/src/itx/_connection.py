"""One token's connection to a gateway, which outlasts its sessions."""

import asyncio
import inspect
import itertools
import json
import logging
import random
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import Message

from . import _wire_pb2 as wire
from ._capability import Capability, Target
from ._errors import Closed, ItxError, from_rpc
from ._session import MAX_MESSAGE_BYTES, Session, check_size, value_of
from ._values import TAG, decode, encode

log = logging.getLogger("itx")

# Answers a call to one of this program's live values, given its path and arguments.
Handler = Callable[[list[str], list[Any]], Awaitable[Any]]
Reply = TypeVar("Reply", bound=Message)

_SERVICE = "/itx.registry.v1.RegistryService/"
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
]


async def pause() -> None:
    """Waits before another attempt, for a time that spreads out the clients of a server that restarts."""
    await asyncio.sleep(random.uniform(0.05, 0.3))


async def apply(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function. One that is not async gets a thread, so that it cannot stall the connection."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await asyncio.to_thread(lambda: function(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result


def _address(url: str) -> tuple[str, bool]:
    """Returns gRPC's target for a URL, and whether it has TLS."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in ("http", "https") and parts.hostname and not parts.path.strip("/") and not parts.username:
            tls = parts.scheme == "https"
            return parts.netloc if parts.port else f"{parts.netloc}:{443 if tls else 80}", tls
    except ValueError:
        pass
    raise ItxError("BAD_REQUEST", 'the url must be that of a server, such as "https://itx.example.com"')


class Connection:
    def __init__(self, url: str, token: str, offline: float, credentials: Any) -> None:
        self._target, tls = _address(url)
        if credentials is not None and not tls:
            raise ItxError("BAD_REQUEST", "credentials need an https url")
        self._credentials = credentials or (grpc.ssl_channel_credentials() if tls else None)
        self._metadata = (("authorization", f"Bearer {token}"),)
        self._offline = offline
        self._channel: Any = None
        self._session: Session | None = None
        self._opening = asyncio.Lock()
        self._ids = itertools.count(1)
        self._exports: dict[str, tuple[Handler, Callable[[], None] | None]] = {}
        self.closed = asyncio.Event()

    async def session(self) -> Session:
        """Returns a session that has not ended. If the server is away, it waits for the `offline` time."""
        if self._session and not self._session.ended.is_set():
            return self._session
        why = "no answer"
        try:
            async with asyncio.timeout(self._offline), self._opening:
                while not self._session or self._session.ended.is_set():
                    if self.closed.is_set():
                        raise Closed
                    try:
                        self._session = await self._open()
                    except ItxError as error:
                        if error.code != "UNAVAILABLE":
                            raise
                        why = error.message
                        await pause()
                return self._session
        except TimeoutError:
            raise ItxError("UNAVAILABLE", f"itx cannot be reached at {self._target}: {why}") from None

    async def _open(self) -> Session:
        # A channel belongs to the event loop that makes it, and `connect` may run before there is one.
        if self._channel is None and self._credentials:
            self._channel = grpc.aio.secure_channel(self._target, self._credentials, _CHANNEL_OPTIONS)
        elif self._channel is None:
            self._channel = grpc.aio.insecure_channel(self._target, _CHANNEL_OPTIONS)
        method = self._channel.stream_stream(
            _SERVICE + "Session", wire.SessionRequest.SerializeToString, wire.SessionResponse.FromString
        )
        stream = method(metadata=self._metadata)
        try:
            if await stream.read() is grpc.aio.EOF:
                raise ItxError("UNAVAILABLE", "the server ended the session")
        except grpc.aio.AioRpcError as error:
            raise from_rpc(error) from None
        return Session(stream, self._serve, self.release)

    async def unary(self, method: str, request: Message, reply: type[Reply]) -> Reply:
        await self.session()
        send = self._channel.unary_unary(_SERVICE + method, type(request).SerializeToString, reply.FromString)
        try:
            answer: Reply = await send(request, metadata=self._metadata)
        except grpc.aio.AioRpcError as error:
            raise from_rpc(error) from None
        return answer

    async def call(self, target: Target, args: list[Any], session: Session | None = None) -> Any:
        """Makes a call, once. Functions among its arguments last until it returns, unless it gives a disposable."""
        lent: list[str] = []
        try:
            text = self._encode(args, lent)
            call = wire.Call(ref=target.ref, live_id=target.live, path=target.path, args=text)
            # This program's own live values come back under their own ids, which have no dot.
            if target.live and "." not in target.live:
                result = self.decode(value_of(await self._serve(call)))
            else:
                result = self.decode(await (session or await self.session()).call(call))
            if isinstance(result, Capability) and result._target.disposable:
                lent.clear()
            return result
        finally:
            for live_id in lent:
                self.release(live_id)

    def export(self, handler: Handler, released: Callable[[], None] | None = None) -> Target:
        """Makes a live value, which lasts until it is released."""
        live_id = str(next(self._ids))
        self._exports[live_id] = handler, released
        return Target(live=live_id)

    def release(self, live_id: str) -> None:
        _, released = self._exports.pop(live_id, (None, None))
        if released:
            released()

    def _encode(self, value: Any, lent: list[str]) -> str:
        def refer(function: Any) -> dict[str, Any]:
            if isinstance(function, Capability):
                return function._target.tag()
            target = self.export(lambda _, args: apply(function, *args))
            lent.append(target.live)
            return target.tag()

        return encode(value, refer)

    def decode(self, text: str) -> Any:
        def resolve(tag: dict[str, Any]) -> Capability:
            disposable = tag.get("disposable", False)
            if tag[TAG] == "live":
                return Capability(self.call, Target(live=tag["id"], disposable=disposable))
            return Capability(self.call, Target(tag["context"], tuple(tag["path"] or ()), disposable=disposable))

        return decode(text, resolve)

    async def _serve(self, call: wire.Call) -> wire.Result:
        try:
            if call.live_id not in self._exports:
                raise ItxError("NOT_FOUND", "the function has been released")
            value = await self._exports[call.live_id][0](list(call.path), self.decode(call.args) or [])
            result = wire.Result(id=call.id, value=self._encode(value, []))
            check_size(result)
            return result
        except Exception as error:
            return wire.Result(id=call.id, error=_failure(error))

    async def close(self) -> None:
        self.closed.set()
        if self._session:
            await self._session.close()
        if self._channel:
            await self._channel.close()
        for live_id in list(self._exports):
            self.release(live_id)


def _failure(error: Exception) -> wire.Error:
    if isinstance(error, ItxError):
        code, message, details = error.code, error.message, json.dumps(error.details, default=str)
    else:
        log.warning("a provided function failed", exc_info=error)
        code, message, details = "", f"{type(error).__name__}: {error}", ""
    return wire.Error(code=code, message=message[: 64 << 10].encode(errors="replace").decode(), details=details)
