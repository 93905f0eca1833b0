"""The settings of each model that a run uses, local or at an endpoint."""

import json
import re
from typing import Annotated, ClassVar, Literal, Self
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


Url = Annotated[str, AfterValidator(check_url), Trait.MOVABLE]
Endpoint = Annotated[str, AfterValidator(check_endpoint), Trait.MOVABLE, Trait.ENDPOINT]
KeyVariable = Annotated[str, AfterValidator(_check_variable), Trait.MOVABLE]
Price = Annotated[NonNegativeFloat, Trait.RESUMABLE]
FOLDER_NAME = r"[a-z0-9][a-z0-9_-]{0,63}"  # fit for any file system
WorkerKind = Literal["agent", "lookup", "span", "generative", "function"]
WorkerName = Annotated[str, Field(pattern=f"^{FOLDER_NAME}$")]


class ModelRef(Section, frozen=True):
    """How to reach a model and what it costs, whatever its role."""

    endpoint: Endpoint = Field(
        default="",
        description="A chat endpoint that serves the model, or `python:file.py:function`. An "
        "orchestrator at one can be run and evaluated, but not trained.",
    )
    api_key_env: KeyVariable = Field(
        default="OPENAI_API_KEY",
        description="The environment variable that holds the endpoint's key.",
    )
    thinking: Thinking = Field(
        default="auto",
        description="Turns the model's thinking `on` or `off`. `auto` leaves it to the chat "
        "template or the server.",
    )
    call_format: Literal["native", "parl"] = Field(
        default="native",
        description="At a chat endpoint, `parl` puts tools and calls in the text. `native` uses "
        "the server's own, and changes to `parl` if the server drops the tools.",
    )
    extra_body: Annotated[str, AfterValidator(_check_body)] = Field(
        default="",
        description="More fields for a chat endpoint's requests, as a JSON object in text.",
    )
    input_price: Price = Field(default=0.0, description="The price of a million input tokens.")
    output_price: Price = Field(default=0.0, description="The price of a million output tokens.")


class ModelSettings(ModelRef, frozen=True):
    """The orchestrator."""

    exported: ClassVar[set[str]] = {"thinking"}

    name: Annotated[str, Field(min_length=1), Trait.MODEL] = Field(
        default=STARTER,
        description="The orchestrator: a Hugging Face name, a model folder, a run folder (its "
        "best checkpoint), `builtin:reader`, `starter` or `demo-starter`. With an endpoint, the "
        "name that it serves.",
    )
    device: Annotated[str, Trait.HOUSEKEEPING] = Field(
        default="auto", description="A torch device. `auto` prefers CUDA."
    )
    dtype: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto",
        description="`float32` or `bfloat16`. `auto` is bfloat16 on GPUs that support it, and for "
        "large matrix products on CPUs that are quick at it. Trained weights are always float32, "
        "and an export's are not narrowed.",
    )
    lora_rank: NonNegativeInt = Field(
        default=0,
        description="The rank of LoRA on every linear layer, with an alpha of twice that. 0 "
        "trains all weights.",
    )
    context_length: Annotated[PositiveInt, Trait.EXPORTED] = Field(
        default=8192, description="Tokens in one agent's context, up to the model's own limit."
    )
    microbatch_tokens: Annotated[PositiveInt, Trait.HOUSEKEEPING] = Field(
        default=4096,
        description="The most tokens in one backward pass. It changes memory and speed, not the "
        "gradient. Make it several episodes long, so that they share prefixes.",
    )
    activation_checkpointing: Annotated[Literal["auto", "on", "off"], Trait.HOUSEKEEPING] = Field(
        default="auto",
        description="`on` or `off`. `auto` recomputes only the layers whose activations do not "
        "fit in a quarter of the free memory.",
    )


class AgentSettings(ModelRef, frozen=True):
    """A frozen agent."""

    model: str = Field(default="", description="The name of the model that the endpoint serves.")
    temperature: NonNegativeFloat = Field(
        default=0.0, description="The sampling temperature. 0 is greedy."
    )

    @model_validator(mode="after")
    def _endpoint_has_a_model(self) -> Self:
        if self.endpoint and not self.model:
            raise ValueError("with an endpoint, set model to the name that it serves")
        return self


