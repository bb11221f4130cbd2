#pragma once

#include "weft/data/batching.h"
#include "weft/model/architecture.h"
#include "weft/settings/settings.h"
#include "weft/train/plan/pace.h"

namespace weft {

/// The rows that a job works on, in tokens.
struct RowSizes {
  static RowSizes of(const Examples& examples);
  bool are_alike() const { return mean == static_cast<double>(longest); }

  int64_t longest = 0;
  double mean = 0;
  int64_t count = 0;
};

/// What a plan assumes of each device.
struct Device {
  /// This machine's CPU, as each of so many ranks has it.
  static Device cpu(int threads, int ranks);
  /// One of a cluster that is not at hand: eight to a host, with fast links inside that.
  static Device accelerator();

  /// For a process that has read its tokenizer and its data, and keeps some of that.
  void add_what_is_allocated();
  /// An estimate of that, for one that has not.
  void add_tokenizer(int64_t vocabulary);

  int threads = 1;
  bool multiplies_bfloat16 = true;
  double program_bytes;        ///< all but the tensors
  int64_t most_tokens;         ///< a larger micro-batch is no faster
  double pass_tokens;          ///< a pass over the weights costs as much as so many more tokens
  int per_host;                ///< ranks
  double flops_per_near_byte;  ///< what it computes while it sends a byte inside its host
  double flops_per_far_byte;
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

  /// Those of an update, or of a whole evaluation, that the busiest rank gets.
  int64_t rows_per_rank() const;
};

}  // namespace weft
