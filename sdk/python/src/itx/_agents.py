"""Agents that itx runs."""

from collections.abc import Mapping
from typing import Any, Unpack, cast

from ._capability import Wrapper, got, options
from ._streams import Stream
from ._types import AgentConfig


class Agent(Wrapper):
    @property
    def stream(self) -> Stream:
        """The agent's journal."""
        return Stream(self._capability.stream)

    async def create(self, **config: Unpack[AgentConfig]) -> None:
        await self._call("create", options(**config))

    async def configure(self, **config: Unpack[AgentConfig]) -> None:
        await self._call("configure", options(**config))

    async def message(self, text: str, *, idempotency_key: str | None = None, **more: Any) -> None:
        """Sends a message, and does not wait for the answer. `more` has `attachments`, `interrupt` and `after_ms`."""
        await self._call("message", text, idempotency_key=idempotency_key, **more)

    async def ask(
        self, text: str, *, schema: Mapping[str, Any] | None = None, timeout_ms: int | None = None, **more: Any
    ) -> Any:
        """Returns the answer to a message: text, or with a JSON Schema a value that fits it."""
        return await self._call("ask", text, schema=schema, timeout_ms=timeout_ms, **more)

    async def info(self) -> dict[str, Any]:
        return cast(dict[str, Any], await self._call("info"))

    async def stop(self) -> None:
        await self._call("stop")

    async def delete(self) -> None:
        await self._call("delete")


class Agents(Wrapper):
    def get(self, path: str) -> Agent:
        return Agent(got(self._capability, path))

    async def list(
        self, *, prefix: str | None = None, after: str | None = None, limit: int | None = None
    ) -> list[dict[str, Any]]:
        return cast(list[dict[str, Any]], await self._call("list", prefix=prefix, after=after, limit=limit))
