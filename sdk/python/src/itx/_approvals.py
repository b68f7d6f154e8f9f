"""Calls that wait for a person."""

from typing import Literal, cast

from ._capability import Wrapper
from ._types import Approval, ApprovalState


class Approvals(Wrapper):
    async def get(self, approval_id: str) -> Approval:
        return cast(Approval, await self._call("get", approval_id))

    async def decide(
        self,
        approval_id: str,
        verdict: Literal["approve", "reject"],
        *,
        reason: str | None = None,
        remember: bool | None = None,
        scope: Literal["context", "project"] | None = None,
    ) -> Approval:
        decided = self._call("decide", id=approval_id, verdict=verdict, reason=reason, remember=remember, scope=scope)
        return cast(Approval, await decided)

    async def withdraw(self, approval_id: str) -> Approval:
        return cast(Approval, await self._call("withdraw", approval_id))

    async def list(
        self, *, state: ApprovalState | None = None, after: str | None = None, limit: int | None = None
    ) -> list[Approval]:
        return cast(list[Approval], await self._call("list", state=state, after=after, limit=limit))
