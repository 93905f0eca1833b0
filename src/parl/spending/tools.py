"""A tool behind its cache, its rate limit and its price."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from parl.episode import Call
from parl.errors import ParlError
from parl.spending.accounts import Accounts
from parl.spending.cache import key_of
from parl.spending.settings import PaidToolSettings
from parl.swarm.engine import Outage
from parl.swarm.once import Once
from parl.swarm.tools import Setting, Tool, ToolError

_SLACK_SECONDS = 60.0


class PaidTool(Tool):
    def __init__(self, tool: Tool, terms: PaidToolSettings, accounts: Accounts) -> None:
        self.name, self.description, self.schema = tool.name, tool.description, tool.schema
        self.hidden = tool.hidden
        self._tool, self._terms, self._accounts = tool, terms, accounts
        self._under_way: Once[str] = Once(remember=0)

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._tool.check(arguments)

    async def answer(self, call: Call, setting: Setting) -> str:
        arguments = self.with_context(call.arguments, setting.context)
        checked = self.check(arguments)  # so that a wrong call costs nothing
        if self._terms.cache == "off":
            return await self._paid(call, setting)
        key, call.cached = key_of("tool", self.name, checked), True
        entry = self._accounts.cache.get(key)
        if isinstance(result := entry.get("result"), str):
            return result
        if self._terms.cache == "replay":
            if "error" in entry:
                raise ToolError(entry["error"])
            raise Outage(f"the cache has no reply to this call of {self.name}, and only replays")
        with setting.queueing():
            return await self._under_way.get(key, partial(self._recorded, key, call, setting))

    async def _recorded(self, key: str, call: Call, setting: Setting) -> str:
        """A failure is kept only for replays. Another call may go better."""
        call.cached = False
        try:
            result = await self._paid(call, setting)
        except ToolError as error:
            self._accounts.cache.put(key, {"error": str(error)})
            raise
        self._accounts.cache.put(key, {"result": result})
        return result

    async def _paid(self, call: Call, setting: Setting) -> str:
        ledger = self._accounts.ledger
        with setting.queueing():
            ticket = await ledger.begin(self.name, self._terms, setting.seconds + _SLACK_SECONDS)
        call.cost = self._terms.price
        try:
            return await self._tool.answer(call, setting)
        finally:
            if ticket:
                await asyncio.shield(ledger.end(ticket))


def with_terms(
    roles: Sequence[Sequence[Tool]], terms: Mapping[str, PaidToolSettings], accounts: Accounts
) -> list[list[Tool]]:
    """Each role's tools, with those that have terms behind them."""
    tools = {id(tool): tool for role in roles for tool in role}
    names = {tool.name for tool in tools.values()}
    if unknown := sorted(terms.keys() - names):
        listed = ", ".join(sorted(names)) or "none"
        raise ParlError(f"[tool.{unknown[0]}] names no tool; the tools are: {listed}")
    paid = {
        key: PaidTool(tool, terms[tool.name], accounts) if tool.name in terms else tool
        for key, tool in tools.items()
    }
    return [[paid[id(tool)] for tool in role] for role in roles]
