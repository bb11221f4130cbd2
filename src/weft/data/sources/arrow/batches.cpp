// Reads Parquet and Arrow, one batch at a time. Rows are returned as JSON text, so that they
// outlive their batch and are parsed like rows from any other format.

#include <set>

#include <arrow/array/array_nested.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>

#include "weft/data/sources/arrow/row_writer.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/json_row.h"

namespace weft::sources {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

/// Gives null after the last batch.
using NextBatch = std::function<Batch()>;

class ArrowFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void check(const arrow::Status& status) {
  if (!status.ok()) throw ArrowFailure(status.message());
}

template <typename Value>
Value checked(arrow::Result<Value> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// A row group may be gigabytes, so it is read page by page and returned in small batches.
class ParquetBatches {
 public:
  explicit ParquetBatches(const Path& path) {
    parquet::ReaderProperties pages(arrow::system_memory_pool());
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties columns(/*use_threads=*/false);
    columns.set_pre_buffer(false);
    columns.set_arrow_extensions_enabled(true);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(path.string(), /*memory_map=*/false, pages));
    file_ = checked(builder.memory_pool(arrow::system_memory_pool())->properties(columns)->Build());
  }

  Batch operator()() {
    while (true) {
      if (Batch batch = group_ ? checked(group_->Next()) : nullptr) return batch;
      if (next_group_ == file_->num_row_groups()) return nullptr;
      file_->set_batch_size(rows_per_batch(next_group_));
      group_ = checked(file_->GetRecordBatchReader({next_group_++}));
    }
  }

 private:
  int64_t rows_per_batch(int index) const {
    constexpr int64_t batch_bytes = 4 << 20;
    const auto group = file_->parquet_reader()->metadata()->RowGroup(index);
    const int64_t row_bytes = group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1);
    return std::clamp<int64_t>(batch_bytes / std::max<int64_t>(row_bytes, 1), 1, 256);
  }

  std::shared_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<arrow::RecordBatchReader> group_;
  int next_group_ = 0;
};

/// Arrow's reader does not validate a file's offsets.
Batch validated(Batch batch) {
  if (batch) check(batch->ValidateFull());
  return batch;
}

/// The file is memory-mapped, so even a huge batch uses only the page cache.
NextBatch arrow_batches(const Path& path, Columnar format) {
  const auto file =
      checked(arrow::io::MemoryMappedFile::Open(path.string(), arrow::io::FileMode::READ));
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = arrow::system_memory_pool();
  options.use_threads = false;
  options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
  if (format == Columnar::arrow_stream) {
    return [reader = checked(arrow::ipc::RecordBatchStreamReader::Open(file, options))] {
      return validated(checked(reader->Next()));
    };
  }
  return [reader = checked(arrow::ipc::RecordBatchFileReader::Open(file, options)),
          index = 0]() mutable -> Batch {
    if (index == reader->num_record_batches()) return nullptr;
    return validated(checked(reader->ReadRecordBatch(index++)));
  };
}

class ColumnarFile final : public RowSource {
 public:
  ColumnarFile(const Path& path, std::string name, Columnar format)
      : name_(std::move(name)), format_(format) {
    naming_faults([&] {
      next_batch_ =
          format == Columnar::parquet ? ParquetBatches(path) : arrow_batches(path, format);
    });
  }

  std::optional<RawRow> next() override {
    while (!columns_ || index_ == columns_->length()) {
      if (!next_batch_) return std::nullopt;
      naming_faults([&] { read_batch(); });
    }
    ++row_;
    json_.clear();
    if (!write_row(*columns_, index_++, json_)) row_too_large(name_, unit(), row_);
    return RawRow{row_, padded_copy(json_)};
  }

  Json parse(const RawRow& row) const override { return parse_json_row(row.bytes); }

  bool is_text() const override { return false; }

  std::string_view unit() const override { return "row"; }

 private:
  void read_batch() {
    columns_.reset();
    index_ = 0;
    const Batch batch = next_batch_();
    if (!batch) {
      next_batch_ = nullptr;
      return;
    }
    if (row_ == 0) check_columns(*batch->schema());
    columns_ = checked(batch->ToStructArray());
  }

  void check_columns(const arrow::Schema& schema) const {
    std::set<std::string> seen;
    for (const std::string& column : schema.field_names()) {
      if (seen.insert(column).second) continue;
      reject("{} has the column {} twice.\nRename or remove one of them.", name_, excerpt(column));
    }
  }

  template <typename Work>
  void naming_faults(const Work& work) const {
    try {
      work();
    } catch (const ArrowFailure& failure) {
      damaged(failure.what());
    } catch (const parquet::ParquetException& failure) {
      damaged(failure.what());
    }
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    cause = cause.substr(0, std::min<size_t>(cause.find('\n'), 300));
    reject("cannot read the {} file {}: {}.\nIf it is cut short or damaged, copy it again.",
           format_ == Columnar::parquet ? "Parquet" : "Arrow", name_,
           cause.substr(0, cause.find_last_not_of(". ") + 1));
  }

  std::string name_;
  Columnar format_;
  NextBatch next_batch_;
  std::shared_ptr<arrow::StructArray> columns_;
  int64_t index_ = 0;  ///< in the batch
  int64_t row_ = 0;
  std::string json_;
};

}  // namespace
}  // namespace weft::sources

void weft_open_columnar(const weft::Path& path, const std::string& name,
                        weft::sources::Columnar format, std::unique_ptr<weft::RowSource>& rows) {
  rows = std::make_unique<weft::sources::ColumnarFile>(path, name, format);
}
