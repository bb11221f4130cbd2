"""Qwen2 in plain PyTorch, with none of transformers' overhead, and PEFT's LoRA on it."""

from typing import Any

import torch
from torch.nn import Linear, Module, ModuleList, RMSNorm, functional
from workloads import Workload


def rotated(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def attention(q: Any, k: Any, v: Any) -> Any:
    """Each is [rows, tokens, heads, head_dim]."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    result = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return result.transpose(1, 2)


class Block(Module):  # type: ignore[misc]
    def __init__(self, shape: Workload) -> None:
        super().__init__()
        self.head_dim = shape.hidden // shape.heads
        self.attention_norm = RMSNorm(shape.hidden, 1e-6)
        self.q = Linear(shape.hidden, shape.hidden)
        self.k = Linear(shape.hidden, shape.kv_heads * self.head_dim)
        self.v = Linear(shape.hidden, shape.kv_heads * self.head_dim)
        self.o = Linear(shape.hidden, shape.hidden, bias=False)
        self.mlp_norm = RMSNorm(shape.hidden, 1e-6)
        self.gate = Linear(shape.hidden, shape.mlp_width, bias=False)
        self.up = Linear(shape.hidden, shape.mlp_width, bias=False)
        self.down = Linear(shape.mlp_width, shape.hidden, bias=False)

    def forward(self, x: Any, cos: Any, sin: Any) -> Any:
        # One cast, where autocast would make one for each matmul.
        normed = self.attention_norm(x).bfloat16()
        q, k, v = (
            linear(normed).unflatten(-1, (-1, self.head_dim)) for linear in (self.q, self.k, self.v)
        )
        x = x + self.o(attention(rotated(q, cos, sin), rotated(k, cos, sin), v).flatten(2))
        normed = self.mlp_norm(x).bfloat16()
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Qwen(Module):  # type: ignore[misc]
    def __init__(self, shape: Workload) -> None:
        super().__init__()
        self.head_dim = shape.hidden // shape.heads
        self.embedding = torch.nn.Embedding(shape.vocabulary, shape.hidden)
        self.blocks = ModuleList(Block(shape) for _ in range(shape.layers))
        self.norm = RMSNorm(shape.hidden, 1e-6)
        for name, weight in self.named_parameters():
            torch.nn.init.normal_(weight, 1 if "norm" in name else 0, shape.deviation)

    def add_lora(self, rank: int, dropout: float) -> None:
        """The adapter is float32, as in weft and by PEFT's default. It needs autocast."""
        import peft

        targets = ["q", "k", "v", "o", "gate", "up", "down"]
        config = peft.LoraConfig(
            r=rank, lora_alpha=2 * rank, lora_dropout=dropout, target_modules=targets
        )
        peft.inject_adapter_in_model(config, self)
        for weight in self.parameters():
            if weight.requires_grad:
                weight.data = weight.data.float()
        for module in self.modules():
            # PEFT would widen each input, only for autocast to narrow it again.
            if hasattr(module, "cast_input_dtype_enabled"):
                module.cast_input_dtype_enabled = False

    def use_compiler(self) -> None:
        """Block by block, as torchtitan does, which takes seconds and not minutes."""
        for block in self.blocks:
            block.compile(dynamic=False)
        self.loss = torch.compile(self.loss, dynamic=False)  # type: ignore[method-assign]

    def loss(self, x: Any, labels: Any) -> Any:
        logits = functional.linear(self.norm(x), self.embedding.weight)
        return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())

    def forward(self, ids: Any) -> Any:
        pairs = torch.arange(0, self.head_dim, 2, device=ids.device) / self.head_dim
        angles = (torch.arange(ids.size(1), device=ids.device)[:, None] / 1e4**pairs).repeat(1, 2)
        cos, sin = angles[:, None].cos().bfloat16(), angles[:, None].sin().bfloat16()
        x = self.embedding(ids)
        for block in self.blocks:
            x = block(x, cos, sin)
        return self.loss(x, functional.pad(ids[:, 1:], (0, 1), value=-100))
