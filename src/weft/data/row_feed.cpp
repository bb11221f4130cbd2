#include "weft/data/row_feed.h"

#include <ranges>

#include "weft/data/fields.h"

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

RowShape RowFeed::shape_of(const Json& row) const {
  const auto has = [&](const std::string& name) { return find_field(row, name) != nullptr; };
  const Mapping& renamed = options_.columns;
  const bool applies =
      !options_.are_columns_optional || std::ranges::any_of(renamed | std::views::values, has);
  RowShape shape = detect_shape(row, applies ? renamed : Mapping(), options_.objective);
  // Such data sets often bring their rows as text too, for models without a template.
  const bool is_chat = shape.kind == RowKind::alpaca || shape.kind == RowKind::sharegpt;
  if (is_chat && !shape.is_renamed && has("text") && !encoder_.text().has_chat_template()) {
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
    file_ = std::make_shared<OpenFile>(opened_++,
                                       open_rows(file.fetch(), file.name, options_.sample_by));
  }
  const bool continues = raw->continues;
  FedRow row{file_, *std::move(raw), std::exchange(is_inside_text_, continues) || continues};
  if (!continues) ++rows_;
  if (!file_->shape) {
    row.fault = attempt([&] { file_->shape = shape_of(file_->source->parse(row.raw)); });
  }
  return row;
}

}  // namespace weft
