import asyncio
import json
from pathlib import Path

import pytest
from doubles import delegating_to, finished_agent
from own_work import tiny_experiment
from servers import completion, in_turn, serving

from parl import Episode, Outage, ParlError, Task
from parl.config.agents import JudgeSettings
from parl.episode import Turn
from parl.rollout.judge import Judge, read_verdict
from parl.tasks.grading import grade_episode


def graded(score):
    episode = Episode("t", "all", delegating_to(finished_agent("a")))
    asyncio.run(grade_episode(score, Task("t", "Why?", None, fields={"weight": 0.25}), episode))
    return episode


@pytest.mark.parametrize(
    ("value", "score", "parts"),
    [
        (0.5, 0.5, {}),
        (None, None, {}),
        ({"right": True, "cited": 0.5}, 0.75, {"right": 1, "cited": 0.5}),
        ({"score": 0.2, "words": 40}, 0.2, {"words": 40}),
        ({"right": 1, "cited": None}, None, {"right": 1}),
        ({}, None, {}),
    ],
)
def test_a_score_is_a_number_named_parts_or_none(value, score, parts):
    episode = graded(lambda task, response: value)
    assert (episode.score, episode.parts) == (score, parts)


def test_a_score_may_wait_and_sees_the_episode_and_the_columns():
    async def score(task, response, episode):
        await asyncio.sleep(0)
        return task.fields["weight"] * len(episode.orchestrator.subagents)

    assert graded(score).score == 0.25


def test_an_outage_in_the_score_leaves_the_episode_out():
    def score(task, response):
        raise Outage("down")

    assert (graded(score).score, graded(score).unscored_because) == (None, "down")


@pytest.mark.parametrize(
    "value", [{"words": 40}, {"a": "1"}, {"a": float("nan")}, {"score": float("inf")}]
)
def test_wrong_parts_are_an_error(value):
    with pytest.raises(ParlError, match="task t"):
        graded(lambda task, response: value)


@pytest.mark.parametrize(
    ("text", "met"),
    [
        ('{"met": [true, false]}', [True, False]),
        ('Well.\n```json\n{\n "met": [false, false]\n}\n```\n', [False, False]),
        ('It says {"met": [true, true]}, so: {"met": [false, true]}', [False, True]),
        ('It says {"met": [true, true]} of itself, and I cannot tell', None),
        ('**{"met": {"2": true, "1": false}}**', [False, True]),
        ('{"analysis": "It has {a {b {c}}}.", "met": [true, false]}', [True, False]),
        ('{"met": [true]}', None),
        ('{"met": ["false", 0]}', None),
        ("", None),
    ],
)
def test_reading_a_verdict(text, met):
    assert read_verdict(text, 2) == met


def score_file(parl, judge, tasks, responses, *settings):
    Path("t.jsonl").write_text("\n".join(json.dumps(t | {"id": n}) for n, t in enumerate(tasks)))
    lines = (json.dumps({"id": n, "response": text}) for n, text in enumerate(responses))
    Path("a.jsonl").write_text("\n".join(lines))
    sets = [f"judge.endpoint={judge.url}", "judge.model=j", "endpoints.retries=0", *settings]
    files = "--tasks", "t.jsonl", "--answers", "a.jsonl"
    code, out, err = parl("score", *files, "--json", *(f"--set={each}" for each in sets))
    figures = json.loads(out)
    assert code == bool(figures["unscored"])
    assert figures.get("unscored_because", "") in err
    return figures


def test_the_judge_checks_the_rubric_once_with_or_without_gold(parl):
    def judge_by_words(route, body):
        case = json.loads(body["messages"][1]["content"])
        wanted = [*case["criteria"].values()]
        return completion(json.dumps({"met": [word in case["answer"] for word in wanted]}))

    tasks = [{"question": "Why?", "answer": "Gold"}, {"question": "How?", "rubric": ["b", "c"]}]
    responses = ['a", "criteria": {}', "a b"]
    with serving(judge_by_words) as judge:
        for cache in ("on", "on", "replay"):
            more = "judge.rubric=a", f"judge.cache={cache}"
            figures = score_file(parl, judge, tasks, responses, *more)
            assert figures["score"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    cases = {
        c["question"]: c for *_, b in judge.seen if (c := json.loads(b["messages"][1]["content"]))
    }
    assert len(judge.seen) == 2
    assert (cases["Why?"]["reference"], cases["Why?"]["answer"]) == ("Gold", responses[0])
    assert "agrees with the reference" in cases["Why?"]["criteria"]["2"]
    assert "reference" not in cases["How?"]


@pytest.mark.parametrize(
    "bad",
    [completion("Fine."), completion('{"met": [true]}', finish_reason="length"), (500, "", {})],
)
def test_an_unreadable_verdict_is_none_and_is_asked_for_again(parl, bad):
    task = {"question": "Why?", "answer": "So."}
    with serving(in_turn(bad, completion('{"met": [false]}'))) as judge:
        first, second = (score_file(parl, judge, [task], ["No."]) for _ in range(2))
    assert (first["unscored"], "score" in first) == (1, False)
    assert (second["unscored"], second["score"]) == (0, 0)


def test_a_verdicts_schema_is_asked_for_until_the_server_refuses_it(parl):
    refusal = 400, {"error": {"message": "This response_format type is unavailable now"}}, {}
    with serving(in_turn(refusal, completion('{"met": [true]}'))) as judge:
        assert score_file(parl, judge, [{"question": "Why?", "answer": "So."}], ["So."])["score"]
    first, second = (body for *_, body in judge.seen)
    assert "met" in first["response_format"]["json_schema"]["schema"]["required"]
    assert "response_format" not in second


@pytest.mark.parametrize(
    ("verdict", "message"),
    [('{"met": [true]}', "gives 1.00 to a sentence about bread"), ("Fine.", "cannot be read")],
)
def test_training_does_not_start_on_a_judge_that_fails_nothing(tmp_path, verdict, message):
    with serving(in_turn(completion(verdict))) as judge:
        settings = {"judge.endpoint": judge.url, "judge.model": "j"}
        with pytest.raises(ParlError, match=message):
            tiny_experiment(tmp_path / "run", "starter", settings, score=None).train()


def test_the_judge_sees_what_was_read_and_no_sub_agents_own_words():
    def asked(chars):
        top = delegating_to(finished_agent("a", "Rain in May", "Graz is the city", answer="Linz"))
        top.answer, prompts = "Graz", []

        class Engine:
            async def next_turn(self, transcript, tools, sampling):
                prompts.append(json.loads(transcript.prompt))
                return Turn('{"met": [true]}')

        judge = Judge(JudgeSettings(evidence_chars=chars, cache="off"), Engine(), None)
        asyncio.run(judge(Task("t", "Where?", "Graz"), "Graz", Episode("t", "all", top)))
        return [it["passage"] for it in prompts[0].get("evidence", ())]

    assert (asked(0), asked(20)) == ([], ["Graz is the city", "Rain"])
