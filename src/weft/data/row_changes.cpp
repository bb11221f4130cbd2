#include "weft/data/row_changes.h"

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/data/fields.h"
#include "weft/data/messages.h"

namespace weft {
namespace {

constexpr std::string_view optional_columns = "input history system tools";
/// `keep` leaves them in, so that a row with an image is still refused.
constexpr std::string_view media_columns = "image images video videos audio audios";

[[noreturn]] void refuse_missing(const std::string& column, const Json& row) {
  std::vector<std::string> names;
  for (const auto& [name, value] : row.items()) names.push_back(name);
  if (find_field(row, column) != nullptr) reject("\"{}\" is null.", column);
  reject("\"{}\" is missing; the row's columns are {:?}.", column, fmt::join(names, ", "));
}

bool is_present(const Json& row, const std::string& column) {
  const Json* value = find_field(row, column);
  return value != nullptr && !value->is_null();
}

bool is_filled(const Json& row, const std::string& column) {
  return is_present(row, column) && text_of(*find_field(row, column)) != "";
}

/// The first format whose columns all have text, or else the one that loses the least.
const RowFormat& choose_format(const std::vector<RowFormat>& formats, const Json& row) {
  const RowFormat* possible = nullptr;
  for (const RowFormat& format : formats) {
    const auto all_are = [&](const auto& test) {
      return std::ranges::all_of(format.columns(),
                                 [&](const std::string& name) { return test(row, name); });
    };
    if (all_are(is_filled)) return format;
    const auto filled = [&](const RowFormat& each) {
      return std::ranges::count_if(each.columns(),
                                   [&](const std::string& name) { return is_filled(row, name); });
    };
    if (all_are(is_present) && (possible == nullptr || filled(format) >= filled(*possible)))
      possible = &format;
  }
  if (possible != nullptr) return *possible;
  refuse_missing(
      *std::ranges::find_if_not(formats.back().columns(),
                                [&](const std::string& name) { return is_present(row, name); }),
      row);
}

bool is_system_message(const Json& message) {
  if (!message.is_object()) return false;
  return std::ranges::any_of(std::array{"role", "from"}, [&](const char* key) {
    const Json* role = find_field(message, key);
    return role != nullptr && *role == "system";
  });
}

/// Moves each value to its new key. All are read first, since a new key may be another's old one.
void move_fields(Json& object, const SourceOptions::Mapping& old_keys) {
  const Json before = object;
  for (const auto& [key, old_key] : old_keys) object.erase(old_key);
  for (const auto& [key, old_key] : old_keys) {
    const Json* value = find_field(before, old_key);
    value != nullptr ? void(object[key] = *value) : void(object.erase(key));
  }
}

}  // namespace

RowChanges::RowChanges(SourceOptions options) : options_(std::move(options)) {
  for (const auto& [column, texts] : options_.format) {
    for (const std::string& text : texts) formats_[column].emplace_back(text);
  }
}

void RowChanges::rename(Json& row) const {
  for (const auto& [name, old_name] : options_.rename) {
    if (find_field(row, old_name) == nullptr && !is_among(name, optional_columns))
      refuse_missing(old_name, row);
  }
  if (!options_.rename.empty()) move_fields(row, options_.rename);
}

void RowChanges::format(Json& row) const {
  Json made = Json::object();
  for (const auto& [column, formats] : formats_) {
    made[column] = choose_format(formats, row).fill([&](const std::string& name) {
      return as_text(*find_field(row, name), name);
    });
  }
  row.update(made);
}

void RowChanges::change_message(Json& message) const {
  if (!message.is_object()) return;
  if (!options_.message_keys.empty()) move_fields(message, options_.message_keys);
  for (const char* key : {"role", "from"}) {
    const auto role = message.find(key);
    if (role == message.end() || !role->is_string()) continue;
    if (const auto found = options_.roles.find(*role); found != options_.roles.end())
      *role = found->second;
  }
}

void RowChanges::change_messages(Json& row) const {
  bool has_system = is_filled(row, "system");
  for (auto& [column, value] : row.get_ref<Json::object_t&>()) {
    if (!is_among(column, "messages conversations prompt completion chosen rejected")) continue;
    if (is_cell_of_messages(value) || is_among(column, "messages conversations"))
      value = parsed_cell(value).value_or(value);
    change_message(value);
    if (!value.is_array() || value.empty()) continue;
    for (Json& message : value) change_message(message);
    if (!is_system_message(value.front())) continue;
    if (options_.drop_system) {
      value.erase(0);
    } else {
      has_system = true;
    }
  }
  if (!has_system && !options_.default_system.empty()) row["system"] = options_.default_system;
}

Json RowChanges::apply(Json row) const {
  rename(row);
  format(row);
  if (!options_.message_keys.empty() || !options_.roles.empty() || options_.drop_system ||
      !options_.default_system.empty())
    change_messages(row);
  if (options_.keep.empty()) return row;
  Json kept = Json::object();
  for (const std::string& column : options_.keep) {
    if (const Json* value = find_field(row, column)) {
      kept[column] = *value;
    } else if (!is_among(column, optional_columns)) {
      refuse_missing(column, row);
    }
  }
  for (const auto& [column, value] : row.items()) {
    if (is_among(column, media_columns)) kept[column] = value;
  }
  return kept;
}

}  // namespace weft
