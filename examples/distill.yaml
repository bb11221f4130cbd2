# Distills SmolLM2-360M into 135M on the student's own answers to sums. The rows' references are
# only for the score. From the checkout's root:
#
#   ./run train examples/distill.yaml
#
# make_problems.py wrote the questions. docs/distillation.md has the results.
model: HuggingFaceTB/SmolLM2-135M-Instruct
teacher_model: HuggingFaceTB/SmolLM2-360M-Instruct
dataset: examples/sums.jsonl
output_dir: runs/distill

lmbda: 1
max_new_tokens: 32

total_batch_size: 16
max_steps: 60
learning_rate: 1.0e-4

reward_funcs: last_number
eval_split: 100
eval_on_start: true
eval_steps: 30
