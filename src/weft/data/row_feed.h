#pragma once

#include <exception>

#include "weft/data/row_encoder.h"
#include "weft/data/sources/data_source.h"
#include "weft/data/sources/row_source.h"

namespace weft {

struct ReadOptions {
  Mapping columns;
  bool are_columns_optional = false;  ///< ignore `columns` for a file that has none of them
  std::string sample_by = "document";
  std::optional<int64_t> max_rows;
  std::string objective = "auto";
  /// For rows that suit both SFT and DPO: the objective that the other settings imply, if any.
  std::string implied_objective;
  bool is_text_field = false;  ///< `columns` comes from `dataset_text_field`
};

struct OpenFile {
  int32_t index;
  std::unique_ptr<RowSource> source;
  int64_t rows = 0;
  std::optional<RowShape> shape;  ///< detected from the file's first good row
};

struct FedRow {
  std::shared_ptr<const OpenFile> file;
  RawRow raw;
  int64_t number;            ///< in its file, from 0
  bool is_part;              ///< the row is one part of a long text
  std::exception_ptr fault;  ///< why detecting the file's shape from this row failed
};

/// Yields the rows of some files in order, in rounds large enough to be worth tokenizing in
/// parallel.
class RowFeed {
 public:
  RowFeed(std::span<const DataFile> files, const ReadOptions& options, const RowEncoder& encoder,
          int threads)
      : files_(files), options_(options), encoder_(encoder), threads_(threads) {}

  /// Returns no rows at the end. A file is not opened or downloaded until one of its rows is
  /// needed.
  std::vector<FedRow> next_round();

 private:
  std::optional<FedRow> next_row();
  RowShape shape_of(const Json& row, const std::string& file) const;
  RowShape shape_with_answers(const Json& row, const std::string& file) const;
  std::string objective_for(const Json& row, const std::string& file) const;
  bool do_columns_apply(const Json& row) const;

  std::span<const DataFile> files_;
  const ReadOptions& options_;
  const RowEncoder& encoder_;
  int threads_;
  std::shared_ptr<OpenFile> file_;
  int32_t opened_ = 0;
  int64_t rows_ = 0;
  bool is_inside_text_ = false;
};

/// Runs `work` and returns its exception, if any. For errors that must be reported in row order, or
/// must not escape a parallel loop.
template <typename Work>
std::exception_ptr attempt(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace weft
