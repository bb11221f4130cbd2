#include "weft/settings/dialects/translation.h"

#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/format.h"

namespace weft::dialects {
namespace {

std::vector<Entry> joined(std::vector<Entry> file, const std::vector<Entry>& flags) {
  file.insert(file.end(), flags.begin(), flags.end());
  return file;
}

/// As `Entry::value` has it.
Json as_strings(Json value) {
  if (value.is_structured()) {
    for (Json& item : value) item = as_strings(item);
  }
  return value.is_number() || value.is_boolean() ? Json(value.dump()) : value;
}

/// `max_length: null` means no limit, whereas `lora_alpha: null` means nothing.
bool has_a_meaning(const Entry& entry) {
  return entry.info != nullptr && !entry.info->respell(entry.value).is_null();
}

}  // namespace

std::optional<Entry> Section::peek(std::string_view key) const {
  const auto all = entries_ | std::views::reverse;
  const auto found = std::ranges::find(all, key, &Entry::key);
  return found == all.end() || found->value.is_null() ? std::nullopt : std::optional(*found);
}

std::optional<Entry> Section::take(std::string_view key) {
  known_.emplace_back(key);
  std::optional<Entry> entry = peek(key);
  std::erase_if(entries_, [&](const Entry& other) {
    if (other.key != key) return false;
    if (entry && !entry->is_flag && other.value != entry->value)
      job_->note(fmt::format("{} has no effect: the key is given again later.", other.where));
    return true;
  });
  return entry;
}

std::optional<Entry> Section::take_from_file(std::string_view key) {
  std::vector<Entry> flags = entries_;
  std::erase_if(flags, [&](const Entry& entry) { return !entry.is_flag || entry.key != key; });
  std::erase_if(entries_, [&](const Entry& entry) { return entry.is_flag && entry.key == key; });
  std::optional<Entry> entry = take(key);
  entries_ = joined(std::move(entries_), flags);
  return entry;
}

std::string Section::text(std::string_view key, const std::string& fallback) {
  const std::optional<Entry> entry = take(key);
  return entry ? job_->text_of(*entry) : fallback;
}

std::optional<double> Section::number(std::string_view key) {
  const std::optional<Entry> entry = take(key);
  return entry ? job_->number_of(*entry) : std::nullopt;
}

std::optional<bool> Section::truth(std::string_view key) {
  const std::optional<Entry> entry = take(key);
  if (!entry) return std::nullopt;
  const std::optional<bool> truth = truth_of(as_shown(entry->value));
  if (!truth) {
    job_->add_problem(*entry, fmt::format("{} is {}; expected true or false.", entry->where,
                                          describe(entry->value)));
  }
  return truth;
}

Names Section::list(std::string_view key) {
  const std::optional<Entry> entry = take(key);
  return entry ? job_->texts_of(*entry) : Names();
}

Section Section::section(std::string_view key) {
  const std::optional<Entry> entry = take(key);
  return entry ? job_->section_of(*entry) : Section(*job_, {});
}

void Section::override_in_file(const Entry& entry) {
  std::erase_if(entries_, [&](const Entry& own) { return !own.is_flag && own.key == entry.key; });
  entries_.insert(entries_.begin(), entry);
}

void Section::take_flags_of(Section& other) {
  std::ranges::copy_if(other.entries_, std::back_inserter(entries_), &Entry::is_flag);
  std::erase_if(other.entries_, std::mem_fn(&Entry::is_flag));
}

void Section::rename(KeyPairs pairs) {
  for (const auto& [key, setting] : pairs) {
    if (const std::optional<Entry> entry = take(key)) job_->set(setting, entry->value, *entry);
  }
}

void Section::drop(ForeignTable table) {
  std::ranges::move(keys_in(table), std::back_inserter(known_));
  std::vector<Entry> dropped;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.is_flag && entry.info != nullptr) return false;
    if (std::ranges::none_of(table, [&](const ForeignKeys& row) { return row.has(entry.key); }))
      return false;
    std::erase_if(dropped, [&](const Entry& earlier) { return earlier.key == entry.key; });
    if (!entry.value.is_null()) dropped.push_back(entry);
    return true;
  });
  for (const Entry& entry : dropped) {
    if (const auto refusal = refusal_of(entry, table, job_->command()))
      job_->add_problem(entry, *refusal);
  }
  for (std::string& note : notes_on_foreign_keys(dropped, table, job_->command()))
    job_->note(std::move(note));
}

void Section::drop_null_values() {
  std::erase_if(entries_,
                [](const Entry& entry) { return !entry.is_flag && entry.value.is_null(); });
}

void Section::pass_the_rest() {
  for (Entry& entry : std::exchange(entries_, {})) {
    if (entry.info == nullptr) {
      Entry named = entry_named(entry.key, entry.where, known_);
      entry.info = named.info;
      entry.problem = std::move(named.problem);
    }
    job_->keep(std::move(entry));
  }
}

void Section::refuse_the_rest() {
  for (const Entry& entry : std::exchange(entries_, {})) {
    if (entry.value.is_null()) continue;
    const std::optional<std::string> meant = misspelt(entry.key.substr(0, 100), known_);
    job_->add_problem(entry, fmt::format("{} is not a key that weft knows here.{}", entry.where,
                                         meant ? fmt::format(" The nearest is {}.", *meant) : ""));
  }
}

