"""Each algorithm's loss against a value worked by hand, on models that are tables or lines."""

from math import log, pi, tanh

import numpy as np
import pytest
import torch
from torch import nn, tensor

import parl
from parl.algorithms import A2C, CQL, DDPG, DDQN, DQN, ES, GA3C, IMPALA, PPO, PQN, SAC, TD3
from parl.algorithms.returns import Trajectories, advantages, vtrace

STATES = torch.eye(2)
CONFIG = {"vf_loss_coeff": 0.5, "learning_rate": 0.1, "gamma": 0.5}
ENTROPY = -(0.25 * log(0.25) + 0.75 * log(0.75))
LOG_ROOT_2PI = log(2 * pi) / 2


class Table(parl.Model):
    def __init__(self, rows):
        super().__init__()
        self.rows = nn.Parameter(tensor(rows, dtype=torch.float32))

    def forward(self, obs):
        return obs @ self.rows


class Chooser(parl.Model):
    """In both states the policy is (¼, ¾). Their values are 1 and 2."""

    def __init__(self, odds=(1, 3)):
        super().__init__()
        self.logits, self.values = Table([np.log(odds).tolist()] * 2), Table([1, 2])

    def policy(self, obs):
        return self.logits(obs)

    def value(self, obs):
        return self.values(obs)

    def policy_and_value(self, obs):
        return self.policy(obs), self.value(obs)


class Steerer(parl.Model):
    """The action is 0.5·obs. The critics are obs + slope·action, and one more than that."""

    def __init__(self, critics=2, log_std=None, slope=2.0):
        super().__init__()
        self.gain, self.slope = nn.Parameter(tensor(0.5)), nn.Parameter(tensor(slope))
        self.critics, self.log_std = critics, log_std

    def policy(self, obs):
        mean = self.gain * obs
        return mean if self.log_std is None else (mean, torch.full_like(mean, self.log_std))

    def Q1(self, obs, action):
        return obs + self.slope * action

    def value(self, obs, action):
        first = self.Q1(obs, action)
        return first if self.critics == 1 else (first, first + 1)

    def get_actor_params(self):
        return [self.gain]

    def get_critic_params(self):
        return [self.slope]


def column(*values):
    return tensor(values, dtype=torch.float32)[:, None]


def control_batch():
    """Two equal transitions, of which the second is terminal."""
    return column(1, 1), column(0.25, 0.25), column(1, 1), column(1.6, 1.6), column(0, 1)


@pytest.fixture
def noise_of_one(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)


def test_policy_gradient_weighs_log_probabilities_by_reward():
    model = Table([[0.25, 0.75]] * 2)
    loss = parl.algorithms.PolicyGradient(model, lr=0.1).learn(STATES, tensor([0, 1]), column(2, 1))
    assert float(loss) == pytest.approx(-(2 * log(0.25) + log(0.75)) / 2)
    assert model.rows.flatten().tolist() == pytest.approx(
        [0.35, 0.75, 0.25, 0.85]
    )  # Adam's first step


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
@pytest.mark.parametrize(("algorithm", "next_value"), [(DQN, 7), (DDQN, 5)])
def test_q_learning_bootstraps_from_the_target_unless_terminal(algorithm, next_value, shape):
    alg = algorithm(Table([[1, 2], [4, 3]]), gamma=0.5, lr=0.1)
    Table([[0, 0], [5, 7]]).sync_weights_to(alg.target_model)
    reward, terminal = torch.ones(shape), tensor([0, 1]).view(shape)
    loss = alg.learn(STATES, tensor([[1], [0]]), reward, STATES[[1, 1]], terminal)
    assert loss == pytest.approx(((2 - (1 + 0.5 * next_value)) ** 2 + (4 - 1) ** 2) / 2)
    assert alg.target_model.rows.tolist() == [[0, 0], [5, 7]]
    alg.sync_target()
    assert alg.target_model.rows.flatten().tolist() == pytest.approx([1, 2.1, 3.9, 3])


def test_pqn_regresses_the_chosen_values():
    loss = PQN(Table([[1, 2], [4, 3]]), lr=0.1).learn(STATES, tensor([1, 0]), tensor([5.0, 3.0]))
    assert loss == pytest.approx((9 + 1) / 2)


def test_a2c_sums_its_losses_and_adds_the_entropy():
    batch = STATES, tensor([0, 1]), tensor([2.0, -1.0]), tensor([3.0, 1.0])
    chances, _ = A2C(Chooser(), CONFIG).prob_and_value(batch[0])
    torch.testing.assert_close(chances, Chooser().policy(batch[0]).softmax(dim=1))
    losses = A2C(Chooser(), CONFIG).learn(*batch, 0.1, -0.01)
    policy, value = -(2 * log(0.25) - log(0.75)), (4 + 1) / 2
    total = policy + 0.5 * value - 0.01 * 2 * ENTROPY
    assert list(map(float, losses)) == pytest.approx([total, policy, value, 2 * ENTROPY])


