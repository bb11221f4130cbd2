#pragma once

#include "weft/job/job.h"
#include "weft/job/run_state.h"

namespace weft {

/// The reference model's log-probabilities for a job's pairs, which take that model's place in
/// memory. Every rank has them all. A job without pairs has none, and nothing here does anything.
class Reference {
 public:
  explicit Reference(const Job& job);

  /// [examples, 2]: of the chosen and the rejected side; NaN where they are not known.
  const Tensor& for_training() const { return train_; }
  const Tensor& for_evaluation() const { return eval_; }

  /// Takes what a checkpoint on the first rank's host has for the same data. All ranks take part.
  void read(const Path& checkpoint, const Mesh& mesh);

  /// The file that `read` looks for, by its name.
  std::map<Path, std::string> files() const;

  /// Lists the pairs that evaluation and the rest of a run, if there is one, still lack.
  /// Returns whether there are any.
  bool plan(const RunState* run);

  /// Scores those with the reference model. All ranks take part, and ask `is_stopped` between
  /// their micro-batches; false if that cuts it short.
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
