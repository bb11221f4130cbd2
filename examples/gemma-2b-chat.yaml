# Fine-tunes Gemma 2B on chats, with ring attention, and stops within 8 hours. The same command
# then goes on.
#
# This has not been run at size: the tests run these settings with a tiny model and other data.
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

# Four processes share each row's tokens, and pass their keys round a ring.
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
