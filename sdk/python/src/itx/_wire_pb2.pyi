import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SessionRequest(_message.Message):
    __slots__ = ("provides", "calls", "results", "cancels", "adapter")
    PROVIDES_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    CANCELS_FIELD_NUMBER: _ClassVar[int]
    ADAPTER_FIELD_NUMBER: _ClassVar[int]
    provides: _containers.RepeatedCompositeFieldContainer[Provide]
    calls: _containers.RepeatedCompositeFieldContainer[Call]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    cancels: _containers.RepeatedScalarFieldContainer[int]
    adapter: str
    def __init__(self, provides: _Optional[_Iterable[_Union[Provide, _Mapping]]] = ..., calls: _Optional[_Iterable[_Union[Call, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., cancels: _Optional[_Iterable[int]] = ..., adapter: _Optional[str] = ...) -> None: ...

class Provide(_message.Message):
    __slots__ = ("id", "ref", "name", "instructions", "types", "meta", "group")
    ID_FIELD_NUMBER: _ClassVar[int]
    REF_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    id: int
    ref: str
    name: str
    instructions: str
    types: str
    meta: str
    group: str
    def __init__(self, id: _Optional[int] = ..., ref: _Optional[str] = ..., name: _Optional[str] = ..., instructions: _Optional[str] = ..., types: _Optional[str] = ..., meta: _Optional[str] = ..., group: _Optional[str] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("id", "ref", "live_id", "path", "args", "timeout_ms", "cause", "append")
    ID_FIELD_NUMBER: _ClassVar[int]
    REF_FIELD_NUMBER: _ClassVar[int]
    LIVE_ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    id: int
    ref: str
    live_id: str
    path: _containers.RepeatedScalarFieldContainer[str]
    args: str
    timeout_ms: int
    cause: int
    append: AppendRequest
    def __init__(self, id: _Optional[int] = ..., ref: _Optional[str] = ..., live_id: _Optional[str] = ..., path: _Optional[_Iterable[str]] = ..., args: _Optional[str] = ..., timeout_ms: _Optional[int] = ..., cause: _Optional[int] = ..., append: _Optional[_Union[AppendRequest, _Mapping]] = ...) -> None: ...

class AppendRequest(_message.Message):
    __slots__ = ("namespace", "path", "events")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    path: str
    events: _containers.RepeatedCompositeFieldContainer[EventInput]
    def __init__(self, namespace: _Optional[str] = ..., path: _Optional[str] = ..., events: _Optional[_Iterable[_Union[EventInput, _Mapping]]] = ...) -> None: ...

class EventInput(_message.Message):
    __slots__ = ("type", "payload", "metadata", "idempotency_key", "offset")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    type: str
    payload: str
    metadata: str
    idempotency_key: str
    offset: int
    def __init__(self, type: _Optional[str] = ..., payload: _Optional[str] = ..., metadata: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("id", "value", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: int
    value: str
    error: Error
    def __init__(self, id: _Optional[int] = ..., value: _Optional[str] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message", "details")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    details: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., details: _Optional[str] = ...) -> None: ...

class SessionResponse(_message.Message):
    __slots__ = ("calls", "results", "cancels", "released")
    CALLS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    CANCELS_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[Call]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    cancels: _containers.RepeatedScalarFieldContainer[int]
    released: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, calls: _Optional[_Iterable[_Union[Call, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., cancels: _Optional[_Iterable[int]] = ..., released: _Optional[_Iterable[str]] = ...) -> None: ...

class InvokeConfinedRequest(_message.Message):
    __slots__ = ("ref", "path", "args")
    REF_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    ref: str
    path: _containers.RepeatedScalarFieldContainer[str]
    args: str
    def __init__(self, ref: _Optional[str] = ..., path: _Optional[_Iterable[str]] = ..., args: _Optional[str] = ...) -> None: ...

class InvokeConfinedResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: str
    def __init__(self, result: _Optional[str] = ...) -> None: ...

class RunConfinedRequest(_message.Message):
    __slots__ = ("ref", "code", "vars", "timeout_ms", "wait_ms")
    REF_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    VARS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    ref: str
    code: str
    vars: str
    timeout_ms: int
    wait_ms: int
    def __init__(self, ref: _Optional[str] = ..., code: _Optional[str] = ..., vars: _Optional[str] = ..., timeout_ms: _Optional[int] = ..., wait_ms: _Optional[int] = ...) -> None: ...

class RunConfinedResponse(_message.Message):
    __slots__ = ("run", "approval_ids")
    RUN_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_IDS_FIELD_NUMBER: _ClassVar[int]
    run: GetRunResponse
    approval_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, run: _Optional[_Union[GetRunResponse, _Mapping]] = ..., approval_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class GetRunResponse(_message.Message):
    __slots__ = ("execution_id", "state", "result", "error", "logs", "omitted_result_bytes", "waiting_for", "resumable", "not_resumable", "kind", "name", "context", "token_id", "agent", "person", "created_at", "settled_at")
    EXECUTION_ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_RESULT_BYTES_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    NOT_RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_ID_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    PERSON_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    SETTLED_AT_FIELD_NUMBER: _ClassVar[int]
    execution_id: str
    state: str
    result: str
    error: str
    logs: _containers.RepeatedCompositeFieldContainer[Log]
    omitted_result_bytes: int
    waiting_for: WaitingFor
    resumable: bool
    not_resumable: str
    kind: str
    name: str
    context: str
    token_id: str
    agent: str
    person: str
    created_at: _timestamp_pb2.Timestamp
    settled_at: _timestamp_pb2.Timestamp
    def __init__(self, execution_id: _Optional[str] = ..., state: _Optional[str] = ..., result: _Optional[str] = ..., error: _Optional[str] = ..., logs: _Optional[_Iterable[_Union[Log, _Mapping]]] = ..., omitted_result_bytes: _Optional[int] = ..., waiting_for: _Optional[_Union[WaitingFor, _Mapping]] = ..., resumable: _Optional[bool] = ..., not_resumable: _Optional[str] = ..., kind: _Optional[str] = ..., name: _Optional[str] = ..., context: _Optional[str] = ..., token_id: _Optional[str] = ..., agent: _Optional[str] = ..., person: _Optional[str] = ..., created_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., settled_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Log(_message.Message):
    __slots__ = ("level", "message")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    level: str
    message: str
    def __init__(self, level: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class WaitingFor(_message.Message):
    __slots__ = ("kind", "approval_ids", "approval_urls", "until", "on")
    KIND_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_IDS_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_URLS_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    ON_FIELD_NUMBER: _ClassVar[int]
    kind: str
    approval_ids: _containers.RepeatedScalarFieldContainer[str]
    approval_urls: _containers.RepeatedScalarFieldContainer[str]
    until: _timestamp_pb2.Timestamp
    on: str
    def __init__(self, kind: _Optional[str] = ..., approval_ids: _Optional[_Iterable[str]] = ..., approval_urls: _Optional[_Iterable[str]] = ..., until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., on: _Optional[str] = ...) -> None: ...

class AwaitConfinedRequest(_message.Message):
    __slots__ = ("ref", "execution_id", "wait_ms")
    REF_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    ref: str
    execution_id: str
    wait_ms: int
    def __init__(self, ref: _Optional[str] = ..., execution_id: _Optional[str] = ..., wait_ms: _Optional[int] = ...) -> None: ...

class AwaitConfinedResponse(_message.Message):
    __slots__ = ("run", "approval_ids")
    RUN_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_IDS_FIELD_NUMBER: _ClassVar[int]
    run: GetRunResponse
    approval_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, run: _Optional[_Union[GetRunResponse, _Mapping]] = ..., approval_ids: _Optional[_Iterable[str]] = ...) -> None: ...
