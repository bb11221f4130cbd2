#include "weft/settings/reading.h"

#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {

void refuse_settings(const Names& problems) {
  constexpr size_t most_shown = 100;
  if (problems.size() == 1) reject("{}", problems.front());
  if (problems.empty()) return;
  reject("the settings have {}{}:\n{}", counted(std::ssize(problems), "problem"),
         problems.size() > most_shown ? ", which begin with" : "",
         fmt::join(problems | std::views::take(most_shown), "\n"));
}

void Reading::apply(const std::vector<Entry>& layer, bool is_flags) {
  refuse_settings(try_apply(layer, is_flags));
}

Names Reading::try_apply(const std::vector<Entry>& layer, bool is_flags) {
  Names problems;
  for (const Entry& entry : layer) {
    if (entry.info != nullptr) forget_what_gives_way_to(entry);
  }
  std::map<std::string, std::string> in_layer;
  for (const Entry& entry : layer) {
    if (!entry.problem.empty()) {
      problems.push_back(entry.problem);
      continue;
    }
    if (entry.info == nullptr) {
      std::erase_if(foreign_, [&](const Entry& earlier) { return earlier.key == entry.key; });
      foreign_.push_back(entry);
      continue;
    }
    const SettingInfo& info = *entry.info;
    const Json before = info.get(settings);
    try {
      info.assign(settings, info.respell(entry.value));
    } catch (const InputError& expected) {
      problems.push_back(fmt::format("{} is {}; expected {}.", entry.where, describe(entry.value),
                                     expected.what()));
      continue;
    }
    const auto [first, is_new] = in_layer.emplace(info.key, entry.where);
    // The variables of several --env add up.
    const bool overrides =
        is_flags && (!info.is_list || info.key == "env") && first->second == entry.where;
    if (!is_new && !overrides && before != info.get(settings)) {
      problems.push_back(fmt::format("{} contradicts {}. Give it once{}.", entry.where,
                                     first->second, info.is_list ? ", with a list" : ""));
    }
    given_[info.key] = {entry, is_flags};
  }
  return problems;
}

void Reading::forget_what_gives_way_to(const Entry& entry) {
  const SettingInfo& info = *entry.info;
  if (info.key == "model" && !settings.checkpoint_path.empty()) {
    notes.push_back(fmt::format("checkpoint_path has no effect: {} wins over it.", entry.where));
  }
  for (const SettingInfo& other : all_settings()) {
    if (other.key == info.stands_for || other.stands_for == info.key ||
        other.belongs_to == info.key) {
      forget(other.key);
    }
  }
}

std::string Reading::word(const std::string& key) const {
  const Json value = has(key) ? given_.at(key).entry.value : Json();
  return value.is_string() ? lower_case(value.get<std::string>()) : "";
}

void Reading::forget(const std::string& key) {
  find_setting(key)->assign(settings, nullptr);
  given_.erase(key);
}

}  // namespace weft
