"""Names of things to call."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

from ._errors import ItxError
from ._values import TAG


@dataclasses.dataclass(frozen=True)
class Target:
    """A path under a context or under a live value."""

    ref: str = ""
    path: tuple[str, ...] = ()
    live: str = ""
    disposable: bool = False

    def tag(self) -> dict[str, Any]:
        if self.live and self.path:
            raise ItxError("BAD_REQUEST", "a member of a live value cannot be sent; pass a function that calls it")
        name = {TAG: "live", "id": self.live} if self.live else {TAG: "handle", "context": self.ref, "path": self.path}
        return {**name, "disposable": True} if self.disposable else name


class Capability:
    """Something to call. An attribute or an item is a longer path, and sends nothing.

    Keyword arguments are sent as one object, after the others.
    """

    # Without this, Python would iterate by asking for the items 0, 1, 2 and so on for ever.
    __iter__ = None

    def __init__(self, send: Callable[[Target, list[Any]], Awaitable[Any]], target: Target) -> None:
        self._send, self._target = send, target

    def __getitem__(self, segment: str) -> "Capability":
        target = self._target
        return Capability(self._send, Target(target.ref, (*target.path, segment), target.live))

    def __getattr__(self, segment: str) -> "Capability":
        if segment.startswith("_"):
            raise AttributeError(segment)
        return self[segment]

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return await self._send(self._target, [*args, kwargs] if kwargs else list(args))

    def __repr__(self) -> str:
        return f"<itx {'.'.join((self._target.ref or 'live', *self._target.path))}>"


class Wrapper:
    """Typed methods over a capability. Its other members are reached by their own names."""

    def __init__(self, capability: Capability) -> None:
        self._capability = capability

    def __getattr__(self, name: str) -> Capability:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._capability[name]

    async def _call(self, method: str, /, *args: Any, **named: Any) -> Any:
        return await self._capability[method](*args, **options(**named))


def got(collection: Capability, name: str) -> Capability:
    """Returns what `collection.get(name)` gives, which is asked for at the first call."""
    found: Capability | None = None

    async def send(target: Target, args: list[Any]) -> Any:
        nonlocal found
        capability = found = found or await collection.get(name)
        for segment in target.path:
            capability = capability[segment]
        return await capability(*args)

    return Capability(send, Target(live=name))


def options(**named: Any) -> dict[str, Any]:
    """Returns the options that are not None, under their names in camelCase."""
    return {_camel(name): value for name, value in named.items() if value is not None}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
