#pragma once

#include <exception>

#include "weft/data/row_encoder.h"
#include "weft/data/sources/data_source.h"
#include "weft/data/sources/row_source.h"

namespace weft {

struct ReadOptions {
  Mapping columns;
  bool are_columns_optional = false;  ///< so a file that has none of them goes by its own
  std::string sample_by = "document";
  std::optional<int64_t> max_rows;
  std::string objective = "auto";
  /// For rows that could serve either objective: the one that the other settings imply, if any.
  std::string implied_objective;
  bool is_text_field = false;  ///< `columns` comes from `dataset_text_field`
};

struct OpenFile {
  int32_t index;
  std::unique_ptr<RowSource> source;
  std::optional<RowShape> shape;  ///< that of its first good row
};

struct FedRow {
  std::shared_ptr<const OpenFile> file;
  RawRow raw;
  bool is_part;              ///< of a long text
  std::exception_ptr fault;  ///< why it did not tell the file's shape
};

/// The rows of some files, in order, in rounds that are worth sharing among the cores.
class RowFeed {
 public:
  RowFeed(std::span<const DataFile> files, const ReadOptions& options, const RowEncoder& encoder,
          int threads)
      : files_(files), options_(options), encoder_(encoder), threads_(threads) {}

  /// Empty at the end. A file is not opened, nor downloaded, until a row of it is needed.
  std::vector<FedRow> next_round();

 private:
  std::optional<FedRow> next_row();
  RowShape shape_of(const Json& row, const std::string& file) const;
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

/// For work whose exceptions must wait their turn, or may not leave a parallel loop.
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
