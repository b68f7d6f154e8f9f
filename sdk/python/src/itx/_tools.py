"""A context as tools for someone else's agent loop. They are those of the MCP server."""

import dataclasses
import functools
import json
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

from . import _wire_pb2 as wire
from ._capability import options
from ._connection import Connection
from ._errors import ItxError
from ._signature import Function

# So that a reply fits in a model's context.
_MAX_REPLY_CHARS = 32 << 10
_MAX_LOG_CHARS = 6 << 10


@dataclasses.dataclass(frozen=True)
class Tool:
    name: str
    description: str
    # The JSON Schema of the arguments.
    parameters: dict[str, Any]
    _answer: Callable[[Any], Awaitable[Any]] = dataclasses.field(repr=False)

    async def call(self, arguments: str | dict[str, Any]) -> str:
        """Takes a model's arguments, as JSON or parsed, and returns the text to show it, also of a failure."""
        try:
            reply = await self._answer(_parse(arguments))
        except ItxError as error:
            reply = {"error": {"code": error.code, "message": error.message}}
        text = json.dumps(reply, ensure_ascii=False, default=repr).encode(errors="backslashreplace").decode()
        if len(text) > _MAX_REPLY_CHARS:
            cut = f"The reply has {len(text)} characters, and was cut. Ask for less."
            return json.dumps({"cut": [cut], "start": text[:_MAX_REPLY_CHARS]}, ensure_ascii=False)
        return text


def _parse(arguments: str | dict[str, Any]) -> Any:
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError as error:
        raise ItxError("BAD_REQUEST", f"the arguments are not JSON: {error}") from None


class _Confined:
    """Has a method for each tool, whose parameters are the tool's."""

    def __init__(self, connection: Connection, ref: str) -> None:
        self._connection, self._ref = connection, ref

    async def _invoke(self, name: str, *args: Any) -> Any:
        request = wire.InvokeConfinedRequest(ref=self._ref, path=[name], args=json.dumps(args))
        return json.loads((await self._connection.unary("InvokeConfined", request, wire.InvokeConfinedResponse)).result)

    async def search(self, *, query: str, limit: int | None = None) -> Any:
        return {"hits": await self._invoke("search", query, options(limit=limit))}

    async def describe(self, *, name: str | None = None) -> Any:
        description = await self._invoke("describe")
        entries = description["capabilities"]
        if not name:
            summaries = {entry["name"]: entry.get("instructions", "").partition("\n")[0][:240] for entry in entries}
            return {"gates": [g for g in description["guards"] if g.get("verdict")], "capabilities": summaries}
        name = name.removeprefix("itx.")
        own = [entry for entry in entries if entry["name"] == name and entry.get("from") != "defaults"]
        for found in own or await self._invoke("search", name, {"limit": 20}):
            if name in (found["name"], ".".join([*found["path"][:-1], found.get("member", "")])):
                return found
        raise ItxError("NOT_FOUND", f"no capability or member {name!r}; `search` finds those that there are")

    async def exec_typescript(
        self, *, code: str, vars: dict[str, Any] | None = None, timeoutMs: int | None = None, waitMs: int | None = None
    ) -> Any:
        request = wire.RunConfinedRequest(
            ref=self._ref, code=code, vars=json.dumps(vars or {}), timeout_ms=timeoutMs, wait_ms=waitMs
        )
        return _report(await self._connection.unary("RunConfined", request, wire.RunConfinedResponse))

    async def wait(self, *, executionId: str, waitMs: int | None = None) -> Any:
        request = wire.AwaitConfinedRequest(ref=self._ref, execution_id=executionId, wait_ms=waitMs)
        return _report(await self._connection.unary("AwaitConfined", request, wire.AwaitConfinedResponse))


def _report(reply: wire.RunConfinedResponse | wire.AwaitConfinedResponse) -> dict[str, Any]:
    run = reply.run
    report: dict[str, Any] = {"state": run.state, "executionId": run.execution_id}
    again = "Call `wait` with this executionId. Do not run the script again."
    if reply.approval_ids:
        report["state"], report["approvalIds"] = "waiting-for-approval", list(reply.approval_ids)
        report["approvalUrls"] = list(run.waiting_for.approval_urls)
        report["next"] = f"A person must approve a call. Tell the user, with its address if there is one. {again}"
    elif run.state in ("queued", "running", "waiting"):
        report["state"], report["next"] = "running", again
    elif run.error:
        report["error"] = json.loads(run.error)
        report["error"].get("details", {}).pop("logs", None)
    elif run.omitted_result_bytes:
        report["cut"] = [f"The result had {run.omitted_result_bytes} bytes, and was not kept. Return less."]
    else:
        report["result"] = json.loads(run.result or "null")
    if logs := "\n".join(f"{log.level}: {log.message}" for log in run.logs):
        report["logs"] = logs[:_MAX_LOG_CHARS].split("\n")
    return report


def tools_of(connection: Connection, ready: Callable[[], Awaitable[None]], ref: str) -> list[Tool]:
    """`ready` is awaited before each call."""

    async def answer(function: Function, arguments: Any) -> Any:
        await ready()
        try:
            return await function.call([arguments])
        except ValueError as error:  # Protobuf's, for a number out of range or a lone surrogate.
            raise ItxError("BAD_REQUEST", str(error)) from None

    confined = _Confined(connection, ref)
    return [
        Tool(
            tool["name"],
            "\n".join(tool["description"]),
            tool["inputSchema"],
            functools.partial(answer, Function(getattr(confined, tool["name"]))),
        )
        for tool in json.loads(resources.files("itx").joinpath("_tools.json").read_bytes())
    ]


def for_openai_agents(tool: Tool) -> Any:
    from agents import FunctionTool  # It is an optional dependency.

    # A strict schema could not have `vars`, which is any object.
    return FunctionTool(
        name=tool.name,
        description=tool.description,
        params_json_schema=tool.parameters,
        on_invoke_tool=lambda _, arguments: tool.call(arguments),
        strict_json_schema=False,
    )
