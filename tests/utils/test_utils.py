import logging

import numpy as np
import pytest

from parl.utils import CSVLogger, ReplayMemory, logger, summary, tensorboard
from parl.utils.rl_utils import calc_discount_sum_rewards, calc_gae
from parl.utils.scheduler import LinearDecayScheduler, PiecewiseScheduler
from parl.utils.time_stat import TimeStat
from parl.utils.window_stat import WindowStat


def filled(size, count, act_dim=0):
    memory = ReplayMemory(size, 2, act_dim)
    for n in range(count):
        memory.append([n, n], [n] * max(act_dim, 1), n, [n + 1, n + 1], n % 2)
    return memory


@pytest.mark.parametrize(("act_dim", "action_shape"), [(0, (200,)), (3, (200, 3))])
def test_a_memory_samples_its_latest_transitions_whole(act_dim, action_shape):
    memory = filled(3, 5, act_dim)
    obs, action, reward, next_obs, terminal = memory.sample_batch(200)
    assert (memory.size(), action.shape, terminal.shape) == (3, action_shape, (200,))
    assert set(reward) == {2, 3, 4}
    assert (obs[:, 0] == reward).all()
    assert (next_obs == obs + 1).all()
    assert (terminal == reward % 2).all()


def test_a_memory_loads_the_latest_that_fit(tmp_path):
    filled(3, 5).save(tmp_path / "new" / "memory")
    smaller = filled(2, 1)
    smaller.load(tmp_path / "new" / "memory.npz")
    assert smaller.reward.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": np.array([1.0])}, "differ in length"),
        ({"reward": np.array([1, np.nan])}, "reward must hold finite numbers"),
        ({"reward": np.array([{}, {}])}, "not a whole .npz file of numbers"),
        ({"obs": np.zeros((2, 3))}, r"each obs must have shape \(2,\)"),
    ],
)
def test_a_bad_file_leaves_the_memory_as_it_was(tmp_path, change, message):
    memory, path = filled(4, 2), tmp_path / "memory.npz"
    memory.save(path)
    np.savez(path, **dict(np.load(path)) | change)
    with pytest.raises(ValueError, match=message):
        memory.load(path)
    assert memory.size() == 2


@pytest.mark.parametrize("keep", [0, 100])
def test_a_cut_file_is_named(tmp_path, keep):
    filled(4, 2).save(path := tmp_path / "memory.npz")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="not a whole"):
        filled(4, 0).load(path)


def test_schedulers_advance_before_they_answer():
    pieces = PiecewiseScheduler([(0, 1.0), (2, 0.5), (5, 0.1)])
    assert [pieces.step(), pieces.step(), pieces.step(100)] == [1.0, 0.5, 0.1]
    line = LinearDecayScheduler(8, 4)
    assert [line.step(), line.step(2), line.step(9)] == [6, 2, 0]


def test_returns_and_advantages():
    assert calc_discount_sum_rewards([1, 2, 4], 0.5).tolist() == [3, 4, 4]
    assert calc_gae([1, 1], [[2], [4]], [8], 0.5, 0.5).tolist() == [1 + 0.25, 1]


def test_statistics_cover_their_window(monkeypatch):
    window = WindowStat(2)
    assert window.mean is None
    for value in (9, 1, 3):
        window.add(value)
    assert (window.mean, window.min, window.max, window.count) == (2, 1, 3, 3)
    monkeypatch.setattr("time.perf_counter", iter([10, 13]).__next__)
    with TimeStat() as timing:
        pass
    monkeypatch.undo()
    assert timing.mean == 3


def test_csv_rows_follow_the_first_and_text_stays_text(tmp_path):
    rows = CSVLogger(tmp_path / "log.csv")
    rows.log_dict({"loss": -1.5, "note": "=1+1"})
    rows.log_dict({"note": "a,b", "loss": 2})
    with pytest.raises(AssertionError, match="the row has"):
        rows.log_dict({"loss": 1})
    assert (tmp_path / "log.csv").read_text().split() == ["loss,note", "-1.5,'=1+1", '2,"a,b"']


def test_the_log_and_events_join_what_a_folder_holds(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (tmp_path / "log.log").write_text("earlier\n")
    logger.set_dir(tmp_path)
    logger.set_level(logging.INFO)
    logger.debug("hidden")
    logger.info("reward %d", 7)
    summary.add_scalar("reward", 7.5, 3)
    tensorboard.close()
    earlier, new = (tmp_path / "log.log").read_text().splitlines()
    assert (earlier, logger.get_dir()) == ("earlier", str(tmp_path))
    assert "test_utils.py" in new
    assert new.endswith("reward 7")
    (event,) = EventAccumulator(str(tmp_path)).Reload().Scalars("reward")
    assert (event.step, event.value) == (3, 7.5)