class _ExportedAgent(AgentSettings, frozen=True):
    exported: ClassVar[set[str]] = {
        "thinking",
        "call_format",
        "temperature",
        "input_price",
        "output_price",
    }

    model: Annotated[str, Trait.MODEL] = Field(
        default="",
        description="The model, named as in `model.name`. If empty, a frozen copy of the starting "
        "model.",
    )


class SubagentSettings(_ExportedAgent, frozen=True):
    shares_policy: Annotated[bool, Trait.EXPORTED] = Field(
        default=False, description="Makes the sub-agents the policy itself, so that they learn too."
    )
    reuse_replies: bool = Field(
        default=False,
        description="Caches up to 100,000 greedy turns of local sub-agents across updates. A "
        "resumed run recomputes them, and may round differently.",
    )


class WorkerSettings(_ExportedAgent, frozen=True):
    """One of several kinds of sub-agent, among which the orchestrator chooses. An agent takes
    assignments, and the other kinds read the cells of a table."""

    kind: Annotated[WorkerKind, Trait.EXPORTED] = Field(
        default="agent",
        description="An `agent` takes assignments. The others read a table's cells: `lookup` in "
        "labelled lines and tables, and `span` and `generative` in prose. A `function` is a "
        "worker of your own.",
    )
    # Apart from `kind`, since an export may name no code.
    function: Annotated[str, Trait.FUNCTION] = Field(
        default="",
        description="For the kind `function`: the `file.py:function` that makes the worker.",
    )
    description: Annotated[str, Trait.EXPORTED] = Field(
        default="",
        description="What the orchestrator is told of it. It sees no price unless you write it "
        "here.",
    )
    system_prompt: Annotated[str, Trait.EXPORTED] = Field(
        default="", description="Replaces `delegation.subagent_prompt`."
    )
    tools: Annotated[Names, Trait.EXPORTED] = Field(
        default_factory=list, description="Some of the sub-agents' tools, by name. If empty, all."
    )
    speed: Annotated[PositiveFloat, Trait.EXPORTED] = Field(
        default=1.0, description="A factor on `latency.input_rate` and `latency.output_rate`."
    )

    @property
    def agent(self) -> AgentSettings:
        """What its engine depends on."""
        return AgentSettings(**self.model_dump(include=set(AgentSettings.model_fields)))

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.function and self.kind != "function":
            raise ValueError('with a function, set kind to "function"')
        if self.kind in ("lookup", "span", "function") and self.endpoint:
            raise ValueError(f"a {self.kind} worker runs in this process, and takes no endpoint")
        return self


class _AtAnEndpoint(AgentSettings, frozen=True):
    @model_validator(mode="after")
    def _is_an_endpoint(self) -> Self:
        if self.model and not self.endpoint:
            raise ValueError("set endpoint to the address that serves the model")
        return self


class TeacherSettings(_AtAnEndpoint, frozen=True):
    temperature: NonNegativeFloat = Field(
        default=0.7, description="The temperature of both the teacher and its sub-agents."
    )
    episodes: Annotated[PositiveInt, Trait.RESUMABLE] = Field(
        default=200, description="Episodes to request from the teacher."
    )
    min_score: Annotated[float, Field(ge=0, le=1), Trait.RESUMABLE] = Field(
        default=0.9, description="The lowest score at which an episode becomes a demonstration."
    )


class JudgeSettings(_AtAnEndpoint, frozen=True):
    rubric: Names = Field(default_factory=list, description="The criteria, each a sentence.")
    evidence_chars: NonNegativeInt = Field(
        default=0,
        description="How many characters the judge is shown of what the agents read, starting "
        "with the passages most like the answer.",
    )
    cache: Annotated[CacheMode, Trait.HOUSEKEEPING] = Field(
        default="on",
        description="`on` reads and writes a cache of verdicts, `replay` only reads it, and `off` "
        "has none.",
    )
    max_tokens: Annotated[PositiveInt, Trait.HOUSEKEEPING] = Field(
        default=1024, description="Tokens for one verdict, thinking included."
    )


class EndpointSettings(Section, frozen=True):
    concurrency: PositiveInt = Field(
        default=16,
        description="Requests in flight to one chat endpoint. In a served swarm, an overdue "
        "request counts only against its own question.",
    )
    retries: Annotated[int, Field(ge=0, le=100)] = Field(
        default=5, description="Retries of a request to any server."
    )
    seconds: PositiveFloat = Field(default=600.0, description="The timeout for one reply.")
