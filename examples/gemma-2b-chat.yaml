# SFT of Gemma 2B with ring attention. It saves a checkpoint and stops within 8 hours; rerun the
# command to resume.
#
# Not run at full scale: the tests run these settings with a tiny model and other data.
# The model is gated, so set HF_TOKEN.
#
#   ./run train examples/gemma-2b-chat.yaml
model: google/gemma-2b-it
dataset: HuggingFaceH4/ultrachat_200k
dataset_train_split: train_sft
max_length: 8192
packing: true
output_dir: runs/gemma-2b-chat
training_time: 8h

# Sequence parallelism: each row's tokens are split over four processes.
nproc: 4
mesh: [1, 1, 1, -1]
attn_mechanism: ring
gradient_checkpointing: true

total_batch_size: 8
learning_rate: 2.0e-5
scheduler: cosine
warmup_steps: 0.03

eval_split: 200
eval_steps: 0.1
load_best_model_at_end: true
