"""Both bodies of each differentiable kernel against its definition in float64."""

import contextlib

import pytest
import torch
from torch.nn import functional

from fewpoint.kernels.attention import planar_attention
from fewpoint.kernels.bodies import plain_bodies
from fewpoint.kernels.edge_max import edge_max
from fewpoint.kernels.moments import edge_moments, point_moments
from fewpoint.kernels.picked_linear import picked_linear
from fewpoint.kernels.strongest import strongest_points

SEEDED = torch.Generator().manual_seed(0)
NEIGHBOURS = torch.rand(3, 700, 700, generator=SEEDED).topk(7).indices.int()
PICKS = torch.randint(40, (3, 4, 150), generator=SEEDED)
CLOUDS = torch.arange(3)[:, None, None]


def moments(rows):
    return joined(rows.mean(0), torch.cov(rows.T, correction=0))


def joined(mean, covariance):
    return torch.cat([mean[None], covariance])


def edges(x):
    return torch.cat([x[CLOUDS, NEIGHBOURS], x[:, :, None].expand(-1, -1, 7, -1)], 3)


CASES = {
    "edge_max": (
        lambda terms, bias: edge_max(terms, bias, NEIGHBOURS, 0.2),
        lambda terms, bias: functional.leaky_relu(
            terms[CLOUDS, NEIGHBOURS, :37] + terms[:, :, None, 37:] + bias, 0.2
        ).amax(2),
        [(3, 700, 74), (37,)],
    ),
    "point_moments": (
        lambda x: joined(*point_moments(x + 30)),
        lambda x: moments(x.flatten(0, 1) + 30),
        [(3, 700, 150)],
    ),
    "edge_moments": (
        lambda x: joined(*edge_moments(x + 30, NEIGHBOURS)),
        lambda x: moments(edges(x + 30).flatten(0, 2)),
        [(3, 700, 9)],
    ),
    "picked_linear": (
        lambda x, weight: picked_linear(x, weight, PICKS),
        lambda x, weight: torch.einsum("bmcd,cd->bmc", x[CLOUDS, PICKS], weight),
        [(3, 40, 19), (150, 19)],
    ),
    "planar_attention": (
        lambda q, k, v: planar_attention(8 * q, k, v),
        lambda q, k, v: torch.einsum(
            "rij,rj->ri", torch.einsum("rdi,rdj->rij", 8 * q, k).softmax(2), v
        ),
        [(70, 2, 45), (70, 2, 45), (70, 45)],
    ),
}


@pytest.mark.parametrize("body", [contextlib.nullcontext, plain_bodies])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_equal_the_definition(name, body):
    kernel, definition, shapes = CASES[name]
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    exact = [each.detach().double().requires_grad_() for each in inputs]
    with body():
        out = kernel(*inputs)
        with torch.no_grad():
            torch.testing.assert_close(kernel(*inputs), out)
    expected = definition(*exact)
    upstream = torch.randn_like(out)
    out.backward(upstream)
    expected.backward(upstream.double())
    gradients = [(ours.grad, true.grad) for ours, true in zip(inputs, exact, strict=True)]
    for ours, true in [(out, expected), *gradients]:
        assert (ours - true).abs().max() < 2e-5 * true.abs().max()


def test_strongest_points_are_the_first_maxima():
    features = torch.randint(-9, 9, (3, 50, 77), generator=SEEDED).float()
    assert (strongest_points(features)[:, 0].numpy() == features.numpy().argmax(1)).all()
