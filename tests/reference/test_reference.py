"""The reference itself, against published values."""

import math

import pytest
import torch

from posweep.flex import Flex
from posweep.reference.encodings import AttentionMask, Heads, Shape, build
from posweep.reference.encodings.absolute import Sinusoidal
from posweep.reference.encodings.biases import alibi_slopes, spread, t5_bucket
from posweep.reference.training import Muon, Nesterov


def test_sinusoids_alternate_sine_and_cosine():
    encoding = Sinusoidal(Shape(layers=1, width=4, heads=1, length=2), {"base": 10000})
    expected = [0.841471, 0.540302, 0.010000, 0.999950]
    assert encoding.vectors(2, AttentionMask())[1].tolist() == pytest.approx(expected, abs=1e-6)


def test_alibi_slopes_for_any_number_of_heads():
    assert alibi_slopes(6) == [1 / 4, 1 / 16, 1 / 64, 1 / 256, 1 / 2, 1 / 8]
    assert alibi_slopes(12)[8:] == [2**-0.5, 2**-1.5, 2**-2.5, 2**-3.5]


def test_t5_buckets_start_at_the_known_distances():
    buckets = [t5_bucket(distance, 32, 128) for distance in range(300)]
    starts = [*range(16), 16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]
    assert [buckets.index(bucket) for bucket in range(32)] == starts
    assert buckets[-1] == 31


def test_a_bias_goes_by_distance_and_hides_the_future():
    hidden = -math.inf
    expected = [[5, hidden, hidden], [6, 5, hidden], [7, 6, 5]]
    assert spread(torch.tensor([[5.0, 6.0, 7.0]])).tolist() == [[expected]]


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@torch.no_grad()  # FlexAttention has no backward pass on a CPU
def test_the_peers_flex_attention_is_the_references():
    torch.manual_seed(1)
    q, k, v = torch.randn(3, 2, 3, 40, 16)
    heads = Heads(0, torch.randn(2, 40, 48), q, k, 0.25)
    t5 = {"type": "t5", "buckets": 8, "max_distance": 20, "gain": 50}
    for options in {"type": "alibi"}, t5, {"type": "kerple", "kernel": "log"}, {"type": "fox"}:
        encoding = build(Shape(layers=1, width=48, heads=3, length=40), options).float()
        encoding.constrain()
        expected = encoding.attend(heads, v, encoding.biases(40)[0], None, 0)
        found = Flex(encoding, v.device).attend(heads, v, None, None, 0)
        torch.testing.assert_close(found, expected)


def test_nesterov_is_pytorchs_at_a_constant_rate():
    ours, theirs = (torch.ones(3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimizers = [
        Nesterov([{"params": [ours], "weight_decay": 0}], lr=0.1, momentum=0.9),
        torch.optim.SGD([theirs], lr=0.1, momentum=0.9, nesterov=True),
    ]
    for _ in range(5):
        for weight, optimizer in zip([ours, theirs], optimizers, strict=True):
            weight.grad = weight.detach().sin() * torch.arange(3)
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("size", [(24, 40), (40, 24)])
def test_muon_is_pytorchs_up_to_its_rounding_to_bf16(size):
    torch.manual_seed(1)
    ours, theirs = (torch.ones(size, requires_grad=True) for _ in range(2))
    common = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.05}
    optimizers = [
        Muon([{"params": [ours], "rows": [size[0]]}], common),
        torch.optim.Muon([theirs], adjust_lr_fn="match_rms_adamw", **common),
    ]
    for gradient in torch.randn(3, *size):
        for weight, optimizer in zip([ours, theirs], optimizers, strict=True):
            weight.grad = gradient.clone()
            optimizer.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - 1).norm()


@pytest.mark.parametrize("current", [False, True])
def test_stick_breaking_is_its_double_loop(current):
    encoding = build(Shape(1, 4, 1, 9), {"type": "stick-breaking", "attend_current": current})
    scores, expected = torch.randn(9, 9), torch.zeros(9, 9)
    for i in range(9):
        left = 1.0
        for j in reversed(range(i + current)):
            expected[i, j] = left * scores[i, j].sigmoid()
            left -= expected[i, j].item()
    q = torch.zeros(1, 1, 9, 4)
    torch.testing.assert_close(encoding.weights(scores, Heads(0, q[0], q, q, 1)), expected)
