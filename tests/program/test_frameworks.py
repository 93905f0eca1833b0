"""The usual shapes of the Agents SDK and LangGraph, with scripted models."""

import operator
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    set_tracing_disabled,
)
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from langsmith import tracing_context
from programs import Replies, client, run
from pydantic import BaseModel

from parl import write_call

set_tracing_disabled(True)
EXAMPLES = Path(__file__).parents[2] / "examples/programs"


class Plan(BaseModel):
    jobs: list[str]


@pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_agents_as_tools_and_then_a_handoff_to_one_with_an_output_type(kind, is_streamed):
    async def program(task, rollout):
        async with client(rollout) as leads, client(rollout, "worker") as workers:
            helper = Agent("helper", model=kind("m", workers)).as_tool("ask", "Ask a helper.")
            writer = Agent(
                "writer", instructions="Write.", model=kind("m", leads), output_type=Plan
            )
            lead = Agent("lead", model=kind("m", leads), tools=[helper], handoffs=[writer])
            if not is_streamed:
                return (await Runner.run(lead, task.question)).final_output
            result = Runner.run_streamed(lead, task.question)
            async for _ in result.stream_events():
                pass
            return result.final_output

    def write(own):
        if own.system_prompt.startswith("Write."):
            return Plan(jobs=[call.result for call in own.turns[0].calls]).model_dump_json()
        asks = "".join(write_call("ask", input=word) for word in own.prompt.split())
        return write_call("transfer_to_writer") if own.turns else asks

    top = run(program, Replies(write))
    assert top.answer == '{"jobs": ["A1", "B2", "C3"]}'
    assert (top.critical_steps, [len(turns) for turns in top.segments]) == (4, [2, 1])


@pytest.mark.parametrize("uses_responses", [False, True])
def test_a_graph_that_plans_in_json_and_sends_each_job_to_a_worker(uses_responses):
    class State(TypedDict):
        text: str
        found: Annotated[list, operator.add]

    def program(task, rollout):
        options = {"model": "m", "api_key": rollout.key, "use_responses_api": uses_responses}
        lead, worker = (ChatOpenAI(base_url=rollout.url(role), **options) for role in ("lead", "w"))

        def plan(state):
            jobs = lead.with_structured_output(Plan).invoke(state["text"]).jobs
            return [Send("work", {"text": job}) for job in jobs]

        graph = StateGraph(State).add_conditional_edges(START, plan)
        graph.add_node("work", lambda state: {"found": [worker.invoke(state["text"]).text]})
        graph.add_node("sum", lambda state: {"text": lead.invoke(" ".join(state["found"])).text})
        with tracing_context(enabled=False):
            return graph.add_edge("work", "sum").compile().invoke({"text": task.question})["text"]

    def write(own):
        return Plan(jobs=own.prompt.split()).model_dump_json() if own.system_prompt else own.prompt

    top = run(program, Replies(write))
    assert (top.answer, top.critical_steps, len(top.subagents)) == ("A1 B2 C3", 3, 3)


@pytest.mark.parametrize("name", ["with_agents_sdk", "with_langgraph"])
def test_the_examples_on_real_frameworks(name, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    program, files = __import__(name).program, __import__("suppliers").FILES
    lead = Replies(
        lambda own: (
            " ".join(call.result for call in own.calls)
            or "".join(write_call("ask_clerk", supplier=word) for word in own.prompt.split())
        )
    )
    top = run(program, lead, Replies(lambda own: own.prompt.split()[2]), question="Norvik Belton")
    assert top.answer == " ".join(files[name].split()[2] for name in ("Norvik", "Belton"))
    assert (top.critical_steps, len(top.segments)) == (3, 1)
    assert [(call.subagent.name, call.subagent.prompt[:6]) for call in top.calls] == [
        ("clerk", "Norvik"),
        ("clerk", "Belton"),
    ]
