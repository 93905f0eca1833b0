"""What ran together, budgets, and programs that go wrong."""

import asyncio
import json
import sys
import threading
import time
from random import Random

import openai
import pytest
from programs import (
    TOOLS,
    Replies,
    asks_for_each_word,
    client,
    delegating,
    in_turn,
    run,
    run_all,
    say,
    team,
    together,
)

import parl
from parl.episode import Episode, StopReason
from parl.errors import Halt
from parl.method.terms import r_finish
from parl.program.command import Command

TURN = 0.2 + 10 / 50  # modelled seconds


async def reviewed_each(workers, jobs):
    async def one(job):
        return (await say(workers, f"check {(await say(workers, job)).content}")).content

    return await asyncio.gather(*map(one, jobs))


async def summed_up(workers, jobs):
    await together(workers, jobs)
    return [(await say(workers, "sum up")).content] * len(jobs)


async def two_at_a_time(workers, jobs):
    room = asyncio.Semaphore(2)

    async def one(job):
        async with room:
            return (await say(workers, job)).content

    return await asyncio.gather(*map(one, jobs))


async def debating(workers, jobs):
    chats, said = [["for"], ["against"]], "begin"
    for chat in chats * 2:
        chat += [said]
        chat += [reply := await say(workers, *chat)]
        said = reply.content
    return jobs


async def in_threads(workers, jobs):
    api = openai.OpenAI(base_url=workers.base_url, api_key=workers.api_key)

    def one(job):
        time.sleep(int(job[1]) * 0.02)
        messages = [{"role": "user", "content": job}]
        return api.chat.completions.create(model="m", messages=messages).choices[0].message.content

    with api:
        return await asyncio.gather(*(asyncio.to_thread(one, job) for job in jobs))


@pytest.mark.parametrize(
    ("do", "steps", "subagents"),
    [
        (together, 3, 3),
        (in_threads, 3, 3),
        (two_at_a_time, 3, 3),  # modelled time has room for all
        (in_turn, 5, 3),
        (reviewed_each, 4, 6),
        (summed_up, 4, 4),
    ],
)
def test_the_critical_path_follows_the_program_and_not_the_models_speed(do, steps, subagents):
    rng = Random(0)
    for wait in (lambda prompt: 0, lambda prompt: rng.random() * 0.3):
        top = run(delegating(do), None, Replies(lambda own: own.prompt.upper(), wait))
        assert (top.critical_steps, top.critical_tokens) == (steps, 10 * steps)
        assert (len(top.subagents), top.total_steps) == (subagents, 2 + subagents)
        assert top.modelled_seconds == pytest.approx(steps * TURN)


SPEEDS = [
    lambda prompt: 0,
    lambda prompt: {"a": 0, "b": 0.4, "c": 0.8}.get(prompt[0], 0),
    lambda prompt: 0 if prompt[0] in "abc" else 0.4,
]


@pytest.mark.parametrize("wait", SPEEDS)
def test_equal_replies_do_not_chain_pipelines(wait):
    assert (
        run(delegating(reviewed_each), None, Replies(lambda own: "yes", wait)).critical_steps == 4
    )


def test_workers_that_take_turns_add_up():
    top = run(delegating(debating), question="a1")
    assert (top.critical_steps, [len(own.turns) for own in top.subagents]) == (6, [2, 2])


@pytest.mark.parametrize("wait", SPEEDS)
def test_a_worker_that_has_workers_waits_for_them(wait):
    def write(own):
        if own.prompt.startswith("leaf"):
            return "found"
        return "done" if own.turns else f'<call>ask {{"job": "leaf {own.prompt[1]}"}}</call>'

    async def managers(workers, jobs):
        async def one(job):
            (call,) = (reply := await say(workers, job, tools=TOOLS)).tool_calls
            found = await say(workers, json.loads(call.function.arguments)["job"])
            result = {"role": "tool", "tool_call_id": call.id, "content": found.content}
            return (await say(workers, job, reply, result, tools=TOOLS)).content

        return await asyncio.gather(*map(one, jobs))

    top = run(delegating(managers), None, Replies(write, wait))
    assert (top.critical_steps, top.modelled_seconds) == (5, pytest.approx(5 * TURN))
    assert [[leaf.prompt for leaf in own.subagents] for own in top.subagents] == [
        [f"leaf {n}"] for n in "123"
    ]


@pytest.mark.parametrize(("do", "steps"), [(together, 3), (in_turn, 5)])
@pytest.mark.parametrize(("leads", "guards"), [(0.5, 0), (0.1, 0.3)])
def test_a_guardrail_beside_the_lead_adds_no_step(do, steps, leads, guards):
    async def guarded(task, rollout):
        async with client(rollout, "guard") as guard:
            return (await asyncio.gather(say(guard, "safe?"), delegating(do)(task, rollout)))[1]

    lead = Replies(asks_for_each_word, lambda prompt: leads)
    top = run(guarded, lead, Replies(lambda own: "ok", lambda prompt: guards * (prompt == "safe?")))
    assert (top.critical_steps, len(top.subagents)) == (steps, 4)


