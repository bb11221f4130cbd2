#include "weft/data/row_shape.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/data/fields.h"
#include "weft/data/marks.h"
#include "weft/data/messages.h"

namespace weft {
namespace {

struct Candidate {
  RowKind kind;
  Names required;
  Names optional;

  bool has(const std::string& column) const {
    return std::ranges::count(required, column) + std::ranges::count(optional, column) > 0;
  }
};

/// The optional columns of rows that may be chats.
Names with_chat_columns(Names names) {
  names.insert(names.end(), {"system", "tools", "documents", "chat_template_kwargs"});
  return names;
}

/// In order of precedence.
const std::array<Candidate, 9> candidates{{
    {RowKind::pair,
     {"chosen", "rejected"},
     with_chat_columns({"prompt", "instruction", "input", "history", "margin"})},
    {RowKind::tokens,
     {"input_ids"},
     {"attention_mask", "labels", "completion_mask", "assistant_masks", "loss_mask", "seq_lengths",
      "position_ids"}},
    {RowKind::messages, {"messages"}, with_chat_columns({"label"})},
    {RowKind::sharegpt, {"conversations"}, with_chat_columns({"label"})},
    {RowKind::prompt_completion, {"prompt", "completion"}, with_chat_columns({"label"})},
    {RowKind::alpaca, {"instruction", "output"}, with_chat_columns({"input", "history", "label"})},
    {RowKind::text, {"text"}, {}},
    {RowKind::classified, {"text", "label"}, {}},
    {RowKind::chosen,
     {"chosen", "rejected"},
     with_chat_columns({"prompt", "instruction", "input", "history"})},
}};

constexpr const char* known_columns =
    "chosen and rejected; input_ids; messages; conversations; prompt and completion; instruction "
    "and output; or text";

bool covers(const Candidate& candidate, const Mapping& renamed) {
  return std::ranges::all_of(renamed | std::views::keys,
                             [&](const std::string& column) { return candidate.has(column); });
}

RowShape shape_of(const Candidate& candidate, const Mapping& renamed) {
  RowShape shape{candidate.kind, renamed, !renamed.empty()};
  for (const Names* names : {&candidate.required, &candidate.optional}) {
    for (const std::string& name : *names) shape.columns.emplace(name, name);
  }
  return shape;
}

/// As in `--columns system=`.
bool is_left_out(const Mapping::value_type& column) {
  return column.second.empty() &&
         is_among(column.first, "system tools documents chat_template_kwargs label");
}

/// Finds optional columns under other tools' names, and drops columns that mean something else.
void adapt_optional_columns(RowShape& shape, const Json& row, const Mapping& renamed) {
  std::erase_if(shape.columns, is_left_out);
  for (const auto& [column, other] :
       {std::pair{"system", "system_prompt"}, {"tools", "functions"}, {"label", "kto_tag"}}) {
    if (!shape.columns.contains(column) || renamed.contains(column)) continue;
    std::string& name = shape.columns[column];
    if (find_field(row, name) == nullptr && find_field(row, other) != nullptr) name = other;
    const Json* value = find_field(row, name);
    const bool is_taken = std::ranges::count(renamed | std::views::values, name) > 0;
    const bool is_class =
        column == std::string_view("label") && value != nullptr && !may_be_rating(*value);
    if (is_taken || is_class) shape.columns.erase(column);
  }
}

/// Finds a pair's prompt under other tools' names, and drops the columns that these rows cannot
/// use.
void adapt_to_pairs(RowShape& shape, const Json& row) {
  const auto is_list = [&](const char* column) {
    const Json* value = shape.find(row, column);
    return value != nullptr && (value->is_array() || is_cell_of_messages(*value));
  };
  const auto has = [&](const std::string& name) { return find_field(row, name) != nullptr; };
  if (shape.columns["instruction"] == shape.columns["prompt"]) {
    shape.columns.erase("prompt");
    return;
  }
  const bool has_prompt = has(shape.columns["prompt"]);
  if (!has_prompt && !is_list("chosen")) {
    for (const char* name : {"messages", "conversations"}) {
      if (has(name)) shape.columns["prompt"] = name;
    }
  }
  for (const char* name : {"question", "query"}) {
    if (has(name) && !has(shape.columns["instruction"])) shape.columns["instruction"] = name;
  }
  if (has(shape.columns["prompt"])) {
    for (const char* column : {"instruction", "input", "history"}) shape.columns.erase(column);
  }
}

Names columns_of(const Json& row) {
  Names names;
  for (const auto& [name, value] : row.items()) names.push_back(name);
  return names;
}

std::string list_columns(const Json& row) {
  return row.empty() ? "none" : fmt::format("{:?}", fmt::join(columns_of(row), ", "));
}

/// The first column that matches one of `words`.
std::string first_named(const Json& row, std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    for (const std::string& name : columns_of(row)) {
      if (equals_ignoring_case(name, word)) return name;
    }
  }
  return {};
}

std::string suggest_pair(const std::string& first, const std::string& second) {
  return fmt::format("{}, or to put them in the chat template --columns {}",
                     shell_word(fmt::format("prompt={},completion={}", first, second)),
                     shell_word(fmt::format("instruction={},output={}", first, second)));
}

/// The `columns` setting that the row most likely needs; empty if none would preserve its meaning.
std::string suggest_columns(const Json& row) {
  if (row.contains("preferred_output") && row.contains("non_preferred_output"))
    return "prompt=input,chosen=preferred_output,rejected=non_preferred_output";
  Names texts;
  for (const auto& [name, value] : row.items()) {
    const bool is_list = value.is_array() && !value.empty();
    const auto has = [&](const char* key) { return find_field(value.front(), key) != nullptr; };
    if (is_list && value.front().is_object() && (has("role") || has("from")))
      return shell_word("messages=" + name);
    if (is_list && value.front().is_number_integer()) return shell_word("input_ids=" + name);
    if (value.is_string() && !equals_ignoring_case(name, "id") && !name.empty())
      texts.push_back(name);
  }
  const std::string prompt =
      first_named(row, {"prompt", "question", "instruction", "query", "problem", "input"});
  const std::string completion =
      first_named(row, {"completion", "answer", "response", "output", "solution", "target"});
  if (equals_ignoring_case(prompt, "instruction") && !completion.empty()) {
    const std::string input = first_named(row, {"context"});
    return shell_word("output=" + completion + (input.empty() ? "" : ",input=" + input));
  }
  if (!prompt.empty() && !completion.empty()) return suggest_pair(prompt, completion);
  const std::string body = first_named(row, {"content", "body", "document", "article", "sentence"});
  if (!body.empty()) return shell_word("text=" + body);
  if (!completion.empty() && !texts.empty() && texts[0] == completion)
    return shell_word("text=" + completion);
  if (texts.size() > 1) return suggest_pair(texts[0], texts[1]);
  return texts.empty() || texts[0] == prompt ? "" : shell_word("text=" + texts[0]);
}

}  // namespace

