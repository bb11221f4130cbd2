#pragma once

#include "weft/model/sharing.h"
#include "weft/settings/settings.h"

namespace weft {

/// Throws an InputError that quotes the first rule with a bad regex or a bad axis.
void check_partition_rules(const MeshSettings& settings);

/// How the partition rules shard each weight of a model. A weight that no rule matches gets the
/// built-in sharding.
class Sharding {
 public:
  Sharding(const MeshSettings& settings, const Architecture& model);

  const SplitsByName& storage() const { return storage_; }

  /// Warns about rules that have no effect, or have more entries than a weight has dimensions.
  void warn() const;

  /// One line per weight, with its rule and rank 0's shard. No other rank has a larger shard.
  std::string table(const MeshShape& mesh) const;

 private:
  struct Choice {
    StoredTensor tensor;
    std::string rule;
  };

  SplitsByName storage_;
  std::vector<Choice> choices_;
  Names warnings_;
};

}  // namespace weft
