"""The faster layers compute what torch's do, on whichever processor runs the tests."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from active_il.networks import layers


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
def test_large_products_and_their_gradients_are_torchs(capability, monkeypatch):
    monkeypatch.setattr(layers, "get_cpu_capability", lambda: capability)
    torch.manual_seed(0)
    plain, x = nn.Linear(300, 200), torch.randn(100, 300, requires_grad=True)
    layers.speed_up(fast := deepcopy(plain))
    assert (type(fast) is nn.Linear) == (capability == "AVX2")
    found, wanted = (
        [y := layer(x), *torch.autograd.grad(y.square().mean(), [x, *layer.parameters()])]
        for layer in (fast, plain)
    )
    torch.testing.assert_close(found, wanted, atol=1e-5, rtol=1e-4)
