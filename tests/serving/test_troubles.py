"""One caller's trouble stays that caller's, and out of the log. `/health` says what there is."""

import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import paid_api
import pytest
from served_shop import asking, client, served, until
from servers import completion

from parl.serving.monitoring import log_to_standard_error

SECRET = "merger_plan"


def ask(url, question, **more):
    api = client(url).with_options(timeout=60)
    return api.chat.completions.create(**asking(question, **more)).choices[0].message.content


def health(url):
    reply = httpx2.get(url.replace("/v1", "/health"))
    return reply.status_code, *reply.json().values()


def quoting_function(**request):
    raise ValueError(f"cannot take {request}")


QUOTING = {
    "Refused1": lambda text: (400, {"error": {"message": text, "code": "no_such_model"}}, {}),
    "Coded2": lambda text: (422, {"error": {"code": SECRET}}, {}),
    "Failed3": lambda text: (500, text, {}),
    "Paused4": lambda text: (429, text, {"Retry-After": 9999}),
    "Inside5": lambda text: {"error": {"code": 400, "message": text}},
    "Shapeless6": lambda text: {"echo": text},
    "Broken7": lambda text: {"choices": [{"error": text}]},
    "Filtered8": lambda text: completion("", finish_reason=f"filter {text}"),
}


def test_no_error_that_quotes_the_request_reaches_the_log(tmp_path, caplog):
    def model(route, body):
        prompt = body["messages"][1]["content"]
        failure = QUOTING.get(prompt.split()[0])
        return failure(f"{prompt} {SECRET}") if failure else paid_api.model(route, body)

    with served(tmp_path, model=model, settings={"endpoints.retries": 0}) as url:
        for word in QUOTING:
            with pytest.raises(openai.InternalServerError):
                ask(url, f"{word} {SECRET}")
        assert ask(url, "A1 Refused1 Failed3 Broken7").startswith("t:A1 error")
        assert health(url) == (200, "ok", [])
    with (
        served(tmp_path, endpoint=f"python:{__file__}:quoting_function") as url,
        pytest.raises(openai.InternalServerError),
    ):
        ask(url, SECRET)
    assert not [word for word in (SECRET, *QUOTING) if word in caplog.text]
    assert caplog.text.count("completions answered 400 no_such_model") == 2
    assert "ValueError from quoting_function" in caplog.text


def test_a_librarys_account_of_an_exception_quotes_nothing(capsys, monkeypatch):
    for logger in map(logging.getLogger, ("parl", "parl.serving", "asyncio", "mcp", "uvicorn")):
        for name, value in {"handlers": [], "propagate": True, "level": logger.level}.items():
            monkeypatch.setattr(logger, name, value)
    log_to_standard_error()
    try:
        {}[SECRET]
    except KeyError as error:
        logging.getLogger("uvicorn.error").exception("Exception in ASGI application")
        logging.getLogger("asyncio").error("Never retrieved\n%r", error, exc_info=error)
    log = capsys.readouterr().err
    assert (SECRET in log, log.count("KeyError from test_a_librarys")) == (False, 2)


@pytest.mark.parametrize("questions", [["hang"] * 16, [" ".join(f"Hang{n}" for n in range(20))]])
def test_requests_that_hang_hold_up_no_other_question(tmp_path, monkeypatch, questions):
    monkeypatch.setattr("parl.clients.room.LEAST_PATIENCE_SECONDS", 0.05)
    hung, released = [], threading.Event()

    def model(route, body):
        if (prompt := body["messages"][1]["content"]).lower().rstrip("0123456789") == "hang":
            hung.append(prompt)
            released.wait(120)
            return completion("late")
        return paid_api.model(route, body)

    with served(tmp_path, model=model, settings={"budget.subagents": 20}) as url:
        api = client(url).chat.completions
        with ThreadPoolExecutor(16) as clients:
            try:
                waiting = [clients.submit(api.create, **asking(text)) for text in questions]
                until(lambda: len(hung) >= 16)
                assert ask(url, "A1 B2") == "t:A1 t:B2"
                until(lambda: health(url)[1] != "ok")
                assert health(url) == (200, "degraded", ["requests to a model are overdue: 16"])
                assert len(hung) == 16
            finally:
                released.set()
        assert all("late" in reply.result().choices[0].message.content for reply in waiting)
        assert health(url) == (200, "ok", [])


def test_health_says_when_no_question_can_be_answered(tmp_path):
    with socket.socket() as deaf:  # ours, and it never listens
        deaf.bind(("127.0.0.1", 0))
        gone = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        capped = {"model.input_price": 1e4, "spending.cap": 0.5}
        for problem, options in {
            "cannot be reached": {"endpoint": gone, "settings": {"endpoints.retries": 0}},
            "refuses the key": {"model": lambda route, body: (401, "", {})},
            "stopped spending": {"settings": capped},
        }.items():
            with served(tmp_path, **options) as url:
                with pytest.raises(openai.InternalServerError):
                    ask(url, "A1")
                code, status, problems = health(url)
            assert (code, status, problem in problems[0]) == (503, "unavailable", True)


def test_what_a_provider_refuses_of_one_caller_it_is_still_sent_for_the_next(tmp_path):
    def model(route, body):
        if body.get("temperature", 1) > 1:
            return 400, "temperature must be at most 1", {}
        if "bad" in body["messages"][1]["content"]:
            return 400, f"unsupported content in {body}", {}
        fields = [body.get("temperature"), "seed" in body, "max_tokens" in body]
        return completion(str(fields)) | {"usage": {}}

    with served(tmp_path, model=model) as url:
        assert ask(url, "hot", temperature=2) == "[None, True, True]"
        with pytest.raises(openai.InternalServerError):
            ask(url, "bad", temperature=0.5)
        assert ask(url, "mild", temperature=0.5) == "[0.5, True, True]"
        assert ask(url, "cold", temperature=1e-40, seed=-(2**70)) == "[0.0, True, True]"
