#pragma once

#include "weft/store/weight_files.h"
#include "weft/train/inputs.h"
#include "weft/train/job.h"

namespace weft {

/// What the trained model's folder holds besides the weights' values. All of it is read before
/// training, so that nothing that happens to the source meanwhile can cost the run.
class FinalModel {
 public:
  FinalModel(const ModelInput& model, const Job& job);

  /// The type of most of the weights.
  DType dtype() const { return dtype_; }
  int64_t bytes() const;

  /// The other ranks call `help_save` meanwhile.
  void save(const Decoder& decoder, const Path& folder) const;
  static void help_save(const Decoder& decoder);

 private:
  std::vector<TensorInfo> tensors_;
  DType dtype_;
  std::map<std::string, std::string> files_;  ///< by name
};

}  // namespace weft
