"""Which of several servers gets the key that no setting names."""

import httpx2
import pytest

from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.rollout.engine_pool import EnginePool
from parl.swarm.event_loop import run_to_end

LOCAL, OTHER_PORT = "http://127.0.0.1:8001/v1", "http://localhost:8002/v1"
NEARBY, OPENAI = "http://gpu.example:8000/v1", "https://api.openai.com/v1"
HOSTED, RIVAL = "https://one.example/v1", "https://two.example/v1"


@pytest.mark.parametrize(
    ("orchestrator", "subagent", "variable", "keys"),
    [
        (LOCAL, HOSTED, "OPENAI_API_KEY", [None, "usual"]),
        (HOSTED, NEARBY, "OPENAI_API_KEY", ["usual", None]),
        (HOSTED, OPENAI, "OPENAI_API_KEY", [None, "usual"]),
        (HOSTED, RIVAL, "OPENAI_API_KEY", [None, None]),
        (LOCAL, OTHER_PORT, "OPENAI_API_KEY", ["usual", "usual"]),
        (HOSTED, HOSTED, "OPENAI_API_KEY", ["usual", "usual"]),
        (HOSTED, RIVAL, "OWN_KEY", ["usual", "own"]),
    ],
)
def test_the_usual_key_goes_to_one_host(monkeypatch, orchestrator, subagent, variable, keys):
    sent = []

    async def send(client, request, **options):  # so that nothing leaves this process
        sent.append(request.headers.get("authorization"))
        return httpx2.Response(200, json={}, request=request)

    monkeypatch.setattr(httpx2.AsyncClient, "send", send)
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    monkeypatch.setenv("OWN_KEY", "own")
    values = {"model.endpoint": orchestrator, "subagent.endpoint": subagent, "subagent.model": "m"}
    settings = load_settings(None, values | {"model.name": "m", "subagent.api_key_env": variable})
    with EnginePool.of(RunContext(settings)) as engines:
        for role in (settings.model, settings.subagent):
            run_to_end(engines.chat_client(role.endpoint, role.api_key_env).post("/models", None))
    assert sent == [key and f"Bearer {key}" for key in keys]
