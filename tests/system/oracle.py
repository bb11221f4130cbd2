"""Training as transformers does it, one example at a time."""

import copy

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    get_scheduler,
)

torch.set_num_threads(1)


def forget_earlier_lengths(rotary, _):
    """Dynamic scaling would keep the frequencies of the last long example for a short one."""
    rotary.inv_freq = rotary.original_inv_freq.clone()
    rotary.max_seq_len_cached = rotary.original_max_seq_len


def model_class(config):
    is_wrapped = hasattr(config, "vision_config")
    return AutoModelForImageTextToText if is_wrapped else AutoModelForCausalLM


def unscale_sliding_layers(model):
    """OLMo 3 was trained with plain RoPE in the layers that have a window."""
    config = copy.deepcopy(model.config)
    theta = config.rope_parameters["rope_theta"]
    config.rope_parameters = {"rope_type": "default", "rope_theta": theta}
    rotary = type(model.model.rotary_emb)(config)

    def replace(_, inputs, named):
        angles = rotary(inputs[0], named["position_ids"])
        return inputs, named | {"position_embeddings": angles}

    for layer, kind in zip(model.model.layers, config.layer_types, strict=True):
        if kind == "sliding_attention":
            layer.register_forward_pre_hook(replace, with_kwargs=True)


def load(folder, strict=False, **changes):
    config = AutoConfig.from_pretrained(folder, **changes)
    # SDPA leaves out Gemma 2's soft cap, and the eager code adds Falcon's ALiBi twice.
    attention = "eager" if config.model_type in ("gemma2", "gpt_oss", "nemotron_h") else "sdpa"
    if config.model_type == "nemotron_h":
        # Its CPU code is wrong from the second chunk on, and has a floor that its kernels lack.
        config.chunk_size, config.time_step_min = 256, 1e-30
    model, report = model_class(config).from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        attn_implementation=attention,
        experts_implementation="eager",  # the others take no odd sizes
        output_loading_info=True,
    )
    if config.model_type == "olmo3":
        unscale_sliding_layers(model)
    for module in model.modules():
        if getattr(module, "rope_type", None) == "dynamic":
            module.register_forward_pre_hook(forget_earlier_lengths)
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    assert not (strict and report["unexpected_keys"])
    return model.eval()


def targets(example):
    return sum(label != -100 for label in example["labels"][1:])


def losses(model, examples):
    """Each example's share of the mean over all targets."""
    total = sum(map(targets, examples))
    for example in examples:
        ids, labels = (torch.tensor([example[name]]) for name in ("input_ids", "labels"))
        yield model(ids, labels=labels, use_cache=False).loss * (targets(example) / total)


@torch.no_grad()
def mean_loss(model, examples):
    return sum(loss.item() for loss in losses(model, examples))


def backward(model, examples):
    total = 0
    for loss in losses(model, examples):
        loss.backward()
        total += loss.item()
    return total


def train(
    model,
    examples,
    rows,
    updates,
    rate,
    *,
    schedule="linear",
    warmup=0,
    decay=0,
    clip=1,
    epsilon=1e-8,
):
    """Returns each update's figures, under their names in metrics.jsonl."""
    groups = [{"params": [], "weight_decay": decay}, {"params": [], "weight_decay": 0}]
    for name, weight in model.named_parameters():
        # As in Trainer, DoRA's magnitudes decay.
        is_vector = weight.dim() < 2 and "lora_magnitude" not in name
        groups[is_vector or name.endswith("bias")]["params"].append(weight)
    optimizer = torch.optim.AdamW(groups, lr=rate, eps=epsilon)
    scheduler = get_scheduler(schedule, optimizer, warmup, updates)
    batches = [examples[start : start + rows] for start in range(0, len(examples), rows)]
    history = {"loss": [], "grad_norm": [], "learning_rate": []}
    for update in range(updates):
        history["loss"].append(backward(model, batches[update % len(batches)]))
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip or float("inf"))
        history["grad_norm"].append(norm.item())
        history["learning_rate"].append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return history


@torch.no_grad()
def log_probs_before(model, prompt, completion):
    """[tokens of the completion, vocabulary]: the distribution that each of them comes from."""
    ids = torch.tensor([prompt + completion[:-1]])
    rope = getattr(model.config, "rope_parameters", None) or {}
    lengths = range(len(prompt), ids.size(1) + 1)
    if rope.get("rope_type") == "longrope":  # Phi-3 reads its text again when that grows long.
        logits = [model(ids[:, :length], use_cache=False).logits[0, -1] for length in lengths]
    elif rope.get("rope_type") == "dynamic":  # A cached key keeps the frequencies that it had.
        logits, cache = [], None
        for part in [ids[:, : len(prompt)], *ids[:, len(prompt) :].split(1, 1)][: len(lengths)]:
            output = model(part, past_key_values=cache, use_cache=True)
            logits, cache = [*logits, output.logits[0, -1]], output.past_key_values
    else:
        logits = list(model(ids, use_cache=False).logits[0, len(prompt) - 1 :])
    return torch.stack(logits).log_softmax(1)


def generation_errors(model, lines):
    """The largest error of `weft generate`'s log-probabilities, and how many of its tokens are not
    the likeliest."""
    error, others = 0, 0
    for line in lines:
        tokens = torch.tensor(line["completion_ids"])
        expected = log_probs_before(model, line["input_ids"], line["completion_ids"])
        own = expected.gather(1, tokens[:, None])[:, 0]
        error = max(error, (own - torch.tensor(line["logprobs"])).abs().max().item())
        others += (expected.argmax(1) != tokens).sum().item()
    return error, others