def test_a_worker_that_lasts_across_the_leads_turns_has_the_whole_budget():
    async def alternating(task, rollout):
        async with client(rollout) as lead, client(rollout, "worker") as worker:
            chats = {lead: [], worker: []}
            for api in [lead, worker] * 5 + [lead]:
                chats[api] += ["go on"]
                chats[api] += [await say(api, *chats[api])]
            return "done"

    top = run(alternating, Replies(lambda own: "fine"), critical_steps=11)
    assert (top.answer, top.critical_steps, len(top.turns)) == ("done", 11, 6)


@pytest.mark.parametrize("wait", [0, 0.4])
def test_a_fan_out_in_the_leads_own_role_is_one_step_and_is_counted(wait):
    async def maps(task, rollout):
        async def part(n):
            await asyncio.sleep(n * 0.02)
            return await say(lead, f"part {n}")

        async with client(rollout) as lead:
            await say(lead, "plan")
            await asyncio.gather(*map(part, range(6)))
            return (await say(lead, "reduce")).content

    lead = Replies(lambda own: "fine", lambda prompt: wait)
    assert run(maps, lead).critical_steps == 3
    assert run(maps, lead, subagents=4).stop_reason == "subagent_budget"


def test_each_worker_hangs_on_the_call_that_asked_for_it_and_only_the_lead_learns():
    top = run(delegating())
    assert (top.answer, top.stop_reason) == ("A1 B2 C3", StopReason.ANSWERED)
    assert [(call.subagent.name, call.subagent.prompt, call.result) for call in top.calls] == [
        ("worker", job, job.upper()) for job in ("a1", "b2", "c3")
    ]
    assert [turn.trainable for agent in top.walk() for turn in agent.turns] == [1, 1, 0, 0, 0]
    assert r_finish(top) == 1
    assert Episode.from_json(Episode("1", "all", top).to_json()).orchestrator == top


@pytest.mark.parametrize(("role", "roles"), [("lead", ["lead"]), ("helper", ["lead", "helper"])])
def test_workers_in_a_role_that_learns_are_sub_agents_that_learn(role, roles):
    def write(own):
        return own.prompt.upper() if len(own.prompt) == 2 else asks_for_each_word(own)

    top = run(delegating(role=role), Replies(write), roles=roles)
    assert (top.answer, top.critical_steps, len(top.subagents)) == ("A1 B2 C3", 3, 3)
    assert all(turn.trainable for agent in top.walk() for turn in agent.turns)


def test_workers_that_the_programs_code_starts_belong_to_the_turn_before():
    async def plans(task, rollout):
        async with client(rollout) as lead, client(rollout, "reader") as readers:
            found = await together(readers, (await say(lead, task.question)).content.split())
            return (await say(lead, " ".join(found))).content

    top = run(plans, Replies(lambda own: own.prompt[::-1]))
    assert (top.answer, top.critical_steps) == ("A1 B2 C3", 3)
    assert [len(turn.subagents) for turn in top.turns] == [3, 0]
    assert [turns[0].opening.prompt for turns in top.segments] == ["a1 b2 c3", "3C 2B 1A"]


def test_a_tool_without_a_model_takes_its_modelled_second():
    async def locally(workers, jobs):
        return jobs

    top = run(delegating(locally))
    assert (top.critical_steps, top.modelled_seconds) == (2, pytest.approx(2 * TURN + 1))


def test_many_rollouts_never_get_each_others_replies():
    questions = [" ".join(f"r{n}w{m}" for m in range(4)) for n in range(12)]
    tops = run_all(team(delegating()), *questions)
    assert [(top.answer, top.critical_steps) for top in tops] == [(q.upper(), 3) for q in questions]


@pytest.mark.parametrize(
    ("budget", "reason"),
    [
        ({"critical_steps": 2}, StopReason.STEP_BUDGET),
        ({"subagents": 2}, StopReason.SUBAGENT_BUDGET),
        ({"tokens": 35}, StopReason.TOKEN_BUDGET),
        ({"modelled_seconds": 2 * TURN}, StopReason.LATENCY_BUDGET),
        ({"critical_steps": 3, "subagents": 3, "tokens": 50}, StopReason.ANSWERED),
    ],
)
def test_budgets(budget, reason):
    top = run(delegating(), **budget)
    assert (top.stop_reason, bool(top.answer)) == (reason, reason is StopReason.ANSWERED)


