from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl.episode import Call, Episode, Transcript, Turn
from parl.swarm.call_format import read_calls, with_tools, write_call, write_results
from parl.swarm.tools import Tool

PIECES = ["<call>", "</call>", "<result>", "</result>", "{", "}", '"', "\\", "a", " ", ":", "["]
awkward_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join)


def test_calls_are_read_from_among_prose():
    calls = read_calls('First <call>a {"x": 1}</call> then\n<call> b </call>.')
    assert calls == [Call("a", {"x": 1}), Call("b", {})]


@given(awkward_text)
def test_any_text_survives_as_an_argument(text):
    assert read_calls(write_call("f", name=text)) == [Call("f", {"name": text})]


@given(awkward_text)
def test_whatever_is_read_can_be_saved(text):
    calls = read_calls("<call>f " + text)
    assert all(call.failed == (call.result is not None) for call in calls)
    episode = Episode("t", "k", Transcript("o", "", "", [Turn(text, calls)]))
    assert Episode.from_json(episode.to_json()) == episode


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"x": NaN}', "not valid JSON"),
        ('{"x": "\\ud800"}', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"x": ' + "[" * 40 + "]" * 40 + "}", "nested more than 32"),
    ],
    ids=["nan", "half a character", "bottomless", "too deep"],
)
def test_arguments_that_no_trace_could_hold_are_refused(arguments, cause):
    (call,) = read_calls(f"<call>f {arguments}</call>")
    assert call.failed
    assert cause in call.result


@given(st.lists(awkward_text, max_size=4))
def test_a_result_cannot_pose_as_another_or_as_a_call(texts):
    written = write_results([Call("f", result=text) for text in texts])
    assert written.count("<result>") == written.count("</result>") == len(texts)
    assert read_calls(written) == []


def test_tools_are_described_from_their_signatures():
    def search(query: str, order: Literal["new", "old"], limit: int | None = None):
        """Find
        documents."""

    line = 'search(query: string, order: "new" | "old", limit?: integer | null): Find documents.'
    assert with_tools("Hi.", [Tool(search)]).splitlines()[:3] == ["Hi.", "Tools:", line]
    assert with_tools("Hi.", []) == "Hi."
