import pytest
import torch
from torch.nn.functional import normalize

from parl.router.recurrence import Signals, in_chunks
from parl.router.rwkv import Layer


def step_by_step(signals, state):
    """The recurrence as the paper writes it."""
    outputs = []
    for token in zip(*(signal.split(1, dim=2) for signal in signals), strict=True):
        receptance, log_decay, key, value, removed, rate = token
        state = state * log_decay.exp() - state @ removed.mT @ (removed * rate) + value.mT @ key
        outputs.append(receptance @ state.mT)
    return torch.cat(outputs, dim=2), state


def random_signals(length, dtype=torch.float64):
    torch.manual_seed(length)
    r, z, k, v, removed, a = torch.randn(6, 2, 3, length, 5, dtype=dtype)
    decay = -(torch.e**-0.5) * (3 * z).sigmoid()
    signals = Signals(r, decay, k, v, normalize(removed, dim=-1), a.sigmoid())
    state = torch.randn(2, 3, 5, 5, dtype=dtype).requires_grad_()
    return Signals(*(signal.clone().requires_grad_() for signal in signals)), state


def random_layer():
    torch.manual_seed(0)
    layer = Layer(heads=2, head_size=4, is_first=False).double()
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return layer


def test_a_step_worked_by_hand():
    def token(*values):
        return torch.tensor(values).view(1, 1, 1, 2)

    signals = Signals(
        receptance=token(1.0, 1.0),
        log_decay=token(0.5, 1.0).log(),
        key=token(1.0, 0.0),
        value=token(10.0, 20.0),
        removed=token(0.0, 1.0),
        rate=token(0.25, 0.25),
    )
    # The first key's column halves and gains the value. The second's loses a quarter.
    for path in (step_by_step, in_chunks):
        output, state = path(signals, torch.tensor([[[[2.0, 4.0], [6.0, 8.0]]]]))
        assert state.flatten().tolist() == pytest.approx([11, 3, 23, 6])
        assert output.flatten().tolist() == pytest.approx([14, 29])


@pytest.mark.parametrize("length", [1, 7, 16, 17, 50])
def test_chunks_equal_steps_in_outputs_and_gradients(length):
    signals, start = random_signals(length)
    results = []
    for path in (step_by_step, in_chunks):
        output, state = path(signals, start)
        loss = output.sin().sum() + state.cos().sum()
        results.append([output, state, *torch.autograd.grad(loss, [*signals, start])])
    torch.testing.assert_close(*results)


def test_chunks_keep_their_precision_at_the_fastest_decay():
    signals, start = random_signals(200, torch.float32)
    signals = signals._replace(log_decay=torch.full_like(signals.key, -(torch.e**-0.5)))
    torch.testing.assert_close(
        in_chunks(signals, start), step_by_step(signals, start), atol=1e-4, rtol=1e-4
    )


def test_the_time_mix_follows_the_papers_formulas():
    mix = random_layer().time_mix
    x, first_value = torch.randn(2, 1, 3, 8, dtype=torch.float64)
    states, expected = torch.zeros(2, 4, 4, dtype=torch.float64), []
    for t in range(3):
        before = x[0, t - 1] if t else 0
        xr, xw, xk, xv, xa, xg = (x[0, t] * (1 - mu) + before * mu for mu in mix.shifts)
        r, k, v, a = mix.receptance(xr), mix.key(xk), mix.value(xv), mix.rate(xa).sigmoid()
        v = v + (first_value[0, t] - v) * mix.blend(xv).sigmoid()
        w = (-(torch.e**-0.5) * mix.decay(xw).sigmoid()).exp()
        kappa, k = k * mix.removed_scale, k * (1 + (a - 1) * mix.rate_in_key)
        read, own = [], []
        for head, h in enumerate([slice(0, 4), slice(4, 8)]):
            unit = kappa[h] / kappa[h].norm()
            transition = w[h].diag() - torch.outer(unit, unit * a[h])
            states[head] = states[head].clone() @ transition + torch.outer(v[h], k[h])
            read.append(states[head].clone() @ r[h])
            own.append((r[h] * k[h] * mix.bonus[head, 0]).sum() * v[h])
        both = mix.norm(torch.cat(read)[None])[0] + torch.cat(own)
        expected.append(mix.output(mix.gate(xg) * both))
    output, _, state = mix(x, first_value, None)
    torch.testing.assert_close(output[0], torch.stack(expected))
    torch.testing.assert_close(state[0], states)
