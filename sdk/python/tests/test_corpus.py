"""The corpus of values that all of itx's codecs pass."""

import json
import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from support import Case

from itx import Capability, ItxError, OddDate, Request, Response

CORPUS = json.loads((Path(__file__).parents[3] / "internal/wire/value/testdata/corpus.json").read_bytes())
DATE = datetime(2027, 1, 1, 0, 0, 0, 123000, UTC)
BYTES = b"\x00\xfb\xff\x01"
TEXT = [("content-type", "text/plain")]
# The cases whose value is not that of their plain JSON.
VALUES: dict[str, Any] = {
    "negative zero": -0.0,
    "NaN": math.nan,
    "Infinity": math.inf,
    "-Infinity": -math.inf,
    "date": DATE,
    "tag key last": DATE,
    "date before 1970": datetime(1969, 12, 31, 23, 59, 59, 999000, UTC),
    "date past the year 9999": OddDate("+275760-09-13T00:00:00.000Z"),
    "invalid date": OddDate(None),
    "empty bytes": b"",
    "bytes": BYTES,
    "error": ItxError("", "no"),
    "error of a built-in class": ItxError("", "no", name="TypeError"),
    "error with a code and details": ItxError("NOT_FOUND", "no", {"path": ["a"]}),
    "request": Request("https://example.com/a?b", headers=[("accept", "text/plain")]),
    "request with a text body": Request("https://example.com/", "PUT", headers=TEXT, body="é"),
    "response": Response(204, "No Content", headers=[("x-a", "1")]),
    "response with a binary body": Response(404, "Not Found", body=BYTES),
    "tags among data": {"a": [1, DATE], "b": {"c": 2}},
    "escaped object with a tag inside": {"$itx": DATE, "a": [1]},
}


def shown(value: Any) -> str:
    """Tells apart what == does not, such as 0 and -0.0, and equates NaNs."""
    return repr(vars(value) if isinstance(value, ItxError) else value)


class Corpus(Case):
    async def test_each_case_is_read_and_written(self) -> None:
        connection = self.itx._connection
        await self.itx.provide("echo", lambda value: value)
        self.assertLessEqual(set(VALUES), {case["name"] for case in CORPUS})
        for case in CORPUS:
            with self.subTest(case["name"]):
                if "invalid" in case:
                    self.assertRaises(ItxError, connection.decode, case["wire"])
                    continue
                value = connection.decode(case["wire"])
                if isinstance(value.body if isinstance(value, Response) else value, Capability):
                    self.assertEqual(json.loads(connection._encode(value, [])), json.loads(case["wire"]))
                    continue
                expected = VALUES[case["name"]] if case["name"] in VALUES else json.loads(case["plain"])
                self.assertEqual(shown(value), shown(expected))
                self.assertEqual(shown(await self.itx.echo(value)), shown(expected), "through the server")

    async def test_what_cannot_be_sent_fails_only_its_call(self) -> None:
        await self.itx.provide("echo", lambda value: value)
        cycle: list[Any] = []
        cycle.append(cycle)
        for value in (cycle, {1: 2}, {1, 2}, object()):
            await self.fails("BAD_REQUEST", self.itx.echo(value))
        await self.fails("LIMIT_EXCEEDED", self.itx.echo("x" * (32 << 20)))
        self.assertEqual(await self.itx.echo(1), 1)
