"""Faster stand-ins for torch's layers on a CPU. They compute the same, under the same names."""

from typing import Any

import torch
import torch.nn.functional as F
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn
from torch.backends.cpu import get_cpu_capability

# Below this many multiplications, oneDNN's set-up outweighs its gain.
_WORTH_ONEDNN = 4_000_000


_KNOWN_PACKAGES = ("torch.nn.modules.", "stable_baselines3.", "sb3_contrib.", "active_il.")
_MODAL = (nn.modules.batchnorm._NormBase, nn.modules.dropout._DropoutNd, nn.RReLU)


def is_known(module: nn.Module) -> bool:
    """Whether its own `forward` is a library's, whose habits we know, and not a user's."""
    return type(module).__module__.startswith(_KNOWN_PACKAGES)


def has_modes(network: nn.Module) -> bool:
    """Whether it may compute otherwise in training, or from one call to the next."""
    return any(isinstance(part, _MODAL) or not is_known(part) for part in network.modules())


def takes_channels_last(network: nn.Module) -> bool:
    """A user's layers may call `view`, which needs the usual layout; Conv3d has another one."""
    return all(is_known(part) and not isinstance(part, nn.Conv3d) for part in network.modules())


def speed_up(network: nn.Module, *, channels_last: bool = True) -> None:
    wide = torch.backends.mkldnn.is_available() and get_cpu_capability() == "AVX512"
    for module in list(network.modules()):
        if type(module) is nn.Linear and wide:
            module.__class__ = _Linear
        elif type(module) is NatureCNN and channels_last:
            module.cnn[-1] = _Flatten()
    if channels_last:
        network.to(memory_format=torch.channels_last)


class _Linear(nn.Linear):
    """Large products go through oneDNN: MKL has half its speed on AMD chips with AVX-512."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.shape[0]  # no int while its size is traced
        large = type(rows) is int and rows * self.in_features * self.out_features >= _WORTH_ONEDNN
        large = large and not torch.compiler.is_compiling()  # an export must be portable
        if large and x.is_cpu and x.ndim == 2 and not torch.is_autocast_enabled("cpu"):
            product = _Product.apply if torch.is_grad_enabled() else _times_transposed
            return product(x, self.weight, self.bias)
        return F.linear(x, self.weight, self.bias)


def _times_transposed(a: torch.Tensor, b: torch.Tensor, bias: Any = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(a, b, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        return _times_transposed(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (x, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _times_transposed(grad, weight.T) if needed[0] else None,
            _times_transposed(grad.T, x.T) if needed[1] else None,
            grad.sum(dim=0) if needed[2] else None,
        )


class _Flatten(nn.Module):
    """nn.Flatten whose gradient comes back channels-last, which the layers below need for speed."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.requires_grad and not torch.compiler.is_compiling():
            x.register_hook(lambda grad: grad.contiguous(memory_format=torch.channels_last))
        return x.flatten(1)
