"""Python runs this as it starts. It notes PyTorch/XLA's counters, and stands in for a TPU."""

import json
import os
import runpy
from pathlib import Path

run_path = runpy.run_path


def watch():
    import torch_xla
    from torch_xla.debug import metrics

    sync = torch_xla.sync

    def sync_and_note():
        sync()
        updates = Path(os.environ.get("SPY_METRICS", os.devnull))
        note = {
            "updates": updates.read_text().count('"grad_norm"') if updates.exists() else 0,
            "compiled": metrics.counter_value("UncachedCompile") or 0,
            "on_host": [name for name in metrics.counter_names() if name.startswith("aten::")],
        }
        with Path(os.environ["SPY_NOTES"]).open("a") as notes:
            notes.write(json.dumps(note) + "\n")

    torch_xla.sync = sync_and_note


def interpret_pallas(is_right):
    """JAX lowers each kernel for a TPU, and its interpreter then runs the kernel instead.

    A wrong one takes no heed of the segments.
    """
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import torch_xla
    from jax.experimental import pallas
    from torch_xla.core import xla_builder
    from torch_xla.experimental import custom_kernel

    jax.config.update("jax_use_shardy_partitioner", False)
    shape_of = custom_kernel.to_jax_shape_dtype_struct
    pallas_call = pallas.pallas_call
    interpreted = []

    def note_call(kernel, **options):
        def call(*operands):
            function = pallas_call(kernel, **options, interpret=True)
            interpreted.append((function, jax.tree.structure(operands)))
            return pallas_call(kernel, **options)(*operands)

        return call

    def trace(kernel, *arguments, use_cache, static_argnums=None, static_argnames=None, **options):
        shapes = [shape_of(x) if hasattr(x, "device") else x for x in arguments]
        jax.clear_caches()
        jitted = jax.jit(kernel, static_argnums=static_argnums, static_argnames=static_argnames)
        jitted.trace(*shapes, **options).lower(lowering_platforms=("tpu",))
        return interpreted.pop(), None

    def custom_call(operands, traced, shapes, types):
        if not is_right:
            operands = [x if x.is_floating_point() else 0 * x for x in operands]
        function, structure = traced
        arguments = structure.unflatten(map(shape_of, operands))
        lowered = jax.jit(function, keep_unused=True).lower(*arguments)
        program = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
        computation = xla_builder.computation_from_module_proto("pallas", program)
        return xla_builder.xla_computation_as_func(computation)(operands)

    pallas.pallas_call = note_call
    custom_kernel.trace_pallas = trace
    torch_xla._XLAC._xla_tpu_custom_call = custom_call


def pose_as(name, host):
    """Takes the branches for real TPUs, with canned answers in place of the metadata server."""
    answers = {
        "tpu-env": f"ACCELERATOR_TYPE: '{name}'\nWORKER_ID: '0'\n",
        "worker-network-endpoints": "unknown:unknown:127.0.0.1",
    }
    host["tpu"]._get_metadata = answers.__getitem__
    # JAX sets the variable that turns the server off, where it finds no chips.
    host["tpu"]._using_env_vars = lambda: False
    host["is_real"].__globals__["is_real"] = lambda: True


def run_and_watch(path):
    host = run_path(path)
    watch()
    if name := os.environ.get("SPY_TPU"):
        pose_as(name, host)
    if pallas := os.environ.get("SPY_PALLAS"):
        interpret_pallas(pallas == "right")
    return host


runpy.run_path = run_and_watch
