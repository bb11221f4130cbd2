"""The only code that knows PyTorch/XLA.

A build for TPUs runs this file in a Python inside its own process. Each function here becomes an
operator of PyTorch's dispatcher, which src/weft/kernels/xla/operators.cpp calls by its name.

`cuts` says how a tensor is sharded: the mesh's axes for each dimension, as in "dp+fsdp,,tp".
"""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

# Every compilation would else warn that GSPMD, the partitioner, is deprecated.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# With this pass, which TPUs lack, the CPU plugin computes some programs wrongly: docs/tpus.md.
if os.environ.get("PJRT_DEVICE") == "CPU":
    os.environ["XLA_FLAGS"] = (
        f"--xla_disable_hlo_passes=cpu-parallel-task-assigner {os.environ.get('XLA_FLAGS', '')}"
    )

import numpy as np
import torch
import torch_xla
import torch_xla.distributed.spmd as xs
import torch_xla.runtime as xr
from torch import Tensor
from torch_xla._internal import tpu
from torch_xla._internal.jax_workarounds import requires_jax
from torch_xla.core import xla_builder, xla_op_registry
from torch_xla.experimental import custom_kernel

XLAC = torch_xla._XLAC
LIBRARY = torch.library.Library("weft", "DEF")
# Neighbouring devices differ in the last, as ranks do elsewhere.
AXES = ("dp", "fsdp", "sp", "tp")
FLASH_BLOCK = 512

Spec = tuple[tuple[str, ...] | None, ...]
Function = TypeVar("Function", bound=Callable[..., Any])


def operator(function: Function) -> Function:
    name = function.__name__
    LIBRARY.define(torch.library.infer_schema(function, mutates_args=(), op_name=name))
    LIBRARY.impl(name, function, "CompositeImplicitAutograd")
    return function


def reply(value: object) -> Tensor:
    """An operator cannot return a string."""
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)


def is_real() -> bool:
    return bool(xr.device_type() == "TPU")


def slice_name() -> str:
    """Such as v3-8. Unless a variable has it, it comes from the metadata server."""
    name = os.environ.get("TPU_ACCELERATOR_TYPE") or tpu.get_tpu_env()["ACCELERATOR_TYPE"]
    if not name:
        raise RuntimeError("TPU_SKIP_MDS_QUERY is set, so set TPU_ACCELERATOR_TYPE too, as to v3-8")
    return str(name)


@operator
def workers() -> Tensor:
    """This host's place in its pod, which on a TPU VM the metadata server tells."""
    index, addresses = 0, []
    if names := os.environ.get("TPU_WORKER_HOSTNAMES"):
        index, addresses = int(os.environ.get("TPU_WORKER_ID", "0")), names.split(",")
    elif is_real() and len(addresses := tpu.get_worker_ips()) > 1:
        index = tpu.worker_id()
    name = slice_name() if is_real() else ""
    return reply({"index": index, "addresses": addresses, "slice": name})


@operator
def open_devices(cache_folder: str) -> Tensor:
    """On a pod, this waits for all hosts."""
    xr.use_spmd()
    # What varies comes as a tensor, so the compiler may fold every plain number.
    XLAC._set_xla_all_numbers_special_scalars(True)
    with suppress(OSError):
        Path(cache_folder).mkdir(parents=True, exist_ok=True)
    if has_cache := os.access(cache_folder, os.W_OK):
        xr.initialize_cache(cache_folder)
    torch_xla.device()
    return reply(
        {
            "version": torch_xla.__version__,
            "kind": slice_name() if is_real() else xr.device_type(),
            "is_real": is_real(),
            "count": xr.global_runtime_device_count(),
            "own": [int(name.split(":")[1]) for name in XLAC._xla_get_runtime_devices()],
            "has_cache": has_cache,
        }
    )


@operator
def arrange(sizes: list[int], in_float32: bool) -> None:
    """`sizes` are those of AXES."""
    xs.set_global_mesh(xs.Mesh(np.arange(math.prod(sizes)), tuple(sizes), AXES))
    sharding.cache_clear()
    # By default a TPU rounds the operands of any matmul to bfloat16.
    XLAC._xla_set_mat_mul_precision("highest" if in_float32 else "default")


def spec_of(cuts: str) -> Spec:
    return tuple(tuple(axes.split("+")) if axes else None for axes in cuts.split(","))