Translation::Translation(std::string_view title, const std::vector<Entry>& file,
                         const std::vector<Entry>& flags, Command command)
    : top(*this, joined(file, flags)),
      title_(title),
      file_(file.empty() ? "" : file.front().file),
      command_(command) {}

void Translation::set(const std::string& key, const Json& value, const Entry& source) {
  Entry entry = entry_named(key, source.where);
  entry.value = as_strings(value);
  entry.is_flag = source.is_flag;
  entry.file = source.file;
  entry.node.line = source.node.line;
  keep(std::move(entry));
}

Names Translation::texts_of(const Entry& entry) {
  Names texts;
  for (const Entry& item : items_of(entry)) texts.push_back(text_of(item));
  return texts;
}

void Translation::set_default(const std::string& key, const Json& value) {
  std::erase_if(defaults_, [&](const auto& earlier) { return earlier.first == key; });
  defaults_.emplace_back(key, as_strings(value));
}

void Translation::set_defaults(KeyPairs pairs) {
  for (const auto& [key, value] : pairs) set_default(key, value);
}

void Translation::keep(Entry entry) { entries_.push_back(std::move(entry)); }

std::optional<Entry> Translation::given(const std::string& key) const {
  std::optional<Entry> last;
  for (const Entry& entry : entries_) {
    if (has_a_meaning(entry) && entry.info->key == key &&
        (entry.is_flag || !last || !last->is_flag))
      last = entry;
  }
  return last;
}

std::string Translation::word(const std::string& key) const {
  const std::optional<Entry> entry = given(key);
  return entry && entry->value.is_string() ? lower_case(entry->value.get<std::string>()) : "";
}

void Translation::forget(const std::string& key, std::string_view reason) {
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.is_flag || entry.info == nullptr || entry.info->key != key) return false;
    if (!reason.empty()) note(fmt::format("{} has no effect: {}.", entry.key, reason));
    return true;
  });
}

void Translation::refuse(const Entry& entry, std::string_view reason) {
  if (!find_setting("dataset")->used_by(command_)) return;
  add_problem(entry, fmt::format("{} is {}, but {}.", entry.where, describe(entry.value), reason));
}

void Translation::add_problem(const Entry& entry, std::string message) {
  if (std::ranges::count(entries_, message, &Entry::problem) > 0) return;
  Entry& added = entries_.emplace_back(entry);
  added.info = nullptr;
  added.problem = std::move(message);
}

std::string Translation::text_of(const Entry& entry) {
  if (entry.value.is_string()) return entry.value;
  add_problem(entry, fmt::format("{} is {}; expected text.", entry.where, describe(entry.value)));
  return "";
}

std::optional<double> Translation::number_of(const Entry& entry) {
  const std::optional<double> number = weft::number_of(as_shown(entry.value));
  if (number && std::abs(*number) <= 1e15) return number;
  add_problem(entry,
              fmt::format("{} is {}; expected a number.", entry.where, describe(entry.value)));
  return std::nullopt;
}

Section Translation::section_of(const Entry& entry) {
  if (entry.value.is_object()) return {*this, parts_of(entry)};
  add_problem(entry, fmt::format("{} is {}; expected keys with values.", entry.where,
                                 describe(entry.value)));
  return {*this, {}};
}

std::vector<Entry> Translation::items_of(const Entry& entry) {
  return entry.value.is_array() ? parts_of(entry) : std::vector{entry};
}

bool Translation::gives(const std::string& key, bool as_flag) const {
  const SettingInfo& wanted = *find_setting(key);
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.is_flag == as_flag && has_a_meaning(entry) &&
           (entry.info == &wanted || entry.info->stands_for == key ||
            wanted.stands_for == entry.info->key);
  });
}

Translated Translation::finish() && {
  Names applied;
  for (const auto& [key, value] : defaults_) {
    if (gives(key, /*as_flag=*/false)) continue;
    forget(key);
    set(key, value, {.where = fmt::format("{}'s default for {}", title_, key)});
    // sample_by matters only for text files, which few jobs have.
    if (key != "sample_by" && find_setting(key)->used_by(command_) && !gives(key, /*as_flag=*/true))
      applied.push_back(fmt::format("{} {}", key, as_shown(value)));
  }
  // Problems are then listed in the file's order.
  std::ranges::stable_sort(entries_, {}, [&](const Entry& entry) {
    return std::pair(entry.file != file_, entry.is_flag ? 0 : entry.node.line);
  });
  Translated result;
  for (Entry& entry : entries_)
    (entry.is_flag ? result.flags : result.file).push_back(std::move(entry));
  result.notes = {fmt::format(
      "{} read as {}'s{}.{}", file_.empty() ? "the settings are" : file_ + " is", title_,
      applied.empty() ? "" : fmt::format(", with its defaults: {}", fmt::join(applied, ", ")),
      command_ == Command::train ? " --print_config shows the job in weft's keys." : "")};
  std::ranges::move(notes_, std::back_inserter(result.notes));
  return result;
}

}  // namespace weft::dialects