def test_ga3c_bounds_the_loss_of_an_unlikely_action():
    batch = STATES[:1], tensor([0]), tensor([1.0]), tensor([1.0])
    _, policy_loss, _, _ = GA3C(Chooser(odds=(1e-12, 1)), CONFIG).learn(*batch, 0.1, 0)
    assert float(policy_loss) == pytest.approx(-log(1e-12 + 1e-6))


def test_impala_corrects_by_clipped_ratios():
    # The ratios are 3, clipped to 1, and ½. The errors are 1 + ½·2 − 1 = 1 and 3 + ½·4 − 2 = 3.
    # So the targets lie 1 + ½·1.5 = 1.75 and 1.5 above the values, as do the advantages.
    behaviour, never = column(log(0.25), log(0.5)), torch.zeros(2, 1)
    batch = STATES[:, None], column(1, 0), behaviour, column(1, 3), column(2, 4), never, never
    _, policy_loss, value_loss, _ = IMPALA(Chooser(), CONFIG).learn(*batch, 0.1, 0)
    assert float(policy_loss) == pytest.approx(-(1.75 * log(0.75) + 1.5 * log(0.25)))
    assert float(value_loss) == pytest.approx((1.75**2 + 1.5**2) / 2)


@pytest.mark.parametrize(
    ("clipped", "value_loss"), [(False, (4 + 1) / 4), (True, (2.8**2 + 1) / 4)]
)
def test_ppo_takes_the_worse_of_the_clipped_and_the_plain(clipped, value_loss):
    alg = PPO(Chooser(), clip_param=0.2, use_clipped_value_loss=clipped, norm_adv=False)
    values, returns = tensor([0.0, 2.0]), tensor([3.0, 1.0])
    logprobs, gains = tensor([0.125, 0.5]).log(), tensor([1.0, -1.0])  # ratios 2 and 1.5
    losses = alg.learn(STATES, tensor([0, 1]), values, returns, logprobs, gains)
    assert losses == pytest.approx((value_loss, -(1.2 - 1.5) / 2, ENTROPY))


def test_ppo_reads_the_second_output_as_a_deviation():
    class Normal(parl.Model):
        def __init__(self):
            super().__init__()
            self.mean = Table([[1, 2], [3, 4]])

        def policy(self, obs):
            return self.mean(obs), tensor([[0.5, 3.0]])

        def value(self, obs):
            return obs[:, :1]

    alg = PPO(Normal(), continuous_action=True)
    _, actions, logprobs, entropies = alg.sample(STATES)
    reference = torch.distributions.Normal(tensor([[1.0, 2], [3, 4]]), tensor([0.5, 3]))
    torch.testing.assert_close(logprobs, reference.log_prob(actions).sum(1))
    torch.testing.assert_close(entropies, reference.entropy().sum(1))
    assert alg.predict(STATES).tolist() == [[1, 2], [3, 4]]


def test_ddpg_learns_the_critic_then_the_actor_and_its_target_trails():
    alg = DDPG(Steerer(critics=1), gamma=0.5, tau=0.1, actor_lr=0.1, critic_lr=0.1)
    critic_loss, actor_loss = alg.learn(*control_batch())
    # Q is 1.5, and the next one is 1.6 + 2·0.8 = 3.2. The slope then rises to 2.1.
    assert float(critic_loss) == pytest.approx(((1.5 - 2.6) ** 2 + (1.5 - 1) ** 2) / 2)
    assert float(actor_loss) == pytest.approx(-(1 + 2.1 * 0.5))
    assert [float(p) for p in alg.target_model.parameters()] == pytest.approx([0.51, 2.01])


@pytest.mark.parametrize(("noise_clip", "next_action"), [(0.1, 0.9), (0.5, 1.0)])
def test_td3_smooths_takes_the_lower_critic_and_delays(noise_of_one, noise_clip, next_action):
    alg = TD3(Steerer(), 0.5, 0.1, 0.1, 0, policy_noise=0.3, noise_clip=noise_clip)
    critic_loss, actor_loss = alg.learn(*control_batch())
    target = 1 + 0.5 * (1.6 + 2 * next_action)
    assert float(critic_loss) == pytest.approx(
        ((1.5 - target) ** 2 + (2.5 - target) ** 2 + 2.5) / 2
    )
    assert (actor_loss, alg.model.gain.item()) == (None, 0.5)
    assert float(alg.learn(*control_batch())[1]) == pytest.approx(-2)
    assert alg.model.gain.item() == pytest.approx(0.6)


def squashed_logprob(before_tanh):
    """Of a draw one deviation above the mean, with a deviation of 1."""
    return -0.5 - LOG_ROOT_2PI - log(1 - tanh(before_tanh) ** 2)


