"""Runs torch code on arrays, and replays it once it has been called in the same way a few times."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from active_il.envs.observations import leaves, map_obs
from active_il.networks.recording import Recording
from active_il.networks.tensors import laid_out, to_tensors

WARM_UP = 8  # plain calls, which also make an optimiser's state
MOST_CAPTURES = 64
# Larger inputs spend their time in the kernels, and a recording only adds copies.
MOST_RECORDED_BYTES = 2**18

Function = Callable[..., Sequence[torch.Tensor]]


class Captured:
    """On the CPU, a call is replayed from a `Recording`, which computes the same.

    So the function may do nothing but tensor operations, and may not look at a tensor's values.
    """

    def __init__(self) -> None:
        self._calls: Counter[Hashable] = Counter()
        self._captures: dict[Hashable, _Capture] = {}
        self._lock = threading.Lock()  # a capture has one set of tensors

    def __reduce__(self) -> tuple[Any, ...]:
        return Captured, ()  # a copy has other weights

    def __call__(
        self,
        function: Function,
        inputs: Sequence[Any],
        weights: Sequence[torch.Tensor],
        key: Hashable | None,
    ) -> list[np.ndarray]:
        """
        :param inputs: the function's arguments, as arrays, dicts of arrays or None
        :param weights: those that it reads, which also give the device
        :param key: all else that its operations depend on; None if it cannot be replayed
        """
        device = weights[-1].device
        if key is not None and device.type == "cpu":
            arrays = [x for given in inputs if given is not None for x in leaves(given).values()]
            shapes = [(x.shape, x.dtype) for x in arrays]
            places = map(torch.Tensor.data_ptr, weights)
            key = key, *shapes, *[given is None for given in inputs], *places
            with self._lock:
                if capture := self._captures.get(key):
                    return capture.run(arrays)
                if self._is_due(key, arrays):
                    capture = self._captures[key] = _Capture(function, inputs, weights)
                    return capture.results()
        tensors = [None if given is None else to_tensors(given, device) for given in inputs]
        return [result.detach().cpu().numpy() for result in function(*tensors)]

    def _is_due(self, key: Hashable, arrays: list[np.ndarray]) -> bool:
        if sum(x.nbytes for x in arrays) > MOST_RECORDED_BYTES:
            return False
        if len(self._captures) == MOST_CAPTURES:
            return False
        self._calls[key] += 1
        return self._calls[key] > WARM_UP


class _Capture:
    """Making one also runs the function once."""

    def __init__(
        self, function: Function, inputs: Sequence[Any], weights: Sequence[torch.Tensor]
    ) -> None:
        # While they are held, no other weights can come to lie at their addresses.
        self._weights = [weight.detach() for weight in weights]
        self._inputs: list[np.ndarray] = []

        def own_copy(array: np.ndarray) -> torch.Tensor:
            tensor = to_tensors(array, torch.device("cpu")).clone()
            self._inputs.append(tensor.numpy())
            return tensor

        tensors = [None if given is None else map_obs(own_copy, given) for given in inputs]
        with Recording() as self._recording:
            results = function(*tensors)
        self._outputs = [result.detach().numpy() for result in results]

    def run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        for own, array in zip(self._inputs, arrays, strict=True):
            own[...] = laid_out(array)
        self._recording.replay()
        return self.results()

    def results(self) -> list[np.ndarray]:
        return [output.copy() for output in self._outputs]
