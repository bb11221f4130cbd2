#include "weft/data/tokenizing.h"

#include <atomic>
#include <future>

#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/data/examples.h"

namespace weft {
namespace {

/// A limit, so that a file with a different key in every row cannot exhaust memory.
constexpr size_t most_unused_columns = 100;
constexpr size_t most_remarks = 10;

struct Outcome {
  EncodedRow row;
  Names unused_columns;
  bool is_too_long = false;
  std::exception_ptr fault;
};

/// A row's running token counts, to report the effect of `max_length`.
struct Tally {
  int64_t tokens = 0;
  int64_t targets = 0;
  int64_t kept_targets = 0;
};

/// A text that comes in parts. If any part is bad, the examples from earlier parts are discarded.
struct LongText {
  TokenFileWriter::Mark start;
  std::optional<StreamEncoder> encoder;
  std::vector<TokenId> ids;  ///< not yet written
  bool is_open = false;
  Tally tally;
  std::exception_ptr fault;
};

RowLocation location_of(const FedRow& row) { return {row.file->index, row.raw.line, row.number}; }

int64_t longer_side(const EncodedExample& example) {
  return std::max(example.rejected, std::ssize(example.ids) - example.rejected);
}

class Tokenizing {
 public:
  Tokenizing(std::span<const DataFile> files, const TokenizeOptions& options,
             const RowEncoder& encoder, TokenFileWriter& writer)
      : files_(files), options_(options), encoder_(encoder), writer_(writer) {}

  RowReport run() && {
    RowFeed feed(files_, options_.reading, encoder_, threads_);
    for (std::vector<FedRow> round = feed.next_round(); !round.empty();) {
      auto ahead = std::async(std::launch::async, &RowFeed::next_round, &feed);
      take(round);
      activity_.update(fmt::format("tokenizing {}: {}, {}", files_[round.back().file->index].name,
                                   counted(report_.counts.rows, "row"), counted(tokens_, "token")));
      round = ahead.get();
    }
    return std::move(report_);
  }

 private:
  void take(const std::vector<FedRow>& round) {
    std::vector<Outcome> outcomes(round.size());
    // Rows after a fatal error are skipped, since each might take as long to fail.
    std::atomic<int64_t> fatal_row = INT64_MAX;
#pragma omp parallel for schedule(dynamic) num_threads(threads_)
    for (int64_t index = 0; index < std::ssize(round); ++index) {
      const FedRow& row = round[index];
      Outcome& outcome = outcomes[index];
      if (row.is_part || index > fatal_row) continue;
      outcome.fault = row.fault ? row.fault : attempt([&] { outcome = encode(row); });
      if (outcome.fault && !options_.skip_bad_rows) fatal_row = index;
    }
    for (size_t index = 0; index < round.size(); ++index) {
      note_file(round[index]);
      if (round[index].is_part) {
        take_part(round[index]);
      } else {
        take_whole(round[index], outcomes[index]);
      }
    }
  }

  Outcome encode(const FedRow& row) const {
    const Json columns = row.file->source->parse(row.raw);
    const RowShape& shape = *row.file->shape;
    Outcome outcome{encoder_.encode(columns, shape)};
    if (shape.use != RowUse::prompt) outcome.unused_columns = shape.unused_columns(columns);
    for (EncodedExample& example : outcome.row.examples) {
      // A text file may be a whole book, of which truncation would leave a page.
      if (options_.on_long_row == "truncate" && !row.file->source->is_text())
        example.may_split = false;
      if (options_.on_long_row == "drop" && !example.may_split) {
        outcome.is_too_long |= longer_side(example) > options_.max_length;
      } else {
        check_length(example, shape);
      }
    }
    return outcome;
  }

  void check_length(const EncodedExample& example, const RowShape& shape) const {
    const int64_t length = longer_side(example);
    if (shape.use == RowUse::prompt && length > limit_for(/*may_split=*/false)) {
      reject(
          "the prompt has {}, and max_length is {}.\nRaise it, or pass --on_bad_row skip to leave "
          "such rows out.",
          counted(length, "token"), options_.max_length);
    }
    const int64_t context = options_.context_length.value_or(INT64_MAX);
    if (example.may_split || length <= context) return;
    reject(
        "the row has {}, and the model's context length is {}.\nPass --on_bad_row skip to leave "
        "such rows out, or --max_length {} to cut them and lose their ends.",
        counted(length, "token"), format_count(context), context);
  }

