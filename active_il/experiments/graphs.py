"""Writes a student as a `torch.export` program or an ONNX model, for any size of batch."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces

from active_il.envs.observations import map_obs
from active_il.errors import InputError
from active_il.experiments.deployed import DeployedPolicy
from active_il.networks.stored import private_torch_seed, rebuilding
from active_il.teachers.students import read_student

OPSET = 18


def to_graph(model: Path, suffix: str, *, masks: bool) -> tuple[bytes, str]:
    """The contents of a .pt2 or .onnx file, and what its inputs are."""
    with private_torch_seed(), rebuilding(model):
        policy = DeployedPolicy(read_student(model, "cpu")).eval().requires_grad_(False)
    inputs = {key or "obs": entry for key, entry in policy.layout.items()}
    examples = [policy.example(2)]  # torch would take a batch of one to be always one
    if masks and not isinstance(policy.actions, spaces.Discrete):
        raise InputError(f"masks are for Discrete actions, and {model} has {policy.actions}")
    if masks:
        examples.append(torch.ones(2, int(policy.actions.n), dtype=torch.bool))
        inputs[_free_name("action_masks", inputs)] = (policy.actions.n,), "bool"
    batch = torch.export.Dim("batch")
    sizes = [map_obs(lambda _: {0: batch}, example) for example in examples]
    with warnings.catch_warnings(action="ignore"):  # torch's, about its own insides
        try:
            program = torch.export.export(policy, tuple(examples), dynamic_shapes=sizes)
        except Exception as error:  # a custom layer may do anything
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"torch cannot export the network in {model}: {cause}") from error
        content = _to_onnx(program, list(inputs), sizes) if suffix == ".onnx" else _to_pt2(program)
    shapes = (
        f"{name} {dtype}[{', '.join(['batch', *map(str, shape)])}]"
        for name, (shape, dtype) in inputs.items()
    )
    return content, ", ".join(shapes)


def _to_pt2(program: torch.export.ExportedProgram) -> bytes:
    for node in list(program.graph.nodes):
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            program.graph.erase_node(node)  # it would pin the input's type, and the device
        # These name this machine's source files.
        for key in ("stack_trace", "nn_module_stack", "source_fn_stack", "from_node"):
            if node.meta.get(key):
                node.meta[key] = type(node.meta[key])()
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


def _to_onnx(program: torch.export.ExportedProgram, names: list[str], sizes: list[Any]) -> bytes:
    try:
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    except ImportError as error:
        raise InputError("exporting to ONNX needs onnxscript; install the `onnx` extra") from error
    log = logging.getLogger("torch.onnx")  # it warns that torchvision is not installed
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        converted = torch.onnx.export(
            program,
            input_names=names,
            output_names=[_free_name("actions", names)],
            dynamic_shapes=sizes,
            opset_version=OPSET,
            verbose=False,
        )
    finally:
        log.setLevel(level)
    assert converted is not None
    ClearMetadataAndDocStringPass()(converted.model)  # they name this machine's source files
    return converted.model_proto.SerializeToString()


def _free_name(name: str, taken: Any) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name
