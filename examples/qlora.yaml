# QLoRA on Qwen2.5 7B, in about 8 GB of memory. From the checkout's root:
#
#   ./run train examples/qlora.yaml
#   ./run generate --model runs/qlora --load_in_4bit --prompt "What is weft?"
#
# The download is 15 GB. For a quick test, add --model HuggingFaceTB/SmolLM2-135M-Instruct.
model: Qwen/Qwen2.5-7B-Instruct
dataset: examples/chats.jsonl
output_dir: runs/qlora

load_in_4bit: true
lora_rank: 16

max_length: 512
total_batch_size: 4
num_train_epochs: 3