@cache
def sharding(cuts: str) -> Any:
    return xs.get_global_mesh().get_op_sharding(spec_of(cuts))


def fresh(x: Tensor) -> Tensor:
    """The same values with no annotation, since PyTorch/XLA's calls work in place."""
    return torch.view_copy(x, x.shape)


@operator
def constrain(x: Tensor, cuts: str) -> Tensor:
    result = fresh(x)
    XLAC._xla_mark_sharding(result, sharding(cuts))
    return result


@operator
def tie(tensors: list[Tensor]) -> list[Tensor]:
    results = [fresh(x) for x in tensors]
    XLAC._xla_optimization_barrier_(results)
    return results


@operator
def assemble(tiles: list[Tensor], shape: list[int], cuts: str) -> Tensor:
    """From a tile on the host for each of its devices."""
    whole: Tensor = XLAC._global_tensor_from_cpu_shards(tiles, sharding(cuts), shape)
    return whole


@operator
def tiles_of(x: Tensor) -> list[Tensor]:
    wait()
    return [tile for tile, _ in XLAC._get_local_shards([x])[0]]


@operator
def replace(x: Tensor, values: Tensor) -> None:
    """All that hold x now see these values, cut as they are."""
    XLAC._replace_xla_tensor(x, values)


@operator
def run() -> Tensor:
    """Starts on all that was traced. Counts the programs compiled so far."""
    torch_xla.sync()
    return reply({"compiled": XLAC._xla_counter_value("UncachedCompile") or 0})


@operator
def wait() -> None:
    XLAC._xla_wait_device_ops([])


@operator
def reinterpret(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The same bits as another type of that size, which Tensor.view does on the host."""
    result: Tensor = bitcast(dtype)(x)
    return result


@cache
def bitcast(dtype: torch.dtype) -> Any:
    target = xla_builder.Op.from_torch_type(dtype)
    return xla_op_registry.register(f"bitcast_{target}", lambda x: x.bitcast(target))


def on_each_device(kernel: Callable[..., Any], cuts: str, ranks: list[int], *inputs: Tensor) -> Any:
    """Runs a kernel on its device's rows and heads, with the tokens filled up to whole blocks.

    The inputs are [rows, heads, tokens, …], but for the last: the segments, [rows, tokens].
    `ranks` has each result's number of dimensions.
    """
    *by_head, segments = inputs
    tokens = segments.shape[1]
    filler = -tokens % FLASH_BLOCK
    pad = torch.nn.functional.pad
    padded = [pad(x, [0, 0] * (x.dim() - 3) + [0, filler]) for x in by_head]
    spec = (*spec_of(cuts), None, None)
    results = custom_kernel._shard_map(
        requires_jax(kernel),
        xs.get_global_mesh(),
        [*(spec[: x.dim()] for x in by_head), (spec[0], None)],
        [spec[:rank] for rank in ranks],
    )(*padded, pad(segments.int(), [0, filler], value=-1))
    return [x.narrow(2, 0, tokens) for x in results]


@operator
def flash(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor, scale: float, cuts: str
) -> list[Tensor]:
    """Causal attention by the Pallas kernel. Returns the output and the log-sum-exp."""

    def kernel(q: Tensor, k: Tensor, v: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        output, sums, largest = custom_kernel._fa_custom_forward_single_device(
            q, k, v, True, ids, ids, scale, None, [True]
        )
        return output, largest + sums.log()

    return list(on_each_device(kernel, cuts, [4, 3], q, k, v, segments))


@operator
def flash_backward(tensors: list[Tensor], scale: float, cuts: str) -> list[Tensor]:
    """From the output's gradient, q, k, v, the results of `flash`, and the segments."""

    def kernel(*local: Tensor) -> tuple[Tensor, ...]:
        *heads, log_sum_exp, ids = local
        shape = list(heads[0].shape)
        wanted = [True] * 3 + [False] * 7
        # The kernel's probabilities are exp(score - largest) / sum.
        sums = torch.ones_like(log_sum_exp)
        gradients = custom_kernel._fa_custom_backward_single_device(
            *heads, sums, log_sum_exp, ids, ids, None, True, scale, shape, shape, None, wanted
        )
        return tuple(gradients[:3])

    return list(on_each_device(kernel, cuts, [4, 4, 4], *tensors))