def test_a_worker_that_goes_on_too_long_is_refused_and_the_rollout_goes_on():
    async def chatting(workers, jobs):
        messages = ["hello"]
        try:
            while True:
                messages += [await say(workers, *messages), "more"]
        except openai.BadRequestError as error:
            return [error.code]

    top = run(delegating(chatting), question="a1", subagent_steps=3)
    (worker,) = top.subagents
    assert (top.answer, len(worker.turns), worker.stop_reason) == ("step_budget", 3, "step_budget")


def failing(how):
    async def program(task, rollout):
        answer = await delegating()(task, rollout)
        return await how(rollout) if task.question == "bad" else answer

    return program


async def raises(rollout):
    raise ValueError(f"no use for {rollout.key}")


async def exits(rollout):
    sys.exit(3)


async def is_down(rollout):
    raise parl.Outage("the index is down")


async def times_out(rollout):
    raise RuntimeError("gave up") from TimeoutError()


async def hangs(rollout):
    await asyncio.to_thread(threading.Event().wait)


@pytest.mark.parametrize(
    ("how", "reason", "cause"),
    [
        (raises, "program_failed", "the program raised ValueError: no use for ***"),
        (exits, "program_failed", "the program raised SystemExit: 3"),
        (is_down, "outage", "the program raised Outage: the index is down"),
        (times_out, "outage", "the program raised RuntimeError: gave up"),
        (hangs, "time_budget", "the program hung: no request for 2 seconds"),
    ],
)
def test_a_program_that_fails_costs_its_own_rollout_and_names_the_cause(how, reason, cause):
    bad, good = run_all(team(failing(how), tool_seconds=2), "bad", "a1 b2")
    assert (bad.stop_reason, bad.error, bad.answer, len(bad.turns)) == (reason, cause, None, 2)
    assert good.answer == "A1 B2"


def test_a_program_that_never_asks_the_lead_is_left_out():
    async def misnamed(task, rollout):
        async with client(rollout, "planner") as api:
            return (await say(api, "hi")).content

    top = run(misnamed)
    assert (top.stop_reason, top.answer) == (StopReason.ERROR, None)
    assert top.error == "the role 'lead' took no turn; the program asked for: planner"


def test_an_address_needs_its_own_key_and_ends_with_its_rollout():
    kept = []

    async def program(task, rollout):
        kept.append(rollout)
        async with client(rollout) as api:
            with pytest.raises(openai.AuthenticationError):
                await say(api.with_options(api_key=kept[0].key[:-1]), "hi")
            return (await say(api, "hi")).content

    async def late():
        async with client(kept[0]) as api:
            await say(api, "hi")

    top = run(program, Replies(lambda own: "hello"))
    with pytest.raises(openai.APIStatusError, match="this rollout has ended"):
        asyncio.run(late())
    assert (top.answer, len(top.turns)) == ("hello", 1)
    assert kept[0].url("lead").startswith("http://127.0.0.1:")
    assert kept[0].key not in repr(kept[0])


def raising(error):
    def write(own):
        raise error

    return Replies(write)


def test_a_workers_outage_is_the_rollouts_though_the_program_would_swallow_it():
    async def quietly(workers, jobs):
        await asyncio.gather(*(say(workers, job) for job in jobs), return_exceptions=True)
        return jobs

    top = run(delegating(quietly), None, raising(parl.Outage("no server")))
    assert (top.stop_reason, top.error, top.answer) == (StopReason.OUTAGE, "no server", None)


def test_the_spending_cap_stops_the_run():
    with pytest.raises(Halt, match="the cap"):
        run(delegating(), None, raising(Halt("the cap is reached")))


SCRIPT = """
import json, os, sys, urllib.request

def say(url, text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    reply = urllib.request.urlopen(urllib.request.Request(url + "/chat/completions", body, headers))
    return json.load(reply)["choices"][0]["message"]["content"]

said = say(os.environ["OPENAI_BASE_URL"], sys.stdin.read())
print(say(os.environ["PARL_URL"] + "/worker/v1", said), json.load(open(os.environ["PARL_TASK"])))
sys.exit("it broke" if said == "dab" else 0)
"""


def test_a_command_reads_the_question_and_prints_the_answer(tmp_path):
    (tmp_path / "agent.py").write_text(SCRIPT)
    command = Command(f"{sys.executable} {tmp_path / 'agent.py'}", "lead")
    good, bad = run_all(team(command, Replies(lambda own: own.prompt[::-1])), "$(olleh)", "bad")
    assert (good.answer, good.critical_steps) == (")HELLO($ {'id': '0'}", 2)
    assert bad.error == "the program raised CommandFailed: exit status 1: it broke"
    with pytest.raises(parl.ParlError, match="no command 'nonesuch'"):
        Command("nonesuch agent.js", "lead")
