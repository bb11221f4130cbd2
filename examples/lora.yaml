# The same job as chat.yaml, with LoRA. From the checkout's root:
#
#   ./run train examples/lora.yaml
#   ./run generate --model runs/lora --prompt "What is weft?"
#   ./run export runs/lora runs/lora-merged --merge
#
# The learning rate and epoch count are high so that the model memorizes this tiny dataset.
model: HuggingFaceTB/SmolLM2-135M-Instruct
dataset: examples/chats.jsonl
output_dir: runs/lora

lora_rank: 16
lora_dropout: 0.05

total_batch_size: 8
num_train_epochs: 12
learning_rate: 2.0e-3
warmup_steps: 3
