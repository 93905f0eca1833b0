from parl.episode import Call, Episode, StopReason, Transcript, Turn
from parl.report.lanes import lanes_of


def agent(*turn_lengths):
    return Transcript("w", "", "", [Turn("", sampled_ids=[7] * n) for n in turn_lengths])


def two_waves():
    first = [Call("assign_task", subagent=a) for a in (agent(1, 1, 1), agent(20))]
    second = [Call("assign_task", subagent=agent(2, 2)), Call("lookup", {"x": [1]}, "é")]
    turns = [
        Turn("", first, context_ids=[1, 2], sampled_ids=[3] * 5, logprobs=[-0.1] * 5),
        Turn("", second, context_ids=[4], sampled_ids=[5] * 3, weights_version=2, trainable=True),
        Turn("done", sampled_ids=[6], cut_off=StopReason.TURN_TOO_LONG),
    ]
    return Transcript("orchestrator", "s", "q", turns, "done", StopReason.TURN_TOO_LONG)


def test_steps_and_tokens_by_hand():
    transcript = two_waves()
    assert transcript.critical_steps == (1 + 3) + (1 + 2) + 1
    assert transcript.total_steps == 3 + 3 + 1 + 2
    # The sub-agent with the most tokens is not the one with the most steps.
    assert transcript.critical_tokens == (5 + 20) + (3 + 4) + 1
    assert transcript.total_tokens == 9 + 3 + 20 + 4
    assert transcript.token_ids == [1, 2, 3, 3, 3, 3, 3, 4, 5, 5, 5, 6]


def test_an_episode_comes_back_from_json_whole():
    episode = Episode("t", "wide", two_waves(), score=0.5, reward=None)
    assert "\n" not in episode.to_json()
    assert Episode.from_json(episode.to_json()) == episode


def test_one_walk_reaches_any_depth():
    def agent(name, *turns):
        calls = ([Call("assign_task", subagent=it) for it in started] for started in turns)
        return Transcript(name, "", "", [Turn("", own) for own in calls])

    deep, flat = agent("deep", [agent("leaf", [], [])], []), agent("flat", [agent("a", [])])
    top = agent("top", [flat, deep], [])
    assert [(lane.agent.name, lane.steps, lane.is_critical) for lane in lanes_of(top)] == [
        ("top", [0, 5], True),
        ("flat", [1], False),
        ("a", [2], False),
        ("deep", [1, 4], True),
        ("leaf", [2, 3], True),
    ]
    episode = Episode("1", "all", top)
    assert (top.total_steps, len(episode.turns), len(episode.calls)) == (8, 8, 4)
    assert len(top.descendants) == 4
