# GRPO with a tool: the model learns to call `multiply` for products that it cannot work out. Only
# the final answer is rewarded. From the checkout's root:
#
#   ./run train examples/tools.yaml
#
# make_problems.py wrote the questions. docs/reinforcement-learning.md has the results.
model: ibm-granite/granite-4.0-350m
dataset: examples/crates.jsonl
output_dir: runs/tools

tools: examples/functions.py:multiply
max_tool_calling_iterations: 1
reward_funcs: last_number
num_generations: 4
max_new_tokens: 72
mask_truncated_completions: true

lora_rank: 16
total_batch_size: 32
max_steps: 20
learning_rate: 4.0e-5

eval_split: 100
eval_on_start: true
num_generations_eval: 2
