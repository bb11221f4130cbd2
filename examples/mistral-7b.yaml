# Continued pretraining of Mistral 7B on 32 devices: 4 hosts with 8 ranks each.
#
# Not run at full scale: the tests run these settings with a tiny model and other data, on four
# ranks. A device is a GPU, or a CPU process with its share of the cores.
#
#   srun --nodes 4 --ntasks-per-node 8 build/weft train examples/mistral-7b.yaml
#
# Without Slurm, run this on each host, with --process_id from 0 to 3:
#
#   ./run train examples/mistral-7b.yaml --nproc 8 --num_processes 4 \
#       --coordinator_address host0:29500 --process_id 0
model: mistralai/Mistral-7B-v0.1
dataset: HuggingFaceFW/fineweb-edu
dataset_config: sample-10BT
max_train_samples: 1000000
max_length: 4096
packing: true
output_dir: runs/mistral-7b

# Tensor parallelism within groups of four ranks, and FSDP across the eight groups.
mesh: [1, -1, 4, 1]
gradient_checkpointing: true

total_batch_size: 8
gradient_accumulation_steps: 8
learning_rate: 2.0e-5
scheduler: wsd
warmup_steps: 100
weight_decay: 0.1
z_loss: 1.0e-4

eval_split: 256
eval_steps: 250
save_steps: 250
