"""A step of an optimiser, with less bookkeeping than torch's own. It computes the same."""

import math
from typing import Any

import torch

from active_il.errors import InputError


def with_fused_adam(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    if policy_kwargs.get("optimizer_class", torch.optim.Adam) not in (
        torch.optim.Adam,
        torch.optim.AdamW,
    ):
        return policy_kwargs
    given = policy_kwargs.get("optimizer_kwargs") or {}
    return policy_kwargs | {"optimizer_kwargs": {"fused": not given.get("foreach")} | given}


def descend(
    optimizer: torch.optim.Optimizer,
    loss: torch.Tensor,
    max_norm: float = math.inf,
    *,
    only_own: bool = False,
) -> None:
    """One step down the loss, with the gradient clipped as SB3 clips it.

    :param only_own: spare the gradients of other networks that the loss passes through
    """
    weights = [w for group in optimizer.param_groups for w in group["params"] if w.requires_grad]
    for weight in weights:
        weight.grad = None
    loss.backward(inputs=weights if only_own else None)
    gradients = [grad for weight in weights if (grad := weight.grad) is not None]
    clipping = max_norm < math.inf
    size = (
        torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))) if clipping else loss
    )
    # On a CPU looking is free, and saves a pass over the gradients.
    if size.is_cpu and not math.isfinite(size.item()):
        raise InputError(
            "the loss or its gradient is not finite, so training has stopped with the weights "
            "whole; lower learning_rate, or scale the observations and rewards down"
        )
    if clipping and (not size.is_cpu or size.item() > max_norm):
        torch._foreach_mul_(gradients, (max_norm / (size + 1e-6)).clamp_(max=1.0))
    if not _adam_step(optimizer, weights, gradients):
        optimizer.step()


def load_optimizer(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    optimizer.load_state_dict(state)
    # Fused Adam walks raw memory, so each moment must be laid out as its parameter is.
    for parameter, moments in optimizer.state.items():
        for name, value in moments.items():
            if isinstance(value, torch.Tensor) and value.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(value)


def _adam_step(
    optimizer: torch.optim.Optimizer, weights: list[torch.Tensor], gradients: list[torch.Tensor]
) -> bool:
    """Call fused Adam's kernel directly, if that is all that `step` would do.

    On a small network, `step`'s bookkeeping takes longer than the kernel.
    """
    group, *other_groups = optimizer.param_groups
    plain = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not other_groups
    if not (plain and group["fused"] and not group["amsgrad"]):
        return False
    if not len(optimizer.state) == len(gradients) == len(weights):  # the first step makes the state
        return False
    steps, means, squares = (
        [state[name] for state in map(optimizer.state.get, weights) if state]
        for name in ("step", "exp_avg", "exp_avg_sq")
    )
    torch._foreach_add_(steps, 1)
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    settings = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    with torch.no_grad():
        kernel(weights, gradients, means, squares, [], steps, **settings)
    return True
