#include "weft/model/config_reader.h"

#include <algorithm>
#include <limits>

#include "weft/base/error.h"

namespace weft {

ConfigReader::ConfigReader(Json config, std::string where)
    : config_(std::move(config)), where_(std::move(where)) {}

bool ConfigReader::has(const std::string& key) const {
  asked_->insert(path_ + key);
  return config_.contains(key) && !config_[key].is_null();
}

int64_t ConfigReader::size(const std::string& key, std::optional<int64_t> fallback) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key) || !config_[key].is_number_integer() || config_[key] < 1 ||
      config_[key] > std::numeric_limits<int32_t>::max()) {
    refuse(key, "a whole number from 1 to 2,147,483,647");
  }
  return config_[key];
}

int64_t ConfigReader::count(const std::string& key, int64_t fallback) const {
  if (!has(key)) return fallback;
  return config_[key] == 0 ? 0 : size(key);
}

double ConfigReader::number(const std::string& key, std::optional<double> fallback) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key) || !config_[key].is_number() || config_[key] < 0) {
    refuse(key, "a number that is not negative");
  }
  return config_[key];
}

double ConfigReader::positive(const std::string& key, std::optional<double> fallback) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key) || !config_[key].is_number() || config_[key] <= 0) refuse(key, "a positive number");
  return config_[key];
}

bool ConfigReader::flag(const std::string& key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!config_[key].is_boolean()) refuse(key, "true or false");
  return config_[key];
}

std::string ConfigReader::text(const std::string& key, std::optional<std::string> fallback) const {
  if (!has(key) && fallback) return *std::move(fallback);
  if (!has(key) || !config_[key].is_string()) refuse(key, "a string");
  return config_[key];
}

std::vector<int64_t> ConfigReader::token_ids(const std::string& key) const {
  std::vector<int64_t> ids;
  if (!has(key)) return ids;
  // Iterating over a single number visits that number.
  for (const Json& id : config_[key]) {
    if (!id.is_number_integer()) refuse(key, "a token id or a list of them");
    ids.push_back(id);
  }
  return ids;
}

Json ConfigReader::list(const std::string& key, bool (*is_valid)(const Json&),
                        std::string_view expected) const {
  if (!has(key)) return Json::array();
  if (!config_[key].is_array() || !std::ranges::all_of(config_[key], is_valid)) {
    refuse(key, fmt::format("a list of {}", expected));
  }
  return config_[key];
}

ConfigReader ConfigReader::section(const std::string& key) const {
  if (has(key) && !config_[key].is_object()) refuse(key, "an object");
  ConfigReader inner(has(key) ? config_[key] : Json::object(),
                     fmt::format("{}, in \"{}\"", where_, key));
  inner.path_ = path_ + key + '.';
  inner.asked_ = asked_;
  return inner;
}

ConfigReader ConfigReader::with_defaults(Json defaults) const {
  defaults.update(config_);
  ConfigReader filled = *this;
  filled.config_ = std::move(defaults);
  return filled;
}

void ConfigReader::require(const std::string& key, const Json& value) const {
  if (has(key) && config_[key] != value) {
    reject("{}: \"{}\" is {}, which weft does not implement. Use a model where it is {}.", where_,
           key, describe(config_[key]), value.is_null() ? "absent" : describe(value));
  }
}

void ConfigReader::refuse(const std::string& key, std::string_view expected) const {
  reject("{}: \"{}\" is {}; expected {}.", where_, key,
         has(key) ? describe(config_[key]) : "missing", expected);
}

void ConfigReader::reject_model(const std::string& cause) const { reject("{}: {}", where_, cause); }

}  // namespace weft
