"""Streams: append-only journals of events."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, cast

from ._capability import Wrapper, got
from ._connection import pause
from ._errors import Closed, ItxError
from ._types import Event, EventInput

_POLL_MS = 25_000


class Stream(Wrapper):
    async def append(self, *events: EventInput) -> list[Event]:
        """Appends all or none. An event with an `idempotencyKey` is safe to append again."""
        return cast(list[Event], await self._call("append", *events))

    async def head_offset(self) -> int:
        """Returns the offset of the last event, or 0."""
        return cast(int, await self._call("headOffset"))

    async def get_events(
        self,
        *,
        after_offset: int | None = None,
        before_offset: int | None = None,
        event_types: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> list[Event]:
        """Returns a page: 1,000 events by default."""
        page = await self._call(
            "getEvents", after_offset=after_offset, before_offset=before_offset, event_types=event_types, limit=limit
        )
        return cast(list[Event], page)

    async def wait_for_event(
        self, *, timeout_ms: int, after_offset: int | None = None, event_types: Sequence[str] | None = None
    ) -> Event:
        """Returns the first event that matches, or fails TIMEOUT. Without `after_offset`, only a new one counts."""
        event = self._call("waitForEvent", timeout_ms=timeout_ms, after_offset=after_offset, event_types=event_types)
        return cast(Event, await event)

    async def tail(
        self, *, after_offset: int = 0, event_types: Sequence[str] | None = None
    ) -> AsyncGenerator[Event, None]:
        """Yields the history and then each new event, once and in order, through lost connections."""
        while True:
            try:
                events = await self.get_events(after_offset=after_offset, event_types=event_types) or [
                    await self.wait_for_event(timeout_ms=_POLL_MS, after_offset=after_offset, event_types=event_types)
                ]
            except ItxError as error:
                if error.code not in ("TIMEOUT", "UNAVAILABLE") or isinstance(error, Closed):
                    raise
                await pause()
                continue
            for event in events:
                after_offset = event["offset"]
                yield event


class Streams(Wrapper):
    def get(self, path: str) -> Stream:
        return Stream(got(self._capability, path))

    async def list(
        self, *, prefix: str | None = None, after: str | None = None, limit: int | None = None
    ) -> list[dict[str, Any]]:
        return cast(list[dict[str, Any]], await self._call("list", prefix=prefix, after=after, limit=limit))
