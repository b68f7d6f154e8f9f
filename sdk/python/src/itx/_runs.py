"""Runs: scripts that outlive restarts."""

from collections.abc import Mapping
from typing import Any, cast

from ._capability import Wrapper
from ._connection import pause
from ._errors import Closed, ItxError
from ._types import Run, RunState


class Runs(Wrapper):
    async def start(
        self, code: str, vars: Mapping[str, Any] | None = None, *, key: str | None = None, timeout_ms: int | None = None
    ) -> str:
        """Queues a script, which runs without the owner verbs, and returns its id. The same key gives the same run."""
        return cast(
            str, (await self._call("start", code=code, vars=vars, key=key, timeout_ms=timeout_ms))["executionId"]
        )

    async def get(self, run_id: str) -> Run:
        return cast(Run, await self._call("get", run_id))

    async def wait(self, run_id: str, *, timeout_ms: int | None = None) -> Run:
        """Returns the run once it has settled, or as it is after `timeout_ms`."""
        return cast(Run, await self._call("wait", run_id, timeout_ms=timeout_ms))

    async def result(self, run_id: str) -> Any:
        """Waits through approvals and lost connections for a run's result, and raises its error."""
        while True:
            try:
                run = await self.wait(run_id, timeout_ms=25_000)
            except ItxError as error:
                if error.code != "UNAVAILABLE" or isinstance(error, Closed):
                    raise
                await pause()
                continue
            if run["state"] == "succeeded":
                return run.get("result")
            if run["state"] in ("failed", "cancelled"):
                failure = run.get("error") or {"code": "CONFLICT", "message": "the run was cancelled"}
                details = {**failure.get("details", {}), "executionId": run_id, "logs": run["logs"]}
                raise ItxError(failure["code"], failure["message"], details)

    async def cancel(self, run_id: str) -> Run:
        return cast(Run, await self._call("cancel", run_id))

    async def trace(self, run_id: str, *, after: int | None = None) -> list[dict[str, Any]]:
        """Returns a page of the run's calls."""
        return cast(list[dict[str, Any]], await self._call("trace", run_id, after=after))

    async def list(
        self, *, state: RunState | None = None, after: str | None = None, limit: int | None = None, **more: Any
    ) -> list[Run]:
        return cast(list[Run], await self._call("list", state=state, after=after, limit=limit, **more))
