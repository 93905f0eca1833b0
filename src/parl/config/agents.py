"""The settings of each model that a run uses, local or at an endpoint."""

import json
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from parl.config.builtin import STARTER
from parl.runs.settings import Section
from parl.spending.settings import CacheMode
from parl.swarm.thinking import Thinking
from parl.tasks.naming import PYTHON
from parl.tasks.settings import Names
from parl.traits import Trait


def check_url(url: str) -> str:
    """The messages leave the value out, since it may hold a key."""
    parts = urlsplit(url)
    if url and not (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
        raise ValueError("an address starts with http:// or https://, and a host")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("an address is saved with the run, so it may hold no password or query")
    if not url.isprintable() or " " in url:
        raise ValueError("an address has no spaces")
    return url.rstrip("/").removesuffix("/chat/completions")


def check_endpoint(name: str) -> str:
    return name if name.startswith(PYTHON) else check_url(name)


def _check_variable(name: str) -> str:
    if not (name.isidentifier() and name.isupper()):
        raise ValueError("give the name of an environment variable, in capitals, and not the key")
    return name


def _check_body(text: str) -> str:
    try:
        fields = json.loads(text or "{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError('give a JSON object as text, such as {"reasoning_effort": "low"}')
    for name in fields.keys() & {"model", "messages", "tools", "stream", "n"}:
        raise ValueError(f"parl sets {name!r} itself")
    if re.search(r'(?i)(api.?key|authorization|password|secret)\w*"\s*:', text):
        raise ValueError("it is saved with the run, so it may hold no key; use api_key_env")
    return text


ExtraBody = Annotated[str, AfterValidator(_check_body)]
CallFormat = Literal["native", "parl"]
Url = Annotated[str, AfterValidator(check_url), Trait.MOVABLE]
Endpoint = Annotated[str, AfterValidator(check_endpoint), Trait.MOVABLE, Trait.ENDPOINT]
KeyVariable = Annotated[str, AfterValidator(_check_variable), Trait.MOVABLE]
Price = Annotated[NonNegativeFloat, Trait.RESUMABLE]
FOLDER_NAME = r"[a-z0-9][a-z0-9_-]{0,63}"  # fit for any file system
WorkerName = Annotated[str, Field(pattern=f"^{FOLDER_NAME}$")]
_USUAL_KEY = "OPENAI_API_KEY"


class ModelSettings(Section, frozen=True):
    name: Annotated[str, Field(min_length=1), Trait.MODEL] = STARTER
    endpoint: Endpoint = ""
    api_key_env: KeyVariable = _USUAL_KEY
    thinking: Annotated[Thinking, Trait.EXPORTED] = "auto"
    call_format: CallFormat = "native"
    extra_body: ExtraBody = ""
    input_price: Price = 0.0
    output_price: Price = 0.0
    device: Annotated[str, Trait.HOUSEKEEPING] = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    lora_rank: NonNegativeInt = 0
    context_length: Annotated[PositiveInt, Trait.EXPORTED] = 8192
    microbatch_tokens: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 4096
    activation_checkpointing: Annotated[Literal["auto", "on", "off"], Trait.HOUSEKEEPING] = "auto"


class AgentSettings(Section, frozen=True):
    """A frozen agent."""

    model: str = ""
    endpoint: Endpoint = ""
    api_key_env: KeyVariable = _USUAL_KEY
    thinking: Thinking = "auto"
    call_format: CallFormat = "native"
    extra_body: ExtraBody = ""
    temperature: NonNegativeFloat = 0.0
    input_price: Price = 0.0
    output_price: Price = 0.0

    @model_validator(mode="after")
    def _endpoint_has_a_model(self) -> Self:
        if self.endpoint and not self.model:
            raise ValueError("with an endpoint, set model to the name that it serves")
        return self


class _ExportedAgent(AgentSettings, frozen=True):
    model: Annotated[str, Trait.MODEL] = ""
    thinking: Annotated[Thinking, Trait.EXPORTED] = "auto"
    call_format: Annotated[CallFormat, Trait.EXPORTED] = "native"
    temperature: Annotated[NonNegativeFloat, Trait.EXPORTED] = 0.0
    input_price: Annotated[Price, Trait.EXPORTED] = 0.0
    output_price: Annotated[Price, Trait.EXPORTED] = 0.0


class SubagentSettings(_ExportedAgent, frozen=True):
    shares_policy: Annotated[bool, Trait.EXPORTED] = False
    reuse_replies: bool = False


class WorkerSettings(_ExportedAgent, frozen=True):
    """One of several kinds of sub-agent, among which the orchestrator chooses. An agent takes
    assignments, and the other kinds read the cells of a table."""

    kind: Annotated[Literal["agent", "lookup", "span", "generative"], Trait.EXPORTED] = "agent"
    description: Annotated[str, Trait.EXPORTED] = ""
    system_prompt: Annotated[str, Trait.EXPORTED] = ""
    tools: Annotated[Names, Trait.EXPORTED] = Field(default_factory=list)
    speed: Annotated[PositiveFloat, Trait.EXPORTED] = 1.0

    @property
    def agent(self) -> AgentSettings:
        """What its engine depends on."""
        return AgentSettings(**self.model_dump(include=set(AgentSettings.model_fields)))

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind in ("lookup", "span") and self.endpoint:
            raise ValueError(f"a {self.kind} worker runs in this process, and takes no endpoint")
        return self


class _AtAnEndpoint(AgentSettings, frozen=True):
    @model_validator(mode="after")
    def _is_an_endpoint(self) -> Self:
        if self.model and not self.endpoint:
            raise ValueError("set endpoint to the address that serves the model")
        return self


class TeacherSettings(_AtAnEndpoint, frozen=True):
    temperature: NonNegativeFloat = 0.7
    episodes: Annotated[PositiveInt, Trait.RESUMABLE] = 200
    min_score: Annotated[float, Field(ge=0, le=1), Trait.RESUMABLE] = 0.9


class JudgeSettings(_AtAnEndpoint, frozen=True):
    rubric: Names = Field(default_factory=list)
    evidence_chars: NonNegativeInt = 0
    cache: Annotated[CacheMode, Trait.HOUSEKEEPING] = "on"
    max_tokens: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 1024


class EndpointSettings(Section, frozen=True):
    concurrency: PositiveInt = 16
    retries: Annotated[int, Field(ge=0, le=100)] = 5
    seconds: PositiveFloat = 600.0
