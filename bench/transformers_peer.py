"""Train with transformers on PyTorch as fast as that goes, and print each update as JSON.
Under torchrun the ranks share the model through FSDP2, and the rows."""

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import peft
import torch
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoModelForCausalLM

RANK, RANKS = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def shard(model: Any, options: argparse.Namespace) -> None:
    torch.distributed.init_process_group("gloo")
    policy = MixedPrecisionPolicy(getattr(torch, options.dtype), reduce_dtype=torch.float32)
    for module in [*model.model.layers, model]:
        fully_shard(module, mp_policy=policy, reshard_after_forward=not options.keep_weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--dataset", type=Path, required=True)
    parser.add_argument("--total_batch_size", type=int, required=True)
    parser.add_argument("--learning_rate", type=float, required=True)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], required=True)
    parser.add_argument("--keep_weights", action="store_true", help="for the backward pass")
    parser.add_argument("--lora_rank", type=int, default=0, help="for PEFT; 0 trains all weights")
    parser.add_argument("--mode", choices=["eager", "compiled"], default="eager")
    parser.add_argument("--param_dtype", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    # Frozen weights need no float32 copy, which autocast would only narrow again.
    stored = getattr(torch, options.dtype if options.lora_rank else options.param_dtype)
    model = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=stored, attn_implementation="sdpa"
    )
    if rank := options.lora_rank:
        config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
        model = peft.get_peft_model(model, config)
    model.eval()  # turns dropout off, as it is in weft
    if RANKS > 1:
        shard(model, options)
    if options.mode == "compiled":
        model.compile(dynamic=False)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=options.learning_rate, weight_decay=0, fused=True)
    rows = [json.loads(line)["input_ids"] for line in options.dataset.read_text().splitlines()]

    for batch in torch.tensor(rows).split(options.total_batch_size):
        start = time.perf_counter()
        own = batch[RANK::RANKS]
        with torch.autocast("cpu", torch.bfloat16, enabled=options.dtype == "bfloat16"):
            loss = model(input_ids=own, labels=own, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        rate = batch.numel() / (time.perf_counter() - start)
        if RANKS > 1:
            torch.distributed.all_reduce(loss := loss.detach() / RANKS)
        if RANK == 0:
            print(json.dumps({"loss": loss.item(), "tokens_per_second": rate}), flush=True)


if __name__ == "__main__":
    main()
