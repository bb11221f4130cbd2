#pragma once

#include "weft/data/batching.h"
#include "weft/job/execution_plan.h"
#include "weft/kernels/cuda/gpu_info.h"
#include "weft/kernels/xla/chips.h"
#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

namespace weft {

/// The rows that a job works on, in tokens.
struct RowSizes {
  static RowSizes of(const Examples& examples);
  bool are_alike() const { return mean == static_cast<double>(longest); }

  int64_t longest = 0;
  double mean = 0;
  int64_t count = 0;
  int64_t sides = 1;  ///< 2 for preference pairs
};

/// What a plan assumes of each device.
struct Device {
  /// This machine's CPU, as each of so many ranks has it.
  static Device cpu(int threads, int ranks);
  /// A GPU of that kind, if it is known. There are eight to a host, with fast links inside that.
  static Device gpu(const GpuModel* card = nullptr);
  /// A TPU of that generation, if it is known.
  static Device tpu(const TpuModel* model);
  /// What each rank of a job has here. `host_room` is its share of its host's memory.
  static Device claimed(int threads, int ranks, int64_t host_room);

  /// For a process that has read its tokenizer and its data, and keeps some of that.
  void add_what_is_allocated();
  /// An estimate of that, for one that has not.
  void add_tokenizer(int64_t vocabulary);

  bool is_cpu() const { return !is_gpu && !is_tpu; }

  bool is_gpu = false;
  bool is_tpu = false;
  const GpuModel* card = nullptr;
  const TpuModel* chip = nullptr;
  int threads = 1;
  bool multiplies_bfloat16 = true;
  double program_bytes;  ///< all but the tensors and the links between GPUs
  int64_t most_tokens;   ///< a larger micro-batch is no faster
  int64_t most_loss_chunk;
  double margin;               ///< the share of the limit that a choice leaves free where it can
  double pass_tokens;          ///< a pass over the weights costs as much as so many more tokens
  int per_host;                ///< ranks
  double flops_per_near_byte;  ///< what it computes while it sends a byte inside its host
  double flops_per_far_byte;
  double flops_per_offloaded_byte = 0;
  /// What it computes while it reads a byte of its memory. If 0, `auto` keeps nothing extra.
  double flops_per_memory_byte = 0;
  double host_room = 0;  ///< what `auto` may offload
};

/// All that a job's memory and traffic depend on. None of it takes weights or tokens to know.
struct Workload {
  Command command;
  Settings settings;
  Architecture model;
  MeshShape mesh;
  Device device;
  RowSizes rows;
  RowSizes eval_rows;  ///< of a training's evaluations

  bool trains() const { return command == Command::train; }

  /// What a rank holds beside its tensors, on this mesh.
  double program_bytes() const;

  /// Those of an update, or of a whole evaluation, that the busiest rank gets.
  int64_t rows_per_rank() const;
};

}  // namespace weft
