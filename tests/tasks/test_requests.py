"""Generated requests come with plans that the orchestrator's grammar can write."""

import re
from collections import Counter
from random import Random

import pytest

from parl.tasks.requests import Request, draw_request
from parl.tasks.requests.wordings import entries, fields, load, share

SPLITS = ("train", "validation", "test")


@pytest.fixture(scope="module", params=[*SPLITS, "wider"])
def requests(request: pytest.FixtureRequest) -> list[Request]:
    rng, is_wider = Random(0), request.param == "wider"
    return [
        draw_request(rng, "train" if is_wider else request.param, is_wider) for _ in range(3000)
    ]


def is_copied(part: str, text: str) -> bool:
    return bool(part) and bool(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text))


def test_every_name_in_a_plan_is_copied_from_the_request(requests):
    for request in requests:
        assert not re.search(r"[{}\[\]\0]|<\w+>|\(\S*\|", request.text), request
        if (plan := request.plan) is None:
            continue
        parts = [job.name for job in plan.columns]
        parts += {plan.key, plan.via} - {"name", ""}
        if isinstance(plan.rows, list):
            assert len(plan.rows) <= 2
            parts += [end for row in plan.rows for end in row.split(" ... ")]
        for job in plan.columns:
            parts += set(job.where.values()) - {"any", "yes", "no"}
        latest = request.text.rpartition('"\n\n')[2]
        assert all(is_copied(part, latest) for part in parts), request


def test_jobs_have_short_queries_and_questions(requests):
    for job in (job for r in requests if r.plan for job in r.plan.columns):
        assert len(job.query.split()) in (0, 2, 3, 4), job
        assert job.query == job.query.lower(), job
        assert not job.worker
        if job.question or job.type == "yes/no":
            assert "{item}" in job.question, job
            assert len(job.question.split()) <= 8, job


def test_plans_do_what_the_words_say(requests):
    for request in requests:
        text, plan = request.text.lower(), request.plan
        assert (plan is None) == (request.kind == "decline")
        if plan is None:
            continue
        if plan.rows == "previous":
            assert request.text.startswith("Earlier in this conversation:\nuser: ")
        if "how many of" in text:
            assert plan.answer == "count", request
        if re.search(r"highest first|descending|largest to smallest", text):
            assert any(job.sort == "descending" for job in plan.columns), request
        if re.search(r"\bat least\b|>=", text):
            assert any("at least" in job.where for job in plan.columns), request
        if plan.limit:
            assert any(job.sort for job in plan.columns), request


def test_most_requests_are_short_and_a_few_are_declined(requests):
    widths = Counter(len(r.plan.columns) if r.plan else None for r in requests)
    assert 0.4 < widths[1] / len(requests) < 0.75
    assert 0.02 < widths[None] / len(requests) < 0.07


def test_splits_share_no_domain_or_frame():
    frames = [entries(kind["frames"]) for kind in load("frames")["kinds"].values()]
    for texts in (load("domains"), *frames):
        shares = [share(texts, split) for split in SPLITS]
        assert all(shares)
        assert sum(len(set(part)) for part in shares) == len(set(texts))
    assert sum(len(fields(domain["fields"])) for domain in load("domains").values()) >= 450


def test_a_seed_gives_the_same_request():
    assert draw_request(Random(7), "train") == draw_request(Random(7), "train")


def test_an_unknown_split_is_refused():
    with pytest.raises(ValueError, match="not 'dev'"):
        draw_request(Random(0), "dev")
