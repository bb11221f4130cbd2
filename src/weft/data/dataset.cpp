#include "weft/data/dataset.h"

#include "weft/base/format.h"
#include "weft/base/version.h"
#include "weft/data/prompt_encoder.h"

namespace weft {
namespace {

/// The last two extensions of a file name, which indicate its format.
std::string extensions_of(const Path& name) {
  return name.stem().extension().string() + name.extension().string();
}

/// The cache key: everything that affects the tokens, except the time. Null if any file is a pipe.
Json key_of(std::span<const DataFile> files, const DatasetOptions& options, const ModelText& text,
            const TokenCache& cache) {
  const auto& [reading, max_length, context_length, skip_bad_rows, on_long_row] =
      options.tokenizing;
  Json key = {full_version(),
              text.fingerprint(),
              options.vocabulary,
              options.scope.answers_only,
              options.scope.completions_only,
              max_length,
              context_length.value_or(0),
              skip_bad_rows,
              on_long_row.name(),
              reading.columns,
              reading.are_columns_optional,
              reading.sample_by,
              reading.max_rows.value_or(0),
              reading.objective,
              reading.implied_objective,
              reading.is_text_field,
              options.prompts != nullptr ? options.prompts->fingerprint() : Json()};
  for (const DataFile& file : files) {
    const auto content = cache.fingerprint(file, /*may_read=*/!reading.max_rows);
    if (!content) return nullptr;
    key.push_back(Json::array({extensions_of(file.name), *content, file.options_id}));
  }
  return key;
}

/// Adds the time to a key. Used only for tokens that may contain the time, so that other cache
/// entries stay valid on any day.
Json dated(Json key, const ModelText& text) {
  if (!key.is_null()) key.push_back(text.source().time);
  return key;
}

[[noreturn]] void refuse_as_empty(const Dataset& data, int64_t max_length) {
  const RowCounts& counts = data.report.counts;
  if (counts.rows == 0) reject("{} is empty. Give a dataset with at least one row.", data.name);
  if (counts.bad == counts.rows) {
    reject("every row of {} is bad. The first:\n{}", data.name, data.first_bad_row());
  }
  if (counts.too_long > 0) {
    reject("every row of {} is longer than max_length {}. Raise --max_length.", data.name,
           max_length);
  }
  if (counts.lost_targets > 0) {
    reject("no row of {} has a target within max_length {}. Raise --max_length.", data.name,
           max_length);
  }
  reject(
      "no row of {} has a token to learn: a text needs two tokens, and a chat needs an assistant "
      "turn.",
      data.name);
}

}  // namespace

std::string Dataset::first_bad_row() const {
  const auto& [file, line, fault] = report.first_bad;
  return fmt::format("{}: {}", Origin{part.files[file], report.units[file], line}.describe(),
                     fault);
}

Dataset read_dataset(std::string name, std::span<const DataFile> files,
                     const DatasetOptions& options, const ModelText& text,
                     const TokenCache& cache) {
  check_renamed_columns(options.tokenizing.reading.columns);
  Dataset data{std::move(name)};
  for (const DataFile& file : files) data.part.files.push_back(file.name);
  std::shared_ptr<const TokenFile>& tokens = data.part.tokens;
  Json key = key_of(files, options, text, cache);
  if (!key.is_null() && !options.overwrite_cache) {
    tokens = cache.find(key);
    if (!tokens) tokens = cache.find(dated(key, text));
  }
  data.was_cached = tokens != nullptr;
  if (!tokens) {
    TokenFileWriter writer(cache.writable_folder());
    const RowEncoder encoder(text, options.vocabulary, options.scope, options.prompts);
    data.report = tokenize(files, options.tokenizing, encoder, writer);
    if (writer.is_empty()) refuse_as_empty(data, options.tokenizing.max_length);
    const bool shows_time = data.report.has_chats && text.chat_template().uses_clock();
    const Path& finished = writer.finish({{"rows", data.report.to_json()}, {"dated", shows_time}});
    if (key != key_of(files, options, text, cache)) key = nullptr;  // changed while it was read
    tokens = cache.keep(finished, shows_time ? dated(key, text) : key, options.overwrite_cache);
  }
  data.report = RowReport::from_json(tokens->notes()["rows"]);
  data.shows_time = tokens->notes()["dated"];
  data.part.units = data.report.units;
  return data;
}

}  // namespace weft
