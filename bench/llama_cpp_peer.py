"""Greedy generation with llama.cpp, for bench/generation.py. It needs llama-cpp-python and gguf."""

import ctypes
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import gguf
import llama_cpp as llama
import numpy
import torch
from safetensors.torch import load_file

PREFILL_TOKENS = 2048


def write_gguf(folder: Path, path: Path, precision: str) -> None:
    """A Llama model without a tokenizer, since the prompts are token ids."""
    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        own = names.get_name(name, try_suffixes=(".weight",))
        if count := heads.get(name.split(".")[-2]):  # Its RoPE rotates neighbours.
            tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        if tensor.dim() == 1:
            writer.add_tensor(own, tensor.float().numpy())
        elif precision == "f16":
            writer.add_tensor(own, tensor.half().numpy())
        else:
            raw = tensor.bfloat16().view(torch.uint8).numpy()
            writer.add_tensor(own, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def generate(
    path: Path, prompts: list[list[int]], new_tokens: int, flash: bool
) -> dict[str, object]:
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(os.fsencode(path), llama.llama_model_default_params())
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    options = llama.llama_context_default_params()
    options.n_seq_max = len(prompts)
    options.n_ctx = len(prompts) * (max(map(len, prompts)) + new_tokens)
    options.n_batch = PREFILL_TOKENS
    options.n_threads = options.n_threads_batch = len(os.sched_getaffinity(0))
    options.flash_attn_type = int(flash)
    batch = llama.llama_batch_init(PREFILL_TOKENS, 0, 1)

    def decode(context: Any, tokens: list[tuple[int, int, int]], wants_logits: bool) -> None:
        batch.n_tokens = len(tokens)
        for index, (sequence, position, token) in enumerate(tokens):
            batch.token[index], batch.pos[index] = token, position
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
            batch.logits[index] = wants_logits
        assert llama.llama_decode(context, batch) == 0

    # It maps the weights, and reads them only now.
    decode(
        llama.llama_init_from_model(model, llama.llama_context_default_params()), [(0, 0, 1)], True
    )
    context = llama.llama_init_from_model(model, options)
    start = time.perf_counter()
    texts = [list(prompt) for prompt in prompts]
    known = [(own, *each) for own, text in enumerate(texts) for each in enumerate(text[:-1])]
    for first in range(0, len(known), PREFILL_TOKENS):
        decode(context, known[first : first + PREFILL_TOKENS], False)
    for _ in range(new_tokens):
        decode(context, [(own, len(text) - 1, text[-1]) for own, text in enumerate(texts)], True)
        address = ctypes.cast(llama.llama_get_logits(context), ctypes.POINTER(ctypes.c_float))
        logits = numpy.ctypeslib.as_array(address, (len(texts), vocabulary))
        for text, token in zip(texts, logits.argmax(1).tolist(), strict=True):
            text.append(token)
    return {"seconds": time.perf_counter() - start, "first": texts[0][len(prompts[0]) :]}


def main() -> None:
    work = json.load(sys.stdin)
    path = Path(work["scratch"]) / f"{work['precision']}.gguf"
    if not path.exists():
        write_gguf(Path(work["model"]), path, work["precision"])
    print(json.dumps(generate(path, work["prompts"], work["new_tokens"], work["flash"])))


if __name__ == "__main__":
    main()
