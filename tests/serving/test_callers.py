"""A question's context comes from its caller's key, by whichever route it arrives."""

import asyncio
import json

import httpx2
import openai
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from served_shop import asking, client, export, served

from parl.errors import ParlError
from parl.serving.callers import Callers

KEYS = '[ACME_KEY]\ntenant = "acme"\n[CORVO_KEY]\ntenant = "corvo"\n'


def by_chat(url, key, context):
    reply = client(url, key).chat.completions.create(**asking("A1") | {"metadata": context})
    return reply.choices[0].message.content


def by_responses(url, key, context):
    return client(url, key).responses.create(model="m", input="A1", metadata=context).output_text


def by_page(url, key, context):
    body, headers = {"question": "A1", "context": context}, {"authorization": f"Bearer {key}"}
    reply = httpx2.post(url.replace("/v1", "/page/ask"), json=body, headers=headers)
    if not reply.is_success:
        raise PermissionError(reply.text)
    return json.loads(reply.text.split("data: ")[-1])["cells"][0]["value"]


def by_mcp(url, key, context):
    async def call():
        async with (
            httpx2.AsyncClient(headers={"authorization": f"Bearer {key}"}) as http,
            Client(streamable_http_client(url.replace("/v1", "/mcp"), http_client=http)) as tools,
        ):
            return await tools.call_tool("ask", {"question": "A1", "context": context})

    if (result := asyncio.run(call())).is_error:
        raise PermissionError(result.content[0].text)
    return result.structured_content["answer"]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (keys := folder / "keys.toml").write_text(KEYS)
    with pytest.MonkeyPatch.context() as patch:
        for variable, key in {"ACME_KEY": "a", "CORVO_KEY": "c", "PARL_SERVE_KEY": "own"}.items():
            patch.setenv(variable, key)
        callers = Callers.read(keys, {}, ["tenant"])
    cached = {"tool.price_of.cache": "on", "spending.cache_folder": str(folder / "cache")}
    with served(folder, callers=callers, settings=cached) as url:
        yield url


@pytest.mark.parametrize("ask", [by_chat, by_responses, by_page, by_mcp])
def test_a_key_names_its_tenant_and_no_cache_crosses_them(url, ask):
    assert ask(url, "a", {"chat_id": "7"}) == "acme:A1"
    assert ask(url, "c", {"tenant": "corvo"}) == "corvo:A1"
    assert ask(url, "own", {"tenant": "zed"}) == "zed:A1"
    with pytest.raises((openai.PermissionDeniedError, PermissionError), match="set by the server"):
        ask(url, "a", {"tenant": "corvo"})


def test_the_page_asks_only_for_what_its_caller_may_set(url):
    def names(key):
        headers = {"authorization": f"Bearer {key}"}
        return httpx2.post(url.replace("/v1", "/page/about"), headers=headers).json().get("context")

    assert (names("a"), names("own"), names("wrong")) == ([], ["tenant"], None)


def test_other_metadata_is_no_part_of_the_context(monkeypatch):
    monkeypatch.setenv("PARL_SERVE_KEY", "k")
    (caller,) = Callers.read(None, {"tenant": "acme"}, ["shelf"]).all
    given = {"shelf": "3", "database": "other", "parl.sheet": {}}
    assert caller.context(given) == {"tenant": "acme", "shelf": "3"}


@pytest.mark.parametrize("more", [[], ["--stdio"], ["--caller-context=tennant"]])
def test_by_default_no_caller_names_a_tenant(parl, tmp_path, monkeypatch, more):
    monkeypatch.setenv("PARL_SERVE_KEY", "one")
    monkeypatch.setattr("parl.serving.monitoring.log_to_standard_error", lambda: None)
    export(tmp_path)
    places = "--endpoint=python:paid_api:model", "--subagent-endpoint=python:paid_api:model"
    code, _, err = parl("serve", ".", "--tool=served_shop:price_of", "--port=0", *places, *more)
    assert (code, "the tools need 'tenant'" in err, "--keys FILE" in err) == (1, True, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no key"),
        ('[sk-secret]\ntenant = "a"', "named after the environment variable"),
        ('ACME_KEY = "sk-secret"', "a table for each key"),
        ('[UNSET_KEY]\ntenant = "a"', "set a key in that variable"),
        (KEYS, "ACME_KEY and CORVO_KEY hold the same key"),
    ],
)
def test_a_wrong_file_of_keys_is_refused_and_shows_no_key(tmp_path, monkeypatch, text, message):
    for variable in ("ACME_KEY", "CORVO_KEY"):
        monkeypatch.setenv(variable, "sk-secret")
    (keys := tmp_path / "keys.toml").write_text(text)
    with pytest.raises(ParlError, match=message) as error:
        Callers.read(keys, {}, [])
    assert "sk-secret" not in str(error.value)
