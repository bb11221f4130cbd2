#pragma once

#include "weft/job/run_state.h"

namespace weft {

struct Architecture;
class ModelInput;

/// The Hub id of the model, or of an adapter's base; empty if it did not come from the Hub.
std::string hub_id_of(const ModelInput& model);

/// How a model was trained, and what it scored.
struct TrainingRecord {
  /// `folder` is that of the run or the checkpoint. Empty without a `run`.
  static std::optional<TrainingRecord> of(const Path& folder, const std::optional<RunState>& run);

  RunState run;
  Json scores = Json::object();  ///< the metrics of the step that the weights come from
};

/// A README.md in the Hub's model card format. It mentions Hub ids and file names, but no local
/// path.
std::string model_card(const std::string& title, const Architecture& model,
                       const std::string& hub_id, const std::optional<TrainingRecord>& training,
                       bool is_adapter);

/// The same for a GGUF file.
std::string gguf_card(const std::string& file_name, std::string_view quantization,
                      const Architecture& model, const std::string& hub_id,
                      const std::optional<TrainingRecord>& training);

}  // namespace weft
