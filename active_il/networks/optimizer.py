"""A step of an optimiser, written so that it can be captured."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from active_il.errors import InputError

Optimizer = torch.optim.Optimizer
_ADAMS = (torch.optim.Adam, torch.optim.AdamW)


def with_fused_adam(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    if policy_kwargs.get("optimizer_class", torch.optim.Adam) not in _ADAMS:
        return policy_kwargs
    given = policy_kwargs.get("optimizer_kwargs") or {}
    return policy_kwargs | {"optimizer_kwargs": {"fused": not given.get("foreach")} | given}


def descend(
    optimizer: Optimizer, loss: torch.Tensor, rate: torch.Tensor, max_norm: float = math.inf
) -> torch.Tensor:
    """One step down the loss, with the gradient clipped as SB3 clips it.

    Returns a number for `check_finite`. If that is not finite, no step was taken.

    :param rate: from `rate_of`
    """
    weights = [w for group in optimizer.param_groups for w in group["params"]]
    optimizer.zero_grad()
    loss.backward()
    size = loss.detach()
    if max_norm < math.inf:
        size = get_total_norm([w.grad for w in weights if w.grad is not None])
        clip_grads_with_norm_(weights, max_norm, size, foreach=True)
    if _is_fused(optimizer):
        _fused_step(optimizer, rate, skip=size.mul(0).ne_(0))
    elif size.isfinite():
        optimizer.step()
    return size


def check_finite(*sizes: Any) -> None:
    if not all(map(math.isfinite, sizes)):
        raise InputError(
            "the loss or its gradient is not finite, so training has stopped with the weights "
            "whole; lower learning_rate, or scale the observations and rewards down"
        )


def rate_of(optimizer: Optimizer) -> np.ndarray:
    """The learning rate as an input, since it may change from one replay to the next."""
    group = optimizer.param_groups[0]
    return np.array(group["lr"], np.float64 if group["params"][0].is_cpu else np.float32)


def capture_key(*optimizers: Optimizer) -> Hashable | None:
    """What the operations of their steps depend on, or None if those cannot be captured."""
    key: list[Hashable] = []
    for optimizer in optimizers:
        if not _is_fused(optimizer):
            return None
        group = optimizer.param_groups[0]
        # Loading a state makes new tensors, and a capture keeps the old ones' address in use.
        moments = next(iter(optimizer.state.values()), None)
        key += [moments and moments["exp_avg"].data_ptr(), *group["betas"], group["eps"]]
        key += [group["weight_decay"], *[weight.requires_grad for weight in group["params"]]]
    return tuple(key)


def load_optimizer(optimizer: Optimizer, state: dict[str, Any]) -> None:
    optimizer.load_state_dict(state)
    # Fused Adam walks raw memory, so each moment must be laid out as its parameter is.
    for parameter, moments in optimizer.state.items():
        for name, value in moments.items():
            if isinstance(value, torch.Tensor) and value.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(value)


def _is_fused(optimizer: Optimizer) -> bool:
    groups = optimizer.param_groups
    return type(optimizer) in _ADAMS and len(groups) == 1 and bool(groups[0]["fused"])


def _fused_step(optimizer: Any, rate: torch.Tensor, skip: torch.Tensor) -> None:
    """`found_inf` is how torch's gradient scaler skips a step without looking at a tensor."""
    group = optimizer.param_groups[0]
    before, group["lr"] = group["lr"], rate
    optimizer.found_inf = skip
    try:
        optimizer.step()
    finally:
        group["lr"] = before
        del optimizer.found_inf
