#pragma once

#include "weft/model/sharing.h"
#include "weft/settings/settings.h"

namespace weft {

/// Throws an InputError that quotes the first rule with a bad regex or a bad axis.
void check_partition_rules(const Settings& settings);

/// How the partition rules store each weight of a model. A weight that no rule matches is stored as
/// it is without rules.
class Sharding {
 public:
  Sharding(const Settings& settings, const Architecture& model);

  const SplitsByName& storage() const { return storage_; }

  /// Of rules that match no weight, or have more entries than a weight has dimensions.
  void warn() const;

  /// A line for each weight, with its rule and the first rank's piece, which is a largest one.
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
