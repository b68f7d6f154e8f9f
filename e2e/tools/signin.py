"""The official Python client signs in to an MCP URL, and prints the context that it got.

Usage: OWNER_TOKEN=... signin.py URL CONTEXT
"""

import asyncio
import os
import sys
from urllib.parse import parse_qsl, urljoin, urlsplit

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

url, context = sys.argv[1:]


class Memory:
    tokens = client = answer = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client

    async def allow(self, link):
        """Does what the consent page does when its owner allows the client."""
        query = httpx2.get(link).headers["location"].partition("#authorize=")[2]
        owner = {"authorization": "Bearer " + os.environ["OWNER_TOKEN"]}
        reply = httpx2.post(urljoin(url, "/oauth/consent?" + query), headers=owner, json={"context": context})
        self.answer = dict(parse_qsl(urlsplit(reply.raise_for_status().json()["redirect"]).query))

    async def result(self):
        return AuthorizationCodeResult(**self.answer)


async def main():
    memory = Memory()
    metadata = OAuthClientMetadata(client_name="Python", redirect_uris=["http://localhost:1/back"])
    auth = OAuthClientProvider(url, metadata, memory, memory.allow, memory.result)
    async with httpx2.AsyncClient(auth=auth) as http, Client(streamable_http_client(url, http_client=http)) as client:
        print((await client.call_tool("describe", {})).structured_content["context"])


asyncio.run(main())