  /// The length at which an example is split or truncated.
  int64_t limit_for(bool may_split) const {
    return may_split ? options_.max_length : options_.context_length.value_or(options_.max_length);
  }

  void note_file(const FedRow& row) {
    const OpenFile& file = *row.file;
    if (!row.fault) {
      report_.kinds.insert(file.shape->kind);
      report_.uses.insert(file.shape->use);
      report_.has_renamed_columns |= file.shape->is_renamed;
    }
    if (file.index < std::ssize(report_.units)) return;
    report_.units.resize(file.index + 1, std::string(file.source->unit()));
    report_.has_text_files |= file.source->is_text();
    for (const std::string& remark : file.source->remarks) {
      if (report_.remarks.size() < most_remarks) report_.remarks.push_back(remark);
    }
  }

  void take_whole(const FedRow& row, const Outcome& outcome) {
    if (outcome.fault) {
      count_bad(row, outcome.fault);
      return;
    }
    if (outcome.is_too_long) {
      ++report_.counts.rows;
      ++report_.counts.too_long;
      return;
    }
    for (const std::string& name : outcome.unused_columns) {
      if (report_.unused_columns.size() < most_unused_columns) report_.unused_columns.insert(name);
    }
    report_.has_chats |= outcome.row.is_chat;
    const std::vector<EncodedExample>& examples = outcome.row.examples;
    // One chat's examples share text, so `eval_split` must put them all in the same split.
    std::span<const int32_t> hashed;
    const bool is_rated = row.file->shape->use == RowUse::rated;
    if ((outcome.row.is_chat || is_rated) && examples.size() > 1) {
      report_.counts.chats_in_parts += is_rated ? 0 : 1;
      hashed = examples.back().ids;
    }
    Tally total;
    for (const EncodedExample& example : examples) {
      Tally tally;
      if (example.rejected > 0) {
        write_pair(row, example.view(), example.fields, tally);
      } else if (!is_rated && !example.fields.is_null()) {
        write_input(row, example, tally);
      } else {
        write(row, example.view(), example.may_split, tally, hashed, example.fields);
      }
      total = {std::max(total.tokens, tally.tokens), total.targets + tally.targets,
               total.kept_targets + tally.kept_targets};
    }
    count(total, !examples.empty() && examples.front().may_split);
  }

  void take_part(const FedRow& row) {
    if (!text_) text_.emplace(writer_.mark());
    if (!text_->fault) text_->fault = row.fault ? row.fault : attempt([&] { extend(*text_, row); });
    if (row.raw.continues) return;
    if (text_->fault) {
      count_bad(row, text_->fault);
      writer_.rewind(text_->start);
    } else {
      count(text_->tally, /*may_split=*/true);
    }
    text_.reset();
  }

  void extend(LongText& text, const FedRow& row) {
    if (row.file->shape->use != RowUse::usual || row.file->shape->kind != RowKind::text)
      reject("the row is a text of megabytes, which this objective cannot use.");
    const bool is_last = !row.raw.continues;
    const auto append = [&](const std::vector<TokenId>& ids) {
      text.ids.insert(text.ids.end(), ids.begin(), ids.end());
    };
    if (!text.encoder) text.encoder.emplace(encoder_.tokenizer(), threads_);
    const Json part = row.file->source->parse(row.raw);
    append(text.encoder->push(part.at("text").get_ref<const std::string&>()));
    if (is_last) append(text.encoder->finish());
    if (text.ids.empty() && !is_last) return;
    if (!std::exchange(text.is_open, true)) encoder_.open_text(text.ids);
    if (is_last) encoder_.close_text(text.ids);
    // Keep the last token back, since it decides which tokens close the text.
    const int64_t pieces = (std::ssize(text.ids) - 1) / options_.max_length;
    const int64_t ready = is_last ? std::ssize(text.ids) : pieces * options_.max_length;
    const std::span<const TokenId> ids(text.ids.data(), ready);
    check_vocabulary(ids, encoder_.tokenizer(), encoder_.vocabulary());
    write(row, {ids, ids}, /*may_split=*/true, text.tally);
    text.ids.erase(text.ids.begin(), text.ids.begin() + ready);
  }

