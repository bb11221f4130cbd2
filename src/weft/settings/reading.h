#pragma once

#include "weft/settings/entries.h"

namespace weft {

/// Settings while they are being parsed, with the place where each was given.
class Reading {
 public:
  Settings settings;
  Names notes;  ///< messages about settings that have no effect, or an unexpected one

  /// A later layer overrides an earlier one, even if they give a setting under different keys.
  void apply(const std::vector<Entry>& layer, bool is_flags);
  /// Like `apply`, but returns a message for each entry that is wrong, and does not throw.
  Names try_apply(const std::vector<Entry>& layer, bool is_flags);

  /// The entries for other tools' keys. Only the last entry of each key is kept.
  const std::vector<Entry>& foreign() const { return foreign_; }

  bool has(const std::string& key) const { return given_.contains(key); }
  bool is_flag(const std::string& key) const { return has(key) && given_.at(key).is_flag; }
  /// Whether `key` was given as a flag and `other` was not.
  bool wins(const std::string& key, const std::string& other) const {
    return is_flag(key) && !is_flag(other);
  }
  const std::string& where(const std::string& key) const { return given_.at(key).entry.where; }
  /// The value as it was spelt, in lower case; empty if none was given.
  std::string word(const std::string& key) const;

  /// Resets the setting to its default, as if it had not been given.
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

/// Throws an InputError that lists the problems, if there are any.
void refuse_settings(const Names& problems);

}  // namespace weft
