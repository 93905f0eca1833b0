"""A lead and its clerks in the OpenAI Agents SDK. Only `program` knows of parl."""

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from suppliers import FILES, INSTRUCTIONS

import parl

set_tracing_disabled(True)  # or the SDK would send each run to OpenAI


async def answer(question: str, leads: AsyncOpenAI, clerks: AsyncOpenAI) -> str:
    clerk = Agent(
        name="clerk",
        instructions="Answer from the file, in a few words.",
        model=OpenAIResponsesModel("small", clerks),
    )

    @function_tool
    async def ask_clerk(supplier: str) -> str:
        """Have a clerk find the delivery time in one supplier's file."""
        if supplier not in FILES:
            return "No supplier has that name."
        result = await Runner.run(clerk, f"{FILES[supplier]}\n\nHow long does {supplier} take?")
        return result.final_output

    lead = Agent(
        name="lead",
        instructions=INSTRUCTIONS,
        model=OpenAIResponsesModel("large", leads),
        tools=[ask_clerk],
    )
    return (await Runner.run(lead, question)).final_output


async def program(task: parl.Task, rollout: parl.Rollout) -> str:
    leads = AsyncOpenAI(base_url=rollout.url("lead"), api_key=rollout.key)
    clerks = AsyncOpenAI(base_url=rollout.url("clerk"), api_key=rollout.key)
    async with leads, clerks:
        return await answer(task.question, leads, clerks)
