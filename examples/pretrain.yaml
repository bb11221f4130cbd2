# Pretrains a byte-level Llama with 0.9M parameters on weft's own source code and docs. It
# needs no download, and takes a few minutes on a laptop. From the checkout's root:
#
#   ./run train examples/pretrain.yaml
#   ./run generate --model runs/pretrain --prompt "  const auto " --temperature 0.7
#
# With a config.json as the model, the weights are randomly initialized from `seed`. The tokenizer
# is in the same folder. To train on other text, pass --dataset book.txt.
model: examples/tiny-llama/config.json
dataset: ["src/**/*.h", "src/**/*.cpp", "docs/*.md"]
output_dir: runs/pretrain

max_length: 256
total_batch_size: 8
max_steps: 1200

learning_rate: 3.0e-3
scheduler: wsd
warmup_steps: 50
decay_steps: 0.3
adam_beta2: 0.95
weight_decay: 0.1

eval_split: 0.02
eval_steps: 200
logging_steps: 100
