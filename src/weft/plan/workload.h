#pragma once

#include "weft/data/batching.h"
#include "weft/job/execution_plan.h"
#include "weft/job/frozen_models.h"
#include "weft/kernels/cuda/gpu_info.h"
#include "weft/kernels/xla/chips.h"
#include "weft/launch/cluster_hardware.h"
#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

namespace weft {

class PromptFile;

/// The lengths of a job's rows, in tokens.
struct RowSizes {
  /// Estimates what is shared from a few samples of `rows_per_step` rows.
  static RowSizes of(const Examples& examples, const PrefixSharing& sharing, int64_t rows_per_step,
                     bool is_shuffled);
  bool are_alike() const { return mean == static_cast<double>(longest) && shared == 0; }

  /// The tokens that one micro-batch of such rows computes.
  double computed(double rows, double length) const {
    return std::min(common, length) + rows * std::max(0.0, length - shared);
  }
  int64_t longest_computed() const { return std::min(longest, longest_pair); }

  int64_t longest = 0;
  double mean = 0;
  int64_t count = 0;
  int64_t sides = 1;  ///< 2 for preference pairs

  double shared = 0;  ///< a row's mean number of tokens in shared prefixes, `common` included
  double common = 0;  ///< the mean prefix that rows share, which each micro-batch computes once
  int64_t longest_pair = INT64_MAX;  ///< with its prompt counted once
};

/// The sequences that a job generates. Lengths are in tokens, and include the prompt.
struct GenerationSizes {
  static GenerationSizes of(const PromptFile& prompts, const GenerationSettings& settings,
                            const Architecture& model);
  /// For that many prompts of one length.
  static GenerationSizes of(int64_t prompts, int64_t length, const GenerationSettings& settings,
                            const Architecture& model);

  int64_t count = 0;
  int64_t longest = 0;
  double mean = 0;
  int64_t longest_prompt = 0;
  int64_t longest_wanted = 0;  ///< a chat may grow this long, as far as memory allows
};

/// What a plan assumes of each device.
struct Device {
  /// One rank's share of this machine's CPU.
  static Device cpu(int threads, int ranks);
  /// A GPU of the given model, or a generic one. Assumes eight per host, with a fast interconnect.
  static Device gpu(const GpuModel* gpu_model = nullptr);
  /// A TPU of the given generation, or a generic one.
  static Device tpu(const TpuModel* model);
  /// The device that this rank has claimed, in a job of that many ranks.
  static Device claimed(const ClusterHardware& hardware, int ranks);

  /// Adds the memory that this process still holds from reading its tokenizer and data.
  void add_what_is_allocated();
  /// Adds an estimate instead, for a process that has not read them.
  void add_tokenizer(int64_t vocabulary);

  bool is_cpu() const { return !is_gpu && !is_tpu; }

  bool is_gpu = false;
  bool is_tpu = false;
  const GpuModel* gpu_model = nullptr;
  const TpuModel* chip = nullptr;
  int threads = 1;
  bool multiplies_bfloat16 = true;
  double program_bytes;  ///< everything except tensors and NCCL's buffers
  int64_t most_tokens;   ///< a larger micro-batch is no faster
  int64_t most_loss_chunk;
  double margin;               ///< the fraction of the limit to leave free if possible
  double pass_tokens;          ///< the fixed cost of a pass over the weights, in tokens
  int per_host;                ///< ranks
  double flops_per_near_byte;  ///< FLOPs in the time to send one byte within a host
  double flops_per_far_byte;
  double flops_per_offloaded_byte = 0;
  /// FLOPs in the time to read one byte of device memory. If 0, `auto` keeps nothing extra.
  double flops_per_memory_byte = 0;
  double flops_per_second = 0;  ///< in a step's computation; 0 if unknown
  double host_room = 0;         ///< what `auto` may offload
};

/// Everything that a job's memory and communication depend on. It needs no weights or tokens.
struct Workload {
  Command command;
  Settings settings;
  Architecture model;
  MeshShape mesh;
  Device device;
  RowSizes rows;
  RowSizes eval_rows;  ///< for the evaluations during training
  GenerationSizes generated;
  std::vector<FrozenModel> frozen;

  /// Turns the sizes of the data's rows into those of what the method computes on. `shares` is
  /// whether a prompt is computed once for its samples.
  void add_method(bool shares);

  bool trains() const { return command == Command::train; }

  bool shares_prefixes() const { return rows.shared > 0 || eval_rows.shared > 0; }

  bool has_quantized_weights() const;
  /// As `Kernels::converts_weights` will say.
  bool kernels_convert_weights() const;

  /// A rank's non-tensor memory on this mesh.
  double program_bytes() const;

  /// The rows that the busiest rank gets in one step, or in a whole evaluation.
  int64_t rows_per_rank() const;
  /// The most rows in one of its micro-batches.
  int64_t most_rows_at_once() const {
    return std::min(settings.micro_batch_size.value_or(INT64_MAX), rows_per_rank());
  }
};

}  // namespace weft
