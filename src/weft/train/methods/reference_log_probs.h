#pragma once

#include "weft/job/job.h"
#include "weft/job/run_state.h"

namespace weft {

/// The reference model's precomputed log-probabilities for a job's pairs, so that the model need
/// not stay in memory. Every rank has all of them.
class ReferenceLogProbs {
 public:
  explicit ReferenceLogProbs(const Job& job);

  /// For the job's `train` or `eval`: [examples, 2], chosen and rejected; NaN where not known.
  const Tensor& table_of(const Examples& examples) const {
    return &examples == &job_.train ? train_ : eval_;
  }

  /// Collective. Reads what a checkpoint on rank 0's host has for the same data and reference.
  void read(const Path& checkpoint, const Mesh& mesh);

  /// The file that `read` looks for, as a map from name to contents.
  std::map<Path, std::string> files() const;

  /// Finds the pairs that still need scoring, for evaluation and for the rest of `run`, if given.
  /// Returns whether there are any.
  bool plan(const RunState* run);

  /// Collective. Scores those pairs with the reference model. Calls `is_stopped` between
  /// micro-batches, and returns false if it was stopped.
  bool compute(Decoder& model, const std::function<bool()>& is_stopped);

 private:
  struct Task {
    const Examples* examples;
    Tensor table;
    Rows rows;
  };

  std::string tensor_name(const Examples& examples) const;

  const Job& job_;
  Tensor train_;
  Tensor eval_;
  std::vector<Task> tasks_;
};

}  // namespace weft
