"""ONNX Runtime, on graphs of one node. It reads our arrays in place, and writes to its arena."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from ..._native.threads import get_num_threads
from ..._rules.dtypes import Array, is_bfloat16
from ..jobs import Call, Gather, Job, Permute, Select
from . import Spellings

# By default `onnx` writes its newest versions, which the runtime may not read yet.
_OPSET, _IR_VERSION = 18, 8


def to_numpy(result: tuple[Any, np.dtype]) -> Array:
    value, dtype = result
    return np.asarray(value.numpy()).view(dtype)


def _session(op: str, inputs: dict[str, Array], attributes: dict[str, Any]) -> Any:
    types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in inputs.items()}
    graph = helper.make_graph(
        [helper.make_node(op, list(inputs), ["result"], **attributes)],
        op,
        [helper.make_tensor_value_info(name, types[name], x.shape) for name, x in inputs.items()],
        [helper.make_tensor_value_info("result", types["input"], None)],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_num_threads()
    options.enable_cpu_mem_arena = True
    # Its workers may spin during a call, but not on into the next contestant's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def _call(op: str, inputs: dict[str, Array], **attributes: Any) -> Call:
    dtype = inputs["input"].dtype
    if is_bfloat16(dtype):  # which it cannot take from NumPy; these ops only move bits
        inputs = inputs | {"input": inputs["input"].view(np.uint16)}
    session = _session(op, inputs, attributes)
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in inputs.items()}
    return lambda: (session.run_with_ort_values(["result"], values)[0], dtype)


def spellings(job: Job) -> Spellings:
    match job:
        case Permute(x, order):
            yield "Transpose", _call("Transpose", {"input": x}, perm=order)
        case Gather(x, dim, index):
            inputs = {"input": x, "index": index}
            if index.ndim == 1:
                yield "Gather", _call("Gather", inputs, axis=dim)
            if not isinstance(job, Select):
                yield "GatherElements", _call("GatherElements", inputs, axis=dim)
