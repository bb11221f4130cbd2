#pragma once

#include "weft/settings/entries.h"

namespace weft {

/// Settings while they are being read, with where each was given.
class Reading {
 public:
  Settings settings;
  Names notes;  ///< lines for the user, on what has no effect or another one than it says

  /// A later layer wins over an earlier one, also where they name a setting in different ways.
  void apply(const std::vector<Entry>& layer, bool is_flags);

  /// The entries of keys that are no setting: the last one of each.
  const std::vector<Entry>& foreign() const { return foreign_; }

  bool has(const std::string& key) const { return given_.contains(key); }
  bool is_flag(const std::string& key) const { return has(key) && given_.at(key).is_flag; }
  /// Whether the first key is a flag, and the second is not.
  bool wins(const std::string& key, const std::string& other) const {
    return is_flag(key) && !is_flag(other);
  }
  const std::string& where(const std::string& key) const { return given_.at(key).entry.where; }
  /// The value as it was spelt, in lower case; empty if none was given.
  std::string word(const std::string& key) const;

  /// Back to the default, as if it had not been given.
  void forget(const std::string& key);

 private:
  struct Given {
    Entry entry;
    bool is_flag;
  };

  void forget_what_gives_way_to(const Entry& entry);

  std::map<std::string, Given> given_;
  std::vector<Entry> foreign_;
};

}  // namespace weft
