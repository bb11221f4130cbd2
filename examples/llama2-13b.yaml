# Extends Llama 2 13B's context from 4096 to 10240 tokens by RoPE scaling, on books, under Slurm.
#
# Not run at full scale: the tests run these settings with a tiny model and other data.
# The model is gated, so set HF_TOKEN. On the login node, in the checkout's root:
#
#   ./run train examples/llama2-13b.yaml --prepare_only
#   sbatch --nodes 8 --time 24:00:00 examples/train.slurm examples/llama2-13b.yaml
#
# The script saves a checkpoint before the time limit, and requeues the job. Weights, gradients and
# AdamW state take 208 GB, sharded over all ranks.
model: meta-llama/Llama-2-13b-hf
model_config:
  rope_scaling: {rope_type: linear, factor: 2.5}
dataset: emozilla/pg19
max_train_samples: 4000
max_length: 10240
output_dir: runs/llama2-13b

# Sequence parallelism over pairs of ranks, and FSDP across the pairs.
mesh: [1, -1, 1, 2]
gradient_checkpointing: true
loss_chunk: 1024

total_batch_size: 8
gradient_accumulation_steps: 4
max_steps: 1000
learning_rate: 2.0e-5
learning_rate_end: 2.0e-6
scheduler: cosine
warmup_steps: 20
adam_beta2: 0.95

eval_split: 16
eval_steps: 100