const Json* RowShape::find(const Json& row, const std::string& column) const {
  const auto name = columns.find(column);
  const Json* value = name != columns.end() ? find_field(row, name->second) : nullptr;
  return value == nullptr || value->is_null() ? nullptr : value;
}

const Json* RowShape::find_filled(const Json& row, const std::string& column) const {
  const Json* value = find(row, column);
  return value == nullptr || *value == "" ? nullptr : value;  // NOLINT(*-container-size-empty)
}

const Json& RowShape::get(const Json& row, const std::string& column) const {
  const std::string& name = columns.at(column);
  if (const Json* value = find(row, column)) {
    if (is_table && is_among(column, "completion output chosen rejected") && is_blank_text(*value))
      reject("\"{}\" is empty, which would teach the model to say nothing.", name);
    const bool is_request =
        column == "prompt" || (column == "instruction" && find_filled(row, "input") == nullptr);
    if (is_table && is_request && !columns.contains("chosen") && is_blank_text(*value))
      reject("\"{}\" is empty, so the answer has no prompt.", name);
    return *value;
  }
  if (find_field(row, name) != nullptr) reject("\"{}\" is null.", name);
  reject("\"{}\" is missing; the row's columns are {}.", name, list_columns(row));
}

std::string RowShape::text(const Json& row, const std::string& column) const {
  return as_text(get(row, column), columns.at(column));
}

Names RowShape::unused_columns(const Json& row) const {
  Names unused;
  for (const auto& [name, value] : row.get_ref<const Json::object_t&>()) {
    const auto is_this = [&](const std::string& column) {
      return find_field(row, column) == &value;
    };
    if (std::ranges::none_of(columns | std::views::values, is_this)) unused.push_back(name);
  }
  return unused;
}

void check_renamed_columns(const Mapping& renamed) {
  const auto fits = [&](const Candidate& candidate) { return covers(candidate, renamed); };
  if (std::ranges::any_of(candidates, fits)) return;
  reject(
      "columns names {}; expected the columns of one kind of row: {}.\n"
      "weft's name comes first, as in --columns prompt=question,completion=answer.",
      fmt::join(renamed | std::views::keys, " and "), known_columns);
}

