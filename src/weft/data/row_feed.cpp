#include "weft/data/row_feed.h"

#include <ranges>

#include "weft/data/fields.h"
#include "weft/data/marks.h"
#include "weft/data/messages.h"
#include "weft/data/prompt_encoder.h"

namespace weft {
namespace {

constexpr size_t rows_per_thread = 2048;
constexpr size_t bytes_per_thread = size_t{2} << 20;
constexpr size_t most_bytes = size_t{32} << 20;
/// A file stays open until its rows are parsed.
constexpr int most_files = 64;

}  // namespace

std::vector<FedRow> RowFeed::next_round() {
  const size_t wanted_bytes = std::min(bytes_per_thread * threads_, most_bytes);
  std::vector<FedRow> round;
  for (size_t bytes = 0; bytes < wanted_bytes && round.size() < rows_per_thread * threads_;) {
    std::optional<FedRow> row = next_row();
    if (!row) break;
    bytes += row->raw.bytes.size();
    round.push_back(*std::move(row));
    if (round.back().file->index - round.front().file->index >= most_files) break;
  }
  return round;
}

/// A row may have both `messages` and a preference pair. `trl sft` and `trl dpo` would each train
/// on their own columns of it.
std::string RowFeed::objective_for(const Json& row, const std::string& file) const {
  if (options_.objective == "kto") return "auto";
  if (options_.objective == "distill") return "sft";
  if (options_.objective != "auto" || (!options_.columns.empty() && !options_.is_text_field))
    return options_.objective;
  const Json* messages = find_field(row, "messages");
  const auto is_side = [&](const char* name) {
    const Json* side = find_field(row, name);
    return side != nullptr && !side->is_null() && !side->is_boolean();
  };
  if (messages == nullptr || !is_side("chosen") || !is_side("rejected") ||
      !(messages->is_array() || is_cell_of_messages(*messages)) ||
      !is_answer(read_messages(*messages, "messages").back())) {
    return "auto";
  }
  if (!options_.implied_objective.empty()) return options_.implied_objective;
  throw TextSetupError(fmt::format(
      "{} has whole chats in \"messages\", and also \"chosen\" and \"rejected\".\nPass --objective "
      "sft to learn the chats, or --objective dpo to learn the preferences.",
      file));
}

bool RowFeed::do_columns_apply(const Json& row) const {
  const auto has = [&](const std::string& name) { return find_field(row, name) != nullptr; };
  const bool has_any = std::ranges::any_of(options_.columns | std::views::values, has);
  // TRL reads `dataset_text_field` (default "text") only from rows that match no other format.
  const bool is_default_field = options_.is_text_field && options_.columns.at("text") == "text";
  if (is_default_field && !has_any) return false;
  if (is_default_field || (options_.is_text_field && !has_any)) {
    const bool is_chat = (has("messages") || has("conversations")) &&
                         (!has_any || encoder_.text().has_chat_template());
    if (is_chat || has("input_ids") || (has("prompt") && has("completion")) ||
        (has("chosen") && has("rejected"))) {
      return false;
    }
  }
  return has_any || !options_.are_columns_optional;
}

RowShape RowFeed::shape_of(const Json& row, const std::string& file) const {
  const std::string& objective = options_.objective;
  const bool is_table = file_->source->is_table();
  if (objective == "grpo" ||
      (objective == "distill" && encoder_.prompts().has_answer(row, is_table) == false)) {
    return {RowKind::prompt_completion, {}, !options_.columns.empty(), is_table, RowUse::prompt};
  }
  RowShape shape = shape_with_answers(row, file);
  const Json* label = shape.kind == RowKind::classified ? nullptr : shape.find(row, "label");
  if (objective == "kto" && label == nullptr && shape.kind != RowKind::pair) {
    reject(
        "KTO needs an answer with a \"label\" of true or false, or a pair of chosen and "
        "rejected.\nName your columns with --columns, such as --columns label=is_good.");
  }
  if (objective == "kto" || (objective == "auto" && label != nullptr && is_true_or_false(*label)))
    shape.use = RowUse::rated;
  return shape;
}

RowShape RowFeed::shape_with_answers(const Json& row, const std::string& file) const {
  RowShape shape = detect_shape(row, do_columns_apply(row) ? options_.columns : Mapping(),
                                objective_for(row, file));
  shape.is_table = file_->source->is_table();
  // Unless the chat template uses `documents`, it is an ordinary unused column.
  if (shape.find(row, "documents") != nullptr &&
      !(encoder_.text().has_chat_template() &&
        encoder_.text().chat_template().mentions("documents"))) {
    shape.columns.erase("documents");
  }
  // These datasets often have a preformatted text column too, for models without a chat template.
  const bool is_chat = shape.kind == RowKind::alpaca || shape.kind == RowKind::sharegpt;
  if (is_chat && !shape.is_renamed && find_field(row, "text") != nullptr &&
      !encoder_.text().has_chat_template()) {
    return {RowKind::text, {{"text", "text"}}};
  }
  return shape;
}

std::optional<FedRow> RowFeed::next_row() {
  if (rows_ == options_.max_rows) return std::nullopt;
  std::optional<RawRow> raw;
  while (!file_ || !(raw = file_->source->next())) {
    file_.reset();
    if (opened_ == std::ssize(files_)) return std::nullopt;
    const DataFile& file = files_[opened_];
    file_ = std::make_shared<OpenFile>(opened_++, file.open(options_.sample_by));
  }
  const bool continues = raw->continues;
  FedRow row{file_, *std::move(raw), file_->rows,
             std::exchange(is_inside_text_, continues) || continues};
  if (!continues) ++rows_;
  if (!continues) ++file_->rows;
  if (!file_->shape) {
    row.fault = attempt(
        [&] { file_->shape = shape_of(file_->source->parse(row.raw), files_[file_->index].name); });
  }
  return row;
}

}  // namespace weft
