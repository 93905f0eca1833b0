"""Running a program against scripted models, over the real gateway."""

import asyncio
import json

from openai import AsyncOpenAI

from parl.episode import Turn
from parl.program.loop import driven_by
from parl.swarm.budget import Budget
from parl.swarm.call_format import read_calls
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.tasks.family import Task

ASK = {"name": "ask", "parameters": {"type": "object", "properties": {"job": {"type": "string"}}}}
TOOLS = [{"type": "function", "function": ASK}]


class Replies:
    """A chat engine whose turn is `write(transcript)`, in ten tokens, after `wait(prompt)`."""

    def __init__(self, write, wait=lambda prompt: 0):
        self.write, self.wait, self.asked = write, wait, []

    async def next_turn(self, transcript, tools, sampling):
        self.asked.append((transcript, tools, sampling))
        await asyncio.sleep(self.wait(transcript.prompt))
        text = self.write(transcript)
        return Turn(text, read_calls(text), reported_tokens=10)


def asks_for_each_word(lead):
    if lead.turns:
        return " ".join(call.result for call in lead.calls)
    return "".join(f'<call>ask {{"job": "{word}"}}</call>' for word in lead.prompt.split())


def team(program, lead=None, worker=None, roles=("lead",), **budget):
    lead = Role(lead or Replies(asks_for_each_word), trainable=True)
    worker = Role(worker or Replies(lambda own: own.prompt.upper()))
    return driven_by(lambda: program, roles, AgentLoop(lead, worker, Budget(**budget)))


def run_all(loop, *questions):
    tasks = (Task(str(n), question, None) for n, question in enumerate(questions))
    return run_to_end(gather(loop.run_program(task, 0, None, None) for task in tasks))


def run(program, *models, question="a1 b2 c3", **more):
    return run_all(team(program, *models, **more), question)[0]


def client(rollout, role="lead", **options):
    return AsyncOpenAI(base_url=rollout.url(role), api_key=rollout.key, **options)


async def say(api, *messages, **options):
    chat = [{"role": "user", "content": own} if type(own) is str else own for own in messages]
    reply = await api.chat.completions.create(model="m", messages=chat, **options)
    return reply.choices[0].message


async def together(workers, jobs):
    return [reply.content for reply in await asyncio.gather(*(say(workers, job) for job in jobs))]


async def in_turn(workers, jobs):
    return [(await say(workers, job)).content for job in jobs]


def delegating(do=together, role="worker"):
    """The usual tool loop. `do(client, jobs)` gives the results of a turn's calls."""

    async def program(task, rollout):
        async with client(rollout) as lead, client(rollout, role) as workers:
            messages = [task.question]
            while (reply := await say(lead, *messages, tools=TOOLS)).tool_calls:
                jobs = [json.loads(call.function.arguments)["job"] for call in reply.tool_calls]
                messages.append(reply)
                for call, result in zip(reply.tool_calls, await do(workers, jobs), strict=True):
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            return reply.content

    return program