RowShape detect_shape(const Json& row, const Mapping& renamed, std::string_view objective) {
  const auto has = [&](const std::string& name) { return find_field(row, name) != nullptr; };
  const Json* chosen = find_field(row, "chosen");
  const bool names_sides = renamed.contains("chosen") || renamed.contains("rejected");
  // `--columns prompt=question` alone means prompt and completion, if the row has a completion.
  const bool is_other =
      !names_sides && ((!renamed.empty() && (has("completion") || has("output"))) ||
                       (chosen != nullptr && chosen->is_boolean()));
  const auto serves = [&](RowKind kind) {
    if (kind == RowKind::classified) return objective == "classify" || objective == "reward";
    if (objective == "classify") return false;
    if (objective == "dpo" || objective == "reward") return kind == RowKind::pair;
    if (objective == "auto") return kind != RowKind::chosen && (kind != RowKind::pair || !is_other);
    // In a row that also has a preference pair, ShareGPT's turns are only the prompt.
    return kind != RowKind::pair &&
           (kind != RowKind::sharegpt || chosen == nullptr || !renamed.empty());
  };
  std::optional<RowShape> with_nulls;  // Reading the row will name the column that is null.
  std::optional<RowShape> first;
  for (const Candidate& candidate : candidates) {
    if (!covers(candidate, renamed) || !serves(candidate.kind)) continue;
    RowShape shape = shape_of(candidate, renamed);
    for (const auto& column : renamed) {
      if (!is_left_out(column) && !has(column.second)) shape.get(row, column.first);
    }
    if (candidate.kind != RowKind::classified) adapt_optional_columns(shape, row, renamed);
    if (candidate.has("chosen")) adapt_to_pairs(shape, row);
    if (objective != "reward") shape.columns.erase("margin");
    const auto present = [&](const std::string& name) { return shape.find(row, name) != nullptr; };
    if (std::ranges::all_of(candidate.required, present)) return shape;
    const auto named = [&](const std::string& name) { return has(shape.columns[name]); };
    if (!with_nulls && std::ranges::all_of(candidate.required, named)) with_nulls = shape;
    if (!first || first->kind == RowKind::pair) first = shape;
  }
  if (with_nulls) return *with_nulls;
  if (first && !renamed.empty()) return *first;
  if (objective == "classify") {
    reject(
        "a classifier needs text and label, and the row's columns are {}.\nName yours with "
        "--columns, such as --columns text=review,label=stars.",
        list_columns(row));
  }
  if (objective == "dpo" || objective == "reward") {
    reject(
        "the objective needs preference pairs, and the row's columns are {}; expected chosen and "
        "rejected.\nName yours "
        "with --columns, such as --columns chosen=better,rejected=worse.",
        list_columns(row));
  }
  const std::string columns = suggest_columns(row);
  reject("the row's columns are {}; expected {}.\n{}.", list_columns(row), known_columns,
         columns.empty() ? "Convert the rows to one of those, or name yours with --columns"
                         : "Name yours with --columns, such as --columns " + columns);
}

RowShape detect_prompt_shape(const Json& row, const Mapping& renamed) {
  for (const bool needs_answer : {true, false}) {
    for (const Candidate& candidate : candidates) {
      if (candidate.has("text") || candidate.kind == RowKind::chosen || !covers(candidate, renamed))
        continue;
      RowShape shape = shape_of(candidate, renamed);
      for (const auto& column : renamed) {
        if (!is_left_out(column) && find_field(row, column.second) == nullptr)
          shape.get(row, column.first);
      }
      adapt_optional_columns(shape, row, renamed);
      if (candidate.has("chosen")) adapt_to_pairs(shape, row);
      const auto is_there = [&](const std::string& name) {
        const Json* value = shape.find(row, name);
        return (value != nullptr && !value->is_boolean()) ||
               (!needs_answer && is_among(name, "completion output"));
      };
      if (std::ranges::all_of(candidate.required, is_there)) return shape;
    }
  }
  for (const char* column : {"messages", "prompt", "instruction", "input_ids"}) {
    const std::string name = renamed.contains(column) ? renamed.at(column) : column;
    if (find_field(row, name) != nullptr)
      reject("\"{}\" is {}.", name, describe(*find_field(row, name)));
  }
  const std::string prompt = first_named(row, {"question", "query", "problem", "input", "text"});
  const std::string answer = first_named(row, {"answer", "response", "solution", "target"});
  const std::string own = prompt.empty() ? "question" : prompt;
  reject(
      "the row's columns are {}; expected prompt, messages, instruction or input_ids.\nName yours "
      "with --columns, such as --columns {}.",
      list_columns(row),
      answer.empty() ? fmt::format("{}, or to put it in the chat template --columns {}",
                                   shell_word("prompt=" + own), shell_word("instruction=" + own))
                     : suggest_pair(own, answer));
}

}  // namespace weft
