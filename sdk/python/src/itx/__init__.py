"""The itx handle for Python. Start with `connect`."""

import pkgutil

from ._agents import Agent, Agents
from ._approvals import Approvals
from ._capability import Capability
from ._errors import ItxError
from ._handle import Itx, connect
from ._provision import Provision
from ._runs import Runs
from ._streams import Stream, Streams
from ._tools import Tool
from ._types import AgentConfig, Approval, Description, Event, EventInput, Run
from ._values import OddDate, Request, Response

# Stubs that a program generates from itx's protos are also under `itx`, and must stay importable.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Agent",
    "AgentConfig",
    "Agents",
    "Approval",
    "Approvals",
    "Capability",
    "Description",
    "Event",
    "EventInput",
    "Itx",
    "ItxError",
    "OddDate",
    "Provision",
    "Request",
    "Response",
    "Run",
    "Runs",
    "Stream",
    "Streams",
    "Tool",
    "connect",
]
