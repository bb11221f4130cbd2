#pragma once

#include <map>

#include "weft/model/decoder.h"
#include "weft/store/weight_files.h"

namespace weft {

/// A folder's tensors, matched to the weights that a model needs.
class StoredWeights {
 public:
  /// A missing tensor or a wrong shape is an InputError.
  StoredWeights(const Path& folder, const Architecture& model);

  /// The checks that one rank makes for all: warns of tensors that the model has no use for, and
  /// refuses a stored head that differs from the embedding which the config ties it to.
  void check_spare_tensors(const Architecture& model) const;

  /// The name and type under which the folder holds one of the model's tensors.
  const TensorInfo& find(const std::string& name) const { return matched_.at(name); }

  /// Reads this rank's pieces, and nothing else.
  void load_into(const Decoder& decoder) const;

 private:
  bool same_values(const TensorInfo& first, const TensorInfo& second) const;

  Path folder_;
  WeightReader reader_;
  std::map<std::string, TensorInfo> matched_;
  std::map<std::string, TensorInfo> spare_;
};

/// Writes the decoder's weights under those names and types, which are in the order of its
/// parameters. All ranks take part, a tensor at a time, and the first one writes.
void save_weights(const Decoder& decoder, const std::vector<TensorInfo>& tensors,
                  const Path& folder);

}  // namespace weft