def test_sac_charges_for_certainty_in_both_losses(noise_of_one):
    alg = SAC(Steerer(log_std=0), gamma=0.5, tau=0.1, alpha=0.2, actor_lr=0.1, critic_lr=0)
    critic_loss, actor_loss = alg.learn(*control_batch())
    target = 1 + 0.5 * (1.6 + 2 * tanh(1.8) - 0.2 * squashed_logprob(1.8))
    assert float(critic_loss) == pytest.approx(
        ((1.5 - target) ** 2 + (2.5 - target) ** 2 + 2.5) / 2
    )
    assert float(actor_loss) == pytest.approx(0.2 * squashed_logprob(1.5) - (1 + 2 * tanh(1.5)))


# With flat critics the soft maximum is Q + ln 31 over all 31 actions. By importance it is
# Q + ln(10·2) for the ten uniform ones of density ½, and a sharp policy's add nothing.
@pytest.mark.parametrize(("version", "gap"), [(2, log(31)), (3, log(20))])
@pytest.mark.parametrize("threshold", [None, 10])
def test_cql_adds_the_gap_to_the_soft_maximum(version, gap, threshold):
    lagrange = {"with_lagrange": True, "lagrange_thresh": threshold} if threshold else {}
    model = Steerer(log_std=-12, slope=0.0)
    alg = CQL(model, 0.5, 0.1, 0.1, 0.1, min_q_version=version, min_q_weight=5, **lagrange)
    critic_loss, _ = alg.learn(*control_batch())
    errors = ((1 - 1.8) ** 2 + (2 - 1.8) ** 2 + 0 + 1) / 2
    assert float(critic_loss) == pytest.approx(errors + 2 * (5 * gap - (threshold or 0)), abs=0.01)


def test_cql_imitates_at_first_and_tunes_alpha(noise_of_one):
    alg = CQL(Steerer(log_std=0), 0.5, 0.1, 0.1, 0.1, policy_eval_start=1)
    _, actor_loss = alg.learn(*control_batch())
    logged = -((np.arctanh(0.25) - 0.5) ** 2) / 2 - LOG_ROOT_2PI - log(1 - 0.25**2)
    assert float(actor_loss) == pytest.approx(squashed_logprob(1.5) - logged, rel=1e-5)
    assert alg.alpha == pytest.approx(np.exp(-0.1))  # the entropy, −0.29, is above its target of −1


def test_es_climbs_the_noise_weighted_by_centred_ranks():
    alg = ES(Table([1, 2, 3]), lr=0.1, sigma=0.5, weight_decay=0)
    noises = []
    for seed in (7, 8):
        with alg.perturbed(seed, -1):
            noises.append((tensor([1, 2, 3]) - alg.model.rows.detach()) / 0.5)
    assert alg.model.rows.tolist() == [1, 2, 3]
    norm = alg.learn([7, 8], tensor([[1000, 0], [1, 2]]))  # ranks ½, −½, −⅙ and ⅙
    ascent = (noises[0] - noises[1] / 3) / 4
    assert norm == pytest.approx(float(ascent.norm()), rel=1e-5)
    torch.testing.assert_close(alg.model.rows.detach(), tensor([1, 2, 3]) + 0.1 * ascent.sign())
    assert alg.learn([7, 8], torch.ones(2, 2)) == 0


def test_truncation_bootstraps_and_termination_does_not():
    # Three environments differ in their first step: it goes on, is truncated, or terminates.
    first = torch.zeros(2, 3, dtype=torch.bool)
    truncated, terminated = first.clone(), first.clone()
    truncated[0, 1] = terminated[0, 2] = True
    ones = torch.ones(2, 3)
    steps = Trajectories(ones, 2 * ones, 10 * ones, terminated, truncated)
    assert advantages(steps, gamma=0.5, lam=0.5).tolist() == [[4 + 1, 4, -1], [4, 4, 4]]
    targets, gains = vtrace(steps, ones, 0.5, 1, 1)
    assert gains.tolist() == (targets - 2).tolist() == [[4 + 2, 4, -1], [4, 4, 4]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DQN(nn.Linear(1, 1), 0.9, 0.1), "must be a parl.Model"),
        (lambda: DQN(Table([1]), 1.5, 0.1), "gamma must be between"),
        (lambda: DQN(Chooser(), 0.9, 0.1), "the method forward"),
        (lambda: SAC(Chooser(), 0.9, 0.1, 0.2, 0.1, 0.1), "get_actor_params"),
        (lambda: A2C(Chooser(), {}), "lacks vf_loss_coeff and learning_rate"),
        (lambda: PQN(Table([[1], [2]]), 0.1).learn(STATES, [0, 0], [1]), "each of 2 rows"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(AssertionError, match=message):
        make()
