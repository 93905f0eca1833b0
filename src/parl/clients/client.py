"""A model server over HTTP: the key, bounded concurrency and retries."""

import asyncio
import os
import random
import re
import time
from typing import Any, Protocol

import httpx2
from pydantic_core import from_json

from parl.clients.delays import asked_delay
from parl.clients.room import Room
from parl.errors import Outage, ParlError
from parl.swarm.causes import Cause

FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 600.0
_CONNECT_SECONDS = 10.0
_MAX_QUOTED = 300
_ERROR_CODE = re.compile(r'"(?:code|type|status)"\s*:\s*"([A-Za-z]{1,20}(?:_[A-Za-z]{1,20}){1,4})"')
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input).(is.)?too.long|model token limit"
    r"|input token count.{0,40}exceeds|max(imum)?( allowed)? (prompt|input|model) len"
    r"|length of the messages|range of input length|prompt exceeds|request_too_large"
    r"|`inputs` tokens \+",
    re.IGNORECASE,
)


class Refused(Outage):
    """The server answered that the request itself is wrong, so sending it again cannot help."""

    def __init__(self, message: Cause, detail: str, status: int = 0) -> None:
        super().__init__(message)
        self.detail = detail
        self.status = status
        self.is_about_length = bool(_TOO_LONG.search(detail))


class Hooks(Protocol):
    async def at_its_turn(self) -> None:
        """Called once there is room for the request."""

    async def problem_of(self, answer: Any) -> Cause | None:
        """What is wrong with a reply that another try may mend, or nothing. It may raise."""


class HttpClient:
    def __init__(self, url: str, key_variable: str, concurrency: int, retries: int, seconds: float):
        self.url = url.rstrip("/")
        self._key_variable = key_variable
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ParlError(f"the key in {key_variable} has characters that no key has")
        self._retries = retries
        self.room = Room(concurrency)
        self.locked_out_at: float | None = None  # by its address or our key, since its last reply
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
        async with self.room.share:
            for attempt in range(retries + 1):
                async with self.room.place():
                    if hooks and not attempt:
                        await hooks.at_its_turn()
                    try:
                        response = await self._send(method, address, body)
                        is_json = expect_json and response.is_success
                        answer = from_json(response.content) if is_json else response.text
                        if not 200 <= (status := _status(answer) or response.status_code) < 300:
                            problem = self._weigh(status, response, address, attempt == retries)
                        elif flaw := await hooks.problem_of(answer) if hooks else None:
                            problem = flaw
                        else:
                            return answer
                    except httpx2.RequestError as error:
                        problem = Cause(f"could not be reached ({type(error).__name__})")
                    except ValueError:
                        problem = Cause("did not answer in JSON")
                if attempt < retries:
                    pause = min(FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS)
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
        raise Outage(problem.within(f"{address} {{}}, in {retries + 1} tries"))

    async def close(self) -> None:
        await self._client.aclose()

    def quote(self, reply: Any) -> str:
        """Part of a reply, for a message. Some servers repeat the key in their errors."""
        text = str(reply).replace(self._key, "[key]") if self._key else str(reply)
        return " ".join(text.split())[:_MAX_QUOTED]

    async def _send(
        self, method: str, address: str, body: dict[str, Any] | None
    ) -> httpx2.Response:
        sent = time.monotonic()
        try:
            response = await self._client.request(method, address, json=body)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            self.locked_out_at = time.monotonic()
            raise
        self.locked_out_at = time.monotonic() if response.status_code == 401 else None
        if response.is_success:
            self.room.note_reply(time.monotonic() - sent)
        return response

    def _weigh(
        self, status: int, response: httpx2.Response, address: str, is_last_try: bool
    ) -> Cause:
        """What went wrong, if another try may go better; otherwise this raises."""
        if status in (401, 403):
            state = "check the key in" if self._key else "set a key in"
            variable = self._key_variable or "a variable of its own, which api_key_env names"
            advice = Cause(f"{address} answered {status}; {state} {variable}")
            raise Refused(advice, "", status)
        quoted, sent = self.quote(response.text), response.request.content.lower()
        codes = [code for code in _ERROR_CODE.findall(quoted) if code.lower().encode() not in sent]
        problem = Cause(f"answered {status}: {quoted}", " ".join([f"answered {status}", *codes]))
        # Gateways pass a refusal of a long prompt on as their own failure, but a server's shared
        # cache may also be full only for now.
        is_too_long = is_last_try and _TOO_LONG.search(response.text)
        if status not in (408, 429) and (status < 500 or is_too_long):
            raise Refused(problem.within(f"{address} {{}}"), response.text, status)
        if (wait := asked_delay(response)) > _LONGEST_RETRY_AFTER_SECONDS:
            raise Outage(problem.within(f"{address} {{}}, and asks to wait {wait:.0f} seconds"))
        self.room.keep_quiet(wait)
        return problem


def _status(answer: Any) -> int:
    """That of an error which came with 200, since a gateway had already sent its headers."""
    match answer:
        case {"choices": [{"error": {"code": 400 | 401 | 402 | 403 | 413 as status}}, *_]}:
            return int(status)
    if not (isinstance(answer, dict) and (error := answer.get("error"))) or answer.get("choices"):
        return 0
    codes = [error.get("code"), error.get("status")] if isinstance(error, dict) else []
    return next(
        (int(str(code)) for code in codes if re.fullmatch("[45][0-9][0-9]", str(code))), 502
    )
