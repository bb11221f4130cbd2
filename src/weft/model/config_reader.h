#pragma once

#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <string>

#include <fmt/ranges.h>

#include "weft/base/json.h"

namespace weft {

/// How transformers 5 writes infinity, which JSON lacks.
inline Json json_infinity() { return {{"__float__", "Infinity"}}; }

/// Typed fields of a config.json. A null field counts as absent, and an invalid one is an
/// InputError that names the file and the field.
class ConfigReader {
 public:
  ConfigReader(Json config, std::string where);

  bool has(const std::string& key) const;
  bool is(const std::string& key, const Json& value) const {
    return has(key) && config_[key] == value;
  }

  /// A positive whole number.
  int64_t size(const std::string& key, std::optional<int64_t> fallback = {}) const;
  /// A number that is not negative.
  double number(const std::string& key, std::optional<double> fallback = {}) const;
  /// A number above zero.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, std::optional<std::string> fallback = {}) const;
  /// One token id or a list of them.
  std::vector<int64_t> token_ids(const std::string& key) const;
  /// A list whose items all pass the test; it is empty if it is absent.
  Json list(const std::string& key, bool (*is_valid)(const Json&), std::string_view expected) const;
  /// A nested object, which is empty if it is absent.
  ConfigReader section(const std::string& key) const;

  /// A reader with these defaults for missing fields. An explicit null stays null.
  ConfigReader with_defaults(Json defaults) const;

  /// A whole number that may be 0.
  int64_t count(const std::string& key, int64_t fallback) const;

  /// For an unsupported option: throws unless the field is absent or has this value.
  void require(const std::string& key, const Json& value) const;

  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const;

  /// Throws an InputError that starts with the file's name.
  [[noreturn]] void reject_model(const std::string& cause) const;

  /// Every key that this reader, or one made from it, was asked for, as in "rope_scaling.factor".
  const std::set<std::string>& asked() const { return *asked_; }

  /// Looks up `name`, the value of the field `key`, in `known`. Throws if it is not there.
  template <typename Value>
  Value choose(const std::string& key, const std::string& name,
               const std::map<std::string, Value>& known) const {
    const auto found = known.find(name);
    if (found != known.end()) return found->second;
    refuse(key, fmt::format("one that weft knows: {}", fmt::join(std::views::keys(known), ", ")));
  }

 private:
  Json config_;
  std::string where_;
  std::string path_;
  std::shared_ptr<std::set<std::string>> asked_ = std::make_shared<std::set<std::string>>();
};

}  // namespace weft
