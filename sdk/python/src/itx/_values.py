"""Python's values, to and from JSON in which an object with the key "$itx" stands for what JSON lacks."""

import base64
import dataclasses
import enum
import json
import math
import re
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NoReturn

from pydantic import BaseModel
from pydantic_core import core_schema

from ._errors import ItxError

TAG = "$itx"
# The server's limit, which is also how a cycle shows.
_MAX_DEPTH = 532
_MAX_SAFE_INTEGER = 2**53 - 1


@dataclasses.dataclass(frozen=True)
class OddDate:
    """A JavaScript date that `datetime` cannot hold. `text` is None for an invalid one."""

    text: str | None


@dataclasses.dataclass(kw_only=True)
class _Message:
    headers: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    # None, text, bytes, or the capability that streams it.
    body: Any = None

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        """Keeps a signature from listing these fields, which JavaScript's classes do not have."""
        return core_schema.is_instance_schema(cls)

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yields the body as it comes. A streamed one can be read once."""
        if isinstance(self.body, str | bytes):
            yield _as_bytes(self.body)
        elif self.body is not None:
            while (chunk := await self.body.read()) is not None:
                yield _as_bytes(chunk)

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks()])

    async def json(self) -> Any:
        return json.loads(await self.read())


@dataclasses.dataclass
class Request(_Message):
    """An HTTP request."""

    url: str
    method: str = "GET"
    redirect: str = ""


@dataclasses.dataclass
class Response(_Message):
    """An HTTP response."""

    status: int = 200
    status_text: str = ""
    url: str = ""
    redirected: bool = False


def _as_bytes(chunk: str | bytes) -> bytes:
    return chunk.encode() if isinstance(chunk, str) else chunk


def encode(value: Any, refer: Callable[[Any], dict[str, Any]]) -> str:
    """Returns a value's text. `refer` gives the tagged object of anything callable."""

    def lower(value: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ItxError("BAD_REQUEST", "a value that contains itself, or nests too deeply, cannot be sent")
        # Loops, since before Python 3.12 a comprehension would take a second frame for each level.
        if isinstance(value, list | tuple):
            items = []
            for item in value:
                items.append(lower(item, depth + 1))
            return items
        if isinstance(value, Mapping):
            members = {}
            for key, member in value.items():
                if not isinstance(key, str):
                    raise ItxError("BAD_REQUEST", f"the key {key!r} cannot be sent; keys must be strings")
                members[key] = lower(member, depth + 1)
            return {TAG: "object", "entries": list(members.items())} if TAG in members else members
        return _lower_other(value, lambda inner: lower(inner, depth + 1), refer)

    return json.dumps(lower(value, 0), separators=(",", ":"))


def _lower_other(value: Any, lower: Callable[[Any], Any], refer: Callable[[Any], dict[str, Any]]) -> Any:
    match value:
        case enum.Enum():
            return lower(value.value)
        case int() if abs(value) > _MAX_SAFE_INTEGER:
            return {TAG: "bigint", "value": str(value)}
        case float() if not math.isfinite(value):
            return {TAG: "number", "value": json.dumps(value)}
        case None | str() | int() | float():
            return value
        case bytes() | bytearray() | memoryview():
            return {TAG: "bytes", "base64": base64.b64encode(value).decode()}
        case datetime():
            text = value.astimezone(UTC).isoformat(timespec="milliseconds")
            return {TAG: "date", "value": text.replace("+00:00", "Z")}
        case OddDate():
            return {TAG: "date", "value": value.text}
        case ItxError():
            extra = _given(code=value.code, details=lower(value.details))
            return {TAG: "error", "name": value.name, "message": value.message, **extra}
        case BaseException():
            return {TAG: "error", "name": type(value).__name__, "message": str(value)}
        case Request():
            extra = _given(redirect=value.redirect, body=lower(value.body))
            return {TAG: "request", "method": value.method, "url": value.url, "headers": value.headers, **extra}
        case Response():
            extra = _given(url=value.url, redirected=value.redirected, body=lower(value.body))
            status = {"status": value.status, "statusText": value.status_text}
            return {TAG: "response", **status, "headers": value.headers, **extra}
        case BaseModel():
            return lower(value.model_dump(mode="json", by_alias=True))
        case _ if callable(value):
            return refer(value)
        case _ if dataclasses.is_dataclass(value):
            return lower({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    raise ItxError("BAD_REQUEST", f"a {type(value).__name__} cannot be sent; send plain data instead")


def _given(**members: Any) -> dict[str, Any]:
    return {name: member for name, member in members.items() if member}


def decode(text: str, resolve: Callable[[dict[str, Any]], Any]) -> Any:
    """Returns the value of some text. `resolve` gives that of a handle or a live value."""

    def lift(value: Any) -> Any:
        if isinstance(value, list):
            for index, item in enumerate(value):
                value[index] = lift(item)
        elif isinstance(value, dict):
            if TAG in value:
                return _lift_tag(value, lift, resolve)
            for key, member in value.items():
                value[key] = lift(member)
        return value

    try:
        return lift(json.loads(text or "null", parse_constant=_refuse, parse_int=_integer))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ItxError("BAD_REQUEST", f"the value is malformed: {error!r}") from error


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _integer(text: str) -> int | float:
    return -0.0 if text == "-0" else int(text)


def _lift_tag(tag: dict[str, Any], lift: Callable[[Any], Any], resolve: Callable[[dict[str, Any]], Any]) -> Any:
    def message() -> dict[str, Any]:
        return {"headers": [(name, text) for name, text in tag.get("headers") or []], "body": lift(tag.get("body"))}

    match tag[TAG]:
        case "undefined":
            return None
        case "number":
            return float(tag["value"])
        case "bigint" if re.fullmatch(r"-?[0-9]+", tag["value"]):
            return int(tag["value"])
        case "date":
            try:
                return datetime.fromisoformat(tag["value"])
            except (ValueError, TypeError):
                return OddDate(tag["value"])
        case "bytes":
            return base64.b64decode(tag["base64"], validate=True)
        case "error":
            return ItxError(tag.get("code", ""), tag["message"], lift(tag.get("details")), tag.get("name", "Error"))
        case "request":
            return Request(tag["url"], tag["method"], tag.get("redirect", ""), **message())
        case "response":
            status = int(tag["status"]), tag.get("statusText", "")
            return Response(*status, tag.get("url", ""), tag.get("redirected", False), **message())
        case "handle" | "live":
            return resolve(tag)
        case "object":
            return {key: lift(member) for key, member in tag["entries"]}
        case "json":
            return tag["value"]
    raise ValueError(f"no value has the tag {tag[TAG]!r:.80} with these members")
