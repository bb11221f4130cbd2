# GRPO on questions such as "A box has 12 pens, 7 hats, ... How many hats?". The model is never shown
# an answer: it samples 8 for each question, and learns from which are right and brief. From the
# checkout's root:
#
#   ./run train examples/grpo.yaml
#   ./run generate examples/grpo.yaml --model runs/grpo
#
# make_problems.py wrote the questions. docs/reinforcement-learning.md has the results.
model: HuggingFaceTB/SmolLM2-135M-Instruct
dataset: examples/boxes.jsonl
output_dir: runs/grpo

reward_funcs: [last_number, examples/functions.py:is_brief]
num_generations: 8
max_new_tokens: 20
stop: [".", "\n"] # Only the first sentence counts. This model would rarely stop by itself.
mask_truncated_completions: true # Otherwise it may learn to repeat numbers until it is cut off.

total_batch_size: 64 # completions, so 8 questions a step
max_steps: 60
learning_rate: 3.0e-5

eval_split: 100
eval_on_start: true
eval_steps: 10
num_generations_eval: 1