  /// Splits or truncates at `max_length`, and keeps the pieces that have a target.
  void write(const FedRow& row, ExampleView whole, bool may_split, Tally& tally,
             std::span<const int32_t> hashed = {}, const Json& fields = {}) {
    const auto limit = static_cast<size_t>(limit_for(may_split));
    const size_t end = may_split ? whole.ids.size() : std::min(limit, whole.ids.size());
    for (size_t begin = 0; begin < end; begin += limit) {
      const size_t length = std::min(limit, end - begin);
      const ExampleView piece{whole.ids.subspan(begin, length),
                              whole.labels.subspan(begin, length)};
      const int64_t targets = piece.targets();
      if (targets > 0) writer_.add(piece, location_of(row), hashed, fields);
      tally.kept_targets += targets;
    }
    const bool goes_on = tally.tokens > 0 && !whole.ids.empty();
    tally.targets += whole.targets() + (goes_on ? 1 : 0);
    tally.tokens += std::ssize(whole.ids);
    tokens_ += static_cast<int64_t>(end);
  }

  /// A prompt or a text to classify has no targets, and counts as one.
  void write_input(const FedRow& row, const EncodedExample& example, Tally& tally) {
    const size_t length = std::min<size_t>(limit_for(false), example.ids.size());
    if (length == 0) return;
    writer_.add({std::span(example.ids).first(length), std::span(example.labels).first(length)},
                location_of(row), {}, example.fields);
    tally = {std::ssize(example.ids), 1, 1};
    tokens_ += static_cast<int64_t>(length);
  }

  /// Truncates each side at `max_length`, and keeps the pair if both sides still have a target.
  void write_pair(const FedRow& row, ExampleView pair, const Json& fields, Tally& tally) {
    EncodedExample cut;
    bool has_targets = true;
    for (const ExampleView& side : pair.sides()) {
      const size_t length = std::min<size_t>(limit_for(false), side.ids.size());
      const ExampleView kept{side.ids.first(length), side.labels.first(length)};
      has_targets &= kept.targets() > 0;
      // A reward model must see an answer's end.
      if (options_.reading.objective == "reward") has_targets &= length == side.ids.size();
      cut.rejected = std::ssize(cut.ids);
      cut.ids.insert(cut.ids.end(), kept.ids.begin(), kept.ids.end());
      cut.labels.insert(cut.labels.end(), kept.labels.begin(), kept.labels.end());
      tally.tokens = std::max(tally.tokens, std::ssize(side.ids));
    }
    // A pair with an empty answer is dropped anyway, so it loses no targets to truncation.
    if (std::ranges::all_of(pair.sides(), &ExampleView::targets)) tally.targets = pair.targets();
    if (!has_targets) return;
    writer_.add(cut.view(), location_of(row), {}, fields);
    tally.kept_targets = cut.view().targets();
    tokens_ += std::ssize(cut.ids);
  }

  void count(const Tally& tally, bool may_split) {
    RowCounts& counts = report_.counts;
    ++counts.rows;
    counts.lost_targets += tally.targets - tally.kept_targets;
    if (tally.kept_targets == 0) {
      ++counts.without_targets;
    } else if (tally.tokens > limit_for(may_split)) {
      ++(may_split ? counts.split : counts.cut);
    }
  }

  void count_bad(const FedRow& row, const std::exception_ptr& fault) {
    const int32_t file = row.file->index;
    try {
      std::rethrow_exception(fault);
    } catch (const TextSetupError&) {
      throw;
    } catch (const InputError& error) {
      if (!options_.skip_bad_rows) {
        const Origin origin{files_[file].name, report_.units[file], row.raw.line};
        // A message of several lines has its own remedy.
        const bool has_remedy = std::string_view(error.what()).find('\n') != std::string::npos;
        reject("{}: {}{}", origin.describe(), error.what(),
               has_remedy
                   ? ""
                   : "\nFix the row, or pass --on_bad_row skip to count such rows and go on.");
      }
      ++report_.counts.rows;
      if (report_.counts.bad++ == 0) report_.first_bad = {file, row.raw.line, error.what()};
    }
  }

  std::span<const DataFile> files_;
  const TokenizeOptions& options_;
  const RowEncoder& encoder_;
  TokenFileWriter& writer_;
  int threads_ = usable_cores();
  RowReport report_;
  std::optional<LongText> text_;
  int64_t tokens_ = 0;
  log::Activity activity_{"tokenizing"};
};

}  // namespace

RowReport tokenize(std::span<const DataFile> files, const TokenizeOptions& options,
                   const RowEncoder& encoder, TokenFileWriter& writer) {
  return Tokenizing(files, options, encoder, writer).run();
}

}  // namespace weft
