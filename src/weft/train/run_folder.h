#pragma once

#include "weft/export/final_model.h"
#include "weft/export/push/uploader.h"
#include "weft/job/job.h"
#include "weft/report/best_evaluation.h"
#include "weft/report/dashboards.h"
#include "weft/report/metrics.h"
#include "weft/report/run_status.h"
#include "weft/train/resume.h"
#include "weft/train/saver.h"

namespace weft {

/// A run's outputs: its folder, dashboards and uploads. They outlive the process group, whose
/// timeouts are not meant for uploads. Only rank 0 has them.
struct RunOutputs {
  std::shared_ptr<OutputFolder> output;
  std::optional<Dashboards> dashboards;
  std::shared_ptr<Uploader> uploader;
  std::function<void()> prune;  ///< removes a checkpoint that was kept until its upload
};

/// Everything that a run writes into `output_dir`. Only rank 0 has one.
class RunFolder {
 public:
  /// Claims the folder and checks for free disk space, but changes nothing in it.
  RunFolder(RunOutputs& outputs, const Job& job, const ModelInput& model, const Start& start,
            bool has_chats);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const Path& path() const { return output_->path(); }
  int64_t model_bytes() const { return weights_.bytes(); }
  int64_t checkpoint_bytes() const { return checkpoint_bytes_; }
  const Uploader* uploader() const { return outputs_.uploader.get(); }

  /// Moves aside what the run supersedes, and starts its records.
  void begin();

  void end(bool is_finished);

  MetricsFile& metrics() { return *metrics_; }
  void check_claim() const { output_->check_claim(); }

  /// `samples` are those that the step has drawn, if any.
  void record_samples(int64_t step, const Json& samples) const;

  /// Adds the evaluation to the metrics. Returns whether it is the best so far.
  bool record(int64_t step, const Evaluation& evaluation);
  const BestEvaluation& best() const { return best_; }
  /// Whether `early_stopping_patience` has run out.
  bool should_stop_early() const;

  /// The best evaluation's checkpoint, after verifying its weights against their checksums.
  Path checked_best() const;

  /// Removes the checkpoints that need not be kept. No save may be in progress.
  void prune() const;

  /// Returns work that writes a snapshot of the weights and the optimizer's `moments`, with further
  /// `files`, and then removes older checkpoints if `may_prune`.
  Saver::Work checkpoint_writer(const RunState& state, const Names& moments, SmallFiles files,
                                bool may_prune) const;

  /// The snapshot's weights must already be rounded.
  void write_model(Snapshot& snapshot, const Mesh& mesh, const RunState& state) const;

 private:
  void find_superseded();
  void check_room() const;
  std::string earlier_metrics() const;
  void find_earlier_best();
  Retention retention() const;

  RunOutputs& outputs_;
  std::shared_ptr<OutputFolder> output_;
  Settings settings_;
  Start start_;
  FinalWeights weights_;
  SmallFiles model_files_;
  SmallFiles checkpoint_files_;
  int64_t checkpoint_bytes_;
  std::string repeatable_settings_;
  Retention retention_;
  BestEvaluation best_;
  BestEvaluation best_of_all_;  ///< with the evaluations whose checkpoints are gone
  Names superseded_;
  bool replaces_records_ = false;
  bool may_replace_model_ = false;
  std::optional<RunStatus> status_;
  std::optional<MetricsFile> metrics_;
};

}  // namespace weft
