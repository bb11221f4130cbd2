// A slice or a sample counts rows across all of a source's files, which are opened one by one.

#include "weft/data/source_rows.h"

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/data/row_changes.h"

namespace weft {
namespace {

/// A source's files, with the numbers of rows that are known so far.
class CountedFiles {
 public:
  explicit CountedFiles(std::vector<DataFile> files)
      : files_(std::move(files)), counts_(files_.size()) {}

  const DataFile& operator[](size_t index) const { return files_[index]; }
  size_t size() const { return files_.size(); }

  /// The rows of the first `files` files. Counting ends at `enough`.
  int64_t rows_in(size_t files, const std::string& sample_by, int64_t enough = INT64_MAX) {
    int64_t total = 0;
    for (size_t index = 0; index < files && total < enough; ++index) {
      Count& count = counts_[index];
      if (!count.is_exact && total + count.rows < enough) note(index, count_rows(index, sample_by));
      total += count.rows;
    }
    return total;
  }

  struct Count {
    int64_t rows = 0;
    bool is_exact = false;  ///< or else the file has at least that many
  };

  void note(size_t index, Count count) {
    if (!counts_[index].is_exact) counts_[index] = count;
  }

 private:
  Count count_rows(size_t index, const std::string& sample_by) const {
    const DataFile& file = files_[index];
    if (!std::filesystem::is_regular_file(file.fetch())) {
      reject("{} is a pipe, and its rows must be counted to select some.\nSave it as a file.",
             file.name);
    }
    const log::Activity activity("counting the rows of " + file.name);
    Count count{.is_exact = true};
    const std::unique_ptr<RowSource> source = file.open(sample_by);
    while (const std::optional<RawRow> row = source->next()) count.rows += row->continues ? 0 : 1;
    return count;
  }

  std::vector<DataFile> files_;
  std::vector<Count> counts_;
};

/// How often each row of a slice is taken: once, or as a sample of an exact size asks for.
class RowSampler {
 public:
  RowSampler() = default;
  RowSampler(int64_t rows, int64_t wanted)
      : rows_(rows), times_(rows > 0 ? wanted / rows : 0), extra_(rows > 0 ? wanted % rows : 0) {}

  /// Knuth's selection sampling. Its key is fixed, so that `seed` does not change the data.
  int64_t next() {
    const bool is_picked = extra_ > 0 && RandomKey(0).uniform(done_) * (rows_ - done_) < extra_;
    ++done_;
    extra_ -= is_picked ? 1 : 0;
    return times_ + (is_picked ? 1 : 0);
  }

 private:
  int64_t rows_ = 0;
  int64_t times_ = 1;
  int64_t extra_ = 0;
  int64_t done_ = 0;
};

class OptionRows final : public RowSource {
 public:
  OptionRows(std::shared_ptr<CountedFiles> files, size_t index, const SourceOptions& options,
             const std::string& sample_by)
      : files_(std::move(files)), index_(index), changes_(options) {
    if (options.selects_rows()) select(options, sample_by);
    if (wanted_.end <= 0) return;  // The file is not even downloaded.
    source_ = (*files_)[index].open(sample_by);
    remarks = source_->remarks;
  }

  std::optional<RawRow> next() override {
    if (repeats_ > 0) {
      --repeats_;
      return repeated_;
    }
    while (source_ && row_ < wanted_.end) {
      std::optional<RawRow> row = source_->next();
      if (!row) {
        files_->note(index_, {row_, /*is_exact=*/true});
        return std::nullopt;
      }
      const bool is_part = std::exchange(is_inside_text_, row->continues);
      if (!is_part) times_ = row_ >= wanted_.begin ? sampler_.next() : 0;
      if (!row->continues) files_->note(index_, {++row_});
      if (times_ == 0) continue;
      if (times_ == 1) return row;
      if (row->continues) {
        reject("sample would repeat a text of megabytes in {}.\nUse dataset_weights instead.",
               (*files_)[index_].name);
      }
      repeats_ = times_ - 1;
      return repeated_ = row;
    }
    return std::nullopt;
  }

  Json parse(const RawRow& row) const override { return changes_.apply(source_->parse(row)); }
  bool is_text() const override { return source_ && source_->is_text(); }
  bool is_table() const override { return source_ && source_->is_table(); }
  std::string_view unit() const override { return source_ ? source_->unit() : "line"; }

 private:
  void select(const SourceOptions& options, const std::string& sample_by) {
    const auto all_rows = [&] { return files_->rows_in(files_->size(), sample_by); };
    const Range slice = SplitSlice::parse(options.split).rows(all_rows);
    if (options.sample) {
      const int64_t rows = slice.overlap({0, all_rows()}).size();
      const double wanted = *options.sample < 1 ? *options.sample * rows : *options.sample;
      sampler_ = {rows, static_cast<int64_t>(wanted)};
    }
    const int64_t before = files_->rows_in(index_, sample_by, slice.end);
    wanted_ = slice.shifted(-before);
    for (int64_t row = slice.begin; options.sample && row < before; ++row) sampler_.next();
  }

  std::shared_ptr<CountedFiles> files_;
  size_t index_;
  RowChanges changes_;
  std::unique_ptr<RowSource> source_;
  Range wanted_{0, INT64_MAX};  ///< counted from this file's first row
  RowSampler sampler_;
  int64_t row_ = 0;
  int64_t times_ = 0;  ///< that the current row is taken
  bool is_inside_text_ = false;
  std::optional<RawRow> repeated_;
  int64_t repeats_ = 0;
};

}  // namespace

void apply_options(const SourceOptions& options, DataSource& source) {
  if (!options.selects_rows() && !options.changes_rows()) return;
  const auto files = std::make_shared<CountedFiles>(source.files);
  for (size_t index = 0; index < source.files.size(); ++index) {
    DataFile& file = source.files[index];
    file.options_id = to_bytes(Json::array({options.to_json(), index, files->size()}));
    file.open_with_options = [=](const std::string& sample_by) -> std::unique_ptr<RowSource> {
      return std::make_unique<OptionRows>(files, index, options, sample_by);
    };
  }
}

}  // namespace weft
