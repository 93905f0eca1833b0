"""How long a server that turned a request away asks us to wait."""

import re
import time
from email.utils import parsedate_to_datetime

import httpx2

_NUMBER = r"\d{1,9}(?:\.\d+)?"
# Google's RetryInfo, also as a gateway quotes it, and the sentences of Gemini, OpenAI and Groq.
_IN_THE_BODY = re.compile(
    rf"""(?i)(?:retry_?delay[\\"':\s]+|(?:retry|try again) (?:in|after) )"""
    rf"((?:{_NUMBER} ?(?:ms|h|m|s)[a-z]{{0,6}}){{1,3}})"
)
_UNITS = {"ms": 1e-3, "mil": 1e-3, "h": 3600, "m": 60, "s": 1}


def asked_delay(response: httpx2.Response) -> float:
    """In seconds: the longest that it names. Words that it only quotes from us do not count."""
    sent = response.request.content
    named = (text for text in _IN_THE_BODY.findall(response.text) if text.encode() not in sent)
    return max([_retry_after(response.headers.get("Retry-After", "")), *map(_seconds, named)])


def _seconds(duration: str) -> float:
    parts = re.findall(rf"({_NUMBER}) ?({'|'.join(_UNITS)})", duration.lower())
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


def _retry_after(header: str) -> float:
    """A number or a date."""
    try:
        is_number = header.replace(".", "", 1).isdecimal()
        return (
            float(header) if is_number else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except ValueError:
        return 0.0
