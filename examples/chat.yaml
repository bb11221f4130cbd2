# Full fine-tuning (SFT) of a small chat model on facts about weft. From the checkout's root:
#
#   ./run train examples/chat.yaml
#   ./run generate --model runs/chat --prompt "What is weft?"
#
# The chats are model-written. The learning rate and epoch count are high so that the model
# memorizes this tiny dataset. For a real dataset, start from the defaults.
model: HuggingFaceTB/SmolLM2-135M-Instruct
dataset: examples/chats.jsonl
output_dir: runs/chat

total_batch_size: 8
num_train_epochs: 12
learning_rate: 3.0e-4
warmup_steps: 3
