"""A plain PyTorch Llama, with Qwen2's biases and a tied head, and its training loop."""

import time
from typing import Any

import torch
from job import Job, Run
from torch.nn import Linear, Module, ModuleList, RMSNorm, functional


def turned(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


class Block(Module):  # type: ignore[misc]
    def __init__(self, job: Job, window: int) -> None:
        super().__init__()
        self.head_dim, self.window, self.soft_cap = job.head_dim, window, job.soft_cap
        self.attention_norm = RMSNorm(job.hidden, 1e-6)
        self.q = Linear(job.hidden, job.heads * job.head_dim)
        self.k = Linear(job.hidden, job.kv_heads * job.head_dim)
        self.v = Linear(job.hidden, job.kv_heads * job.head_dim)
        self.o = Linear(job.heads * job.head_dim, job.hidden, bias=False)
        self.mlp_norm = RMSNorm(job.hidden, 1e-6)
        self.gate = Linear(job.hidden, job.mlp_width, bias=False)
        self.up = Linear(job.hidden, job.mlp_width, bias=False)
        self.down = Linear(job.mlp_width, job.hidden, bias=False)

    def attend(self, q: Any, k: Any, v: Any) -> Any:
        if not self.window and not self.soft_cap:
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        k, v = (x.repeat_interleave(q.size(1) // x.size(1), 1) for x in (k, v))
        scores = q @ k.mT / self.head_dim**0.5
        if self.soft_cap:
            scores = self.soft_cap * (scores / self.soft_cap).tanh()
        places = torch.arange(q.size(2), device=q.device)
        behind = places[:, None] - places
        hidden = (behind < 0) | (behind >= (self.window or len(places)))
        return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ v

    def forward(self, x: Any, cos: Any, sin: Any) -> Any:
        normed = self.attention_norm(x)
        q, k, v = (
            product(normed).unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
            for product in (self.q, self.k, self.v)
        )
        attended = self.attend(turned(q, cos, sin), turned(k, cos, sin), v)
        x = x + self.o(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(Module):  # type: ignore[misc]
    def __init__(self, job: Job, deviation: float) -> None:
        super().__init__()
        self.head_dim = job.head_dim
        self.embedding = torch.nn.Embedding(job.vocabulary, job.hidden)
        windows = [job.window] + [0] * (job.layers - 1)
        self.blocks = ModuleList(Block(job, window) for window in windows)
        self.norm = RMSNorm(job.hidden, 1e-6)
        for name, weight in self.named_parameters():
            torch.nn.init.normal_(weight, 1 if "norm" in name else 0, deviation)

    def use_compiler(self) -> None:
        """Block by block, as torchtitan does, which takes seconds and not minutes."""
        for block in self.blocks:
            block.compile()
        self.summed_loss = torch.compile(self.summed_loss)  # type: ignore[method-assign]

    def summed_loss(self, x: Any, ids: Any) -> Any:
        logits = functional.linear(self.norm(x[:, :-1]), self.embedding.weight).flatten(0, 1)
        wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
        return functional.cross_entropy(wide, ids[:, 1:].flatten(), reduction="sum")

    def forward(self, ids: Any) -> Any:
        x = self.embedding(ids)
        pairs = torch.arange(0, self.head_dim, 2, device=ids.device) / self.head_dim
        angles = (torch.arange(ids.size(1), device=ids.device)[:, None] / 1e4**pairs).repeat(1, 2)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for block in self.blocks:
            x = block(x, cos, sin)
        return self.summed_loss(x, ids)


def train(model: Llama, job: Job, batches: list[Any], keeps_gradients: bool) -> Run:
    """Each update goes over all `batches`, which are [rows, tokens] on the model's device."""
    weights = list(model.parameters())
    groups = [
        {"params": [x for x in weights if x.dim() == 2], "weight_decay": job.weight_decay},
        {"params": [x for x in weights if x.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, job.learning_rate, eps=job.epsilon, fused=True)
    targets = sum(ids[:, 1:].numel() for ids in batches)
    run = Run()
    for step in range(job.steps):
        start = time.perf_counter()
        total: Any = 0
        for ids in batches:
            loss = model(ids) / targets
            loss.backward()
            total += loss.detach()
        if keeps_gradients and step == 0:
            run.gradients = {name: x.grad.clone() for name, x in model.named_parameters()}
        norm = torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()
        run.losses.append(total.item())  # This waits for the whole update.
        run.seconds.append(time.perf_counter() - start)
        run.gradient_norms.append(norm.item())
    return run
