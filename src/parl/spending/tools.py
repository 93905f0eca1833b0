"""A tool behind its cache, its rate limit and its price."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from parl.episode import Call
from parl.errors import Halt, Outage, ParlError
from parl.spending.accounts import Accounts
from parl.spending.cache import key_of
from parl.spending.settings import PaidToolSettings
from parl.swarm.single_flight import SingleFlight
from parl.swarm.threads import started_threads
from parl.swarm.tools import Tool, ToolContext, ToolError

_SLACK_SECONDS = 60.0


class PaidTool(Tool):
    def __init__(self, tool: Tool, settings: PaidToolSettings, accounts: Accounts) -> None:
        if tool.of_environment and settings.cache != "off":
            raise ParlError(f"{tool.name} uses the task's environment, so it cannot have a cache")
        self.name, self.description, self.schema = tool.name, tool.description, tool.schema
        self.hidden, self.of_environment = tool.hidden, tool.of_environment
        self.collection = getattr(tool, "collection", None)
        self._tool, self._settings, self._accounts = tool, settings, accounts
        self._under_way: SingleFlight[str] = SingleFlight(remember=0)
        self._queued: Counter[str] = Counter()  # by key, the calls that wait for the rate limit
        self._ending: set[asyncio.Task[None]] = set()

    def mistakes(self, arguments: dict[str, Any]) -> dict[Any, str]:
        return self._tool.mistakes(arguments)

    async def answer(
        self, call: Call, tool_context: ToolContext, environment: object = None
    ) -> str:
        arguments = self.with_context(call.arguments, tool_context.hidden)
        self._tool.check(arguments)  # so that a wrong call costs nothing
        key = key_of("tool", self.name, arguments)
        if self._settings.cache == "off":
            return await self._paid(key, call, tool_context, environment)
        entry, call.cached = self._accounts.cache.get(key), True
        if isinstance(result := entry.get("result"), str):
            return result
        if self._settings.cache == "replay":
            if "error" in entry:
                raise ToolError(entry["error"])
            raise Outage(f"the cache has no reply to this call of {self.name}, and only replays")
        try:
            return await self._under_way.get(key, partial(self._recorded, key, call, tool_context))
        except asyncio.CancelledError:
            tool_context.was_starved |= key in self._queued
            raise

    async def _recorded(self, key: str, call: Call, tool_context: ToolContext) -> str:
        """A failure is kept only for replays. Another call may go better."""
        call.cached = False
        try:
            result = await self._paid(key, call, tool_context)
        except ToolError as error:
            if not self._accounts.cache.get(key):  # another worker may have had better luck
                self._accounts.cache.put(key, {"error": str(error)})
            raise
        self._accounts.cache.put(key, {"result": result})
        return result

    async def _paid(
        self, key: str, call: Call, tool_context: ToolContext, environment: object = None
    ) -> str:
        ledger, lease = self._accounts.ledger, tool_context.seconds + _SLACK_SECONDS
        self._queued[key] += 1
        try:
            ticket = await ledger.begin(self.name, self._settings, lease)
        except asyncio.CancelledError:
            tool_context.was_starved = True
            raise
        finally:
            self._queued[key] -= 1
            if not self._queued[key]:
                del self._queued[key]
        call.cost = self._settings.price
        threads: list[Future[Any]] = []
        started_threads.set(threads)
        try:
            return await self._tool.answer(call, tool_context, environment)
        finally:
            if ticket:
                ending = asyncio.create_task(self._end(ticket, threads))
                self._ending.add(ending)
                ending.add_done_callback(self._ending.discard)

    async def _end(self, ticket: int, threads: list[Future[Any]]) -> None:
        """A blocking tool that has timed out may yet send its request."""
        await asyncio.gather(*map(asyncio.wrap_future, threads), return_exceptions=True)
        with suppress(Halt):  # the next call meets the same fault
            await self._accounts.ledger.end(ticket)


def with_paid_tools(
    roles: Sequence[Sequence[Tool]], settings: Mapping[str, PaidToolSettings], accounts: Accounts
) -> list[list[Tool]]:
    """Each role's tools, of which those with a `[tool.NAME]` table go through the accounts."""
    tools = {id(tool): tool for role in roles for tool in role}
    names = {tool.name for tool in tools.values()}
    if unknown := sorted(settings.keys() - names):
        listed = ", ".join(sorted(names)) or "none"
        raise ParlError(f"[tool.{unknown[0]}] names no tool; the tools are: {listed}")
    paid = {
        key: PaidTool(tool, settings[tool.name], accounts) if tool.name in settings else tool
        for key, tool in tools.items()
    }
    return [[paid[id(tool)] for tool in role] for role in roles]
