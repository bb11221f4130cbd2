"""Long rows train in little memory: nothing holds all the scores, or all the logits."""

import json
import math
import random

import pytest

VOCABULARY = 55296
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "max_position_embeddings": 8192,
}


# At 10240 tokens, all the logits in float32 would take 2.3 GB.
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.slow_after(1)
def test_rows_past_the_models_positions_train_in_under_2_gb(weft, tmp_path, dtype):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    draw = random.Random(0)
    lengths = [10240, 16368]
    run = weft.train(
        model="config.json",
        dataset=weft.rows({"input_ids": draw.choices(range(100), k=n)} for n in lengths),
        max_length=max(lengths),
        total_batch_size=1,
        num_train_epochs=1,
        loss_chunk=1024,
        learning_rate=0.01,
        dtype=dtype,
    )
    assert run.series("tokens") == lengths
    first, second = run.series("loss")
    # Small random weights find all words equally likely, and one update favours those in use.
    assert first == pytest.approx(math.log(VOCABULARY), abs=0.05)
    assert 0 < second < first - 0.01
    assert all(0 < norm < math.inf for norm in run.series("grad_norm"))
    assert max(run.series("peak_memory_bytes")) < 2e9
