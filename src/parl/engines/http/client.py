"""A model server over HTTP: the key, bounded concurrency and retries."""

import asyncio
import os
import random
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any, Protocol

import httpx2
from pydantic_core import from_json

from parl.errors import ParlError
from parl.swarm.engine import Outage

FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 600.0
_CONNECT_SECONDS = 10.0
_MAX_QUOTED = 300
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input).(is.)?too.long|model token limit"
    r"|input token count.{0,40}exceeds|max(imum)?( allowed)? (prompt|input|model) len"
    r"|length of the messages|range of input length|prompt exceeds|request_too_large"
    r"|`inputs` tokens \+",
    re.IGNORECASE,
)


class Refused(Outage):
    """The server answered that the request itself is wrong, so sending it again cannot help."""

    def __init__(self, message: str, detail: str, status: int = 0) -> None:
        super().__init__(message)
        self.detail = detail
        self.status = status
        self.is_about_length = bool(_TOO_LONG.search(detail))


class Hooks(Protocol):
    async def at_its_turn(self) -> None:
        """Called once there is room for the request."""

    async def problem_of(self, answer: Any) -> str:
        """What is wrong with a reply that another try may mend, or nothing. It may raise."""


class HttpClient:
    def __init__(self, url: str, key_variable: str, concurrency: int, retries: int, seconds: float):
        self.url = url.rstrip("/")
        self._key_variable = key_variable
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ParlError(f"the key in {key_variable} has characters that no key has")
        self._retries = retries
        self._room = asyncio.Semaphore(concurrency)
        self._quiet_until = 0.0
        # Redirects are not followed: they would lead to an address that the user never named.
        self._client = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx2.Timeout(seconds, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=concurrency),
        )

    async def post(
        self,
        route: str,
        body: dict[str, Any] | None,
        expect_json: bool = True,
        hooks: Hooks | None = None,
        retries: int | None = None,
    ) -> Any:
        """The reply, or an Outage once the retries are spent. Without a body this is a GET."""
        address, method = self.url + route, "GET" if body is None else "POST"
        retries = self._retries if retries is None else retries
        async with self._room:
            if hooks:
                await hooks.at_its_turn()
            for attempt in range(retries + 1):
                while (wait := self._quiet_until - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                try:
                    response = await self._client.request(method, address, json=body)
                    is_json = expect_json and response.is_success
                    answer = from_json(response.content) if is_json else response.text
                    if not 200 <= (status := _status(answer) or response.status_code) < 300:
                        problem = self._weigh(status, response, address, attempt == retries)
                    elif not (problem := await hooks.problem_of(answer) if hooks else ""):
                        return answer
                except httpx2.RequestError as error:
                    problem = f"could not be reached ({type(error).__name__})"
                except ValueError:
                    problem = "did not answer in JSON"
                if attempt < retries:
                    pause = min(FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS)
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
        raise Outage(f"{address} {problem}, in {retries + 1} tries")

    async def close(self) -> None:
        await self._client.aclose()

    def quote(self, reply: Any) -> str:
        """Part of a reply, for a message. Some servers repeat the key in their errors."""
        text = str(reply).replace(self._key, "[key]") if self._key else str(reply)
        return " ".join(text.split())[:_MAX_QUOTED]

    def _weigh(
        self, status: int, response: httpx2.Response, address: str, is_last_try: bool
    ) -> str:
        """What went wrong, if another try may go better; otherwise this raises."""
        problem = f"answered {status}: {self.quote(response.text)}"
        if status in (401, 403):
            state = "check the key in" if self._key else "set a key in"
            raise Refused(f"{address} answered {status}; {state} {self._key_variable}", "", status)
        # Gateways pass a refusal of a long prompt on as their own failure, but a server's shared
        # cache may also be full only for now.
        is_too_long = is_last_try and _TOO_LONG.search(response.text)
        if status not in (408, 429) and (status < 500 or is_too_long):
            raise Refused(f"{address} {problem}", response.text, status)
        wait = _retry_after(response.headers.get("Retry-After", ""))
        if wait > _LONGEST_RETRY_AFTER_SECONDS:
            raise Outage(f"{address} {problem}, and asks to wait {wait:.0f} seconds")
        # The wait holds for every request to this server, not only the one that was told.
        self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        return problem


def _status(answer: Any) -> int:
    """That of an error which came with 200, since a gateway had already sent its headers."""
    match answer:
        case {"choices": [{"error": {"code": 400 | 401 | 402 | 403 | 413 as status}}, *_]}:
            return int(status)
    if not (isinstance(answer, dict) and (error := answer.get("error"))) or answer.get("choices"):
        return 0
    codes = [error.get("code"), error.get("status")] if isinstance(error, dict) else []
    return next((int(str(it)) for it in codes if re.fullmatch("[45][0-9][0-9]", str(it))), 502)


def _retry_after(header: str) -> float:
    """Seconds to wait, given as a number or as a date."""
    try:
        is_number = header.replace(".", "", 1).isdecimal()
        return (
            float(header) if is_number else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except ValueError:
        return 0.0
