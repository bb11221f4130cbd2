# DPO with LoRA, so that a small chat model prefers short answers. From the checkout's root:
#
#   ./run train examples/dpo.yaml
#   ./run eval examples/dpo.yaml --model runs/dpo
#
# The pairs are model-written. The learning rate is high because the dataset is tiny. To start from
# an SFT adapter, pass --model runs/lora.
model: HuggingFaceTB/SmolLM2-135M-Instruct
dataset: examples/pairs.jsonl
output_dir: runs/dpo

lora_rank: 16
beta: 0.1

total_batch_size: 4
num_train_epochs: 3
learning_rate: 1.0e-4
eval_split: 4
eval_strategy: epoch
