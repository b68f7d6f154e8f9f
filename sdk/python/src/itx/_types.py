"""The records that the server takes and gives. Their keys are those of itx.d.ts, which has the rarer ones too."""

from typing import Any, Literal, Required, TypedDict

RunState = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
ApprovalState = Literal["pending", "approved", "rejected", "expired", "withdrawn"]


class Description(TypedDict, total=False):
    context: Required[str]
    project: Required[str]
    base: Required[str]
    capabilities: Required[list[dict[str, Any]]]
    guards: Required[list[dict[str, Any]]]
    name: str
    parent: str
    warnings: list[str]


class EventInput(TypedDict, total=False):
    type: Required[str]
    payload: Any
    metadata: dict[str, Any]
    idempotencyKey: str
    offset: int


class Event(TypedDict, total=False):
    offset: Required[int]
    createdAt: Required[str]
    path: Required[str]
    type: Required[str]
    source: Required[dict[str, Any]]
    payload: Any
    metadata: dict[str, Any]
    idempotencyKey: str


class Run(TypedDict, total=False):
    executionId: Required[str]
    state: Required[RunState]
    logs: Required[list[dict[str, str]]]
    context: Required[str]
    createdAt: Required[str]
    resumable: Required[bool]
    result: Any
    error: dict[str, Any]
    waitingFor: dict[str, Any]
    settledAt: str


class Approval(TypedDict, total=False):
    id: Required[str]
    state: Required[ApprovalState]
    call: Required[dict[str, Any]]
    context: Required[str]
    requestedBy: Required[dict[str, Any]]
    createdAt: Required[str]
    expiresAt: Required[str]
    approvers: list[str]
    reasons: list[str]
    url: str
    decision: dict[str, Any]
    outcome: dict[str, Any]


class AgentConfig(TypedDict, total=False):
    template: str
    instructions: str
    model: str
    allow: list[list[str]]
    binding: str
    max_autonomous_turns: int
    token_budget: int
    context_tokens: int
    debounce_ms: int
    script_timeout_ms: int
