#include "weft/data/row_source.h"

#include <algorithm>
#include <array>
#include <deque>
#include <fstream>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view blanks = " \t\r\n";

bool is_blank(std::string_view line) { return line.find_first_not_of(blanks) == line.npos; }

/// Lines without a byte-order mark, each ending in "\n" unless the file's last does not.
class Lines {
 public:
  explicit Lines(const Path& path) : path_(path), stream_(path, std::ios::binary) {
    if (!stream_) {
      reject("cannot read the data file {}: {}.\nGive the path of a JSON Lines or text file.",
             path.string(), system_error_text());
    }
    read_ahead();
  }

  /// What `next` will return; null at the end.
  const RawRow* peek() const { return ahead_.empty() ? nullptr : &ahead_.front(); }

  std::optional<RawRow> next() {
    if (ahead_.empty()) return std::nullopt;
    RawRow line = std::move(ahead_.front());
    ahead_.pop_front();
    if (ahead_.empty()) read_ahead();
    return line;
  }

  /// The first few hundred bytes, without taking them.
  std::string beginning() {
    std::string bytes;
    for (size_t index = 0; index < ahead_.size() && bytes.size() < 256; ++index) {
      bytes.append(ahead_[index].bytes, 0, 256);
      read_ahead();
    }
    return bytes;
  }

  void skip_blank_lines() {
    while (peek() != nullptr && is_blank(peek()->bytes)) next();
  }

 private:
  void read_ahead() {
    if (taken_ == run_.size() && !read_run()) return;
    const size_t end = std::min(run_.find('\r', taken_), run_.size() - 1) + 1;
    ahead_.push_back({++count_, run_.substr(taken_, end - taken_)});
    if (run_[end - 1] == '\r') ahead_.back().bytes.back() = '\n';
    taken_ = end;
  }

  /// Up to the next LF, which is several lines where they end in CR alone.
  bool read_run() {
    taken_ = 0;
    run_.clear();
    std::getline(stream_, run_);
    if (stream_.bad()) reject("cannot read {}: {}.", path_.string(), system_error_text());
    if (count_ == 0 && run_.starts_with("\xEF\xBB\xBF")) run_.erase(0, 3);
    if (!stream_.eof() && !run_.ends_with('\r')) run_ += '\n';
    return !run_.empty();
  }

  Path path_;
  std::ifstream stream_;
  std::string run_;
  size_t taken_ = 0;
  int64_t count_ = 0;
  std::deque<RawRow> ahead_;
};

class JsonLines final : public RowSource {
 public:
  explicit JsonLines(Lines lines) : lines_(std::move(lines)) {}

  std::optional<RawRow> next() override {
    lines_.skip_blank_lines();
    return lines_.next();
  }

  Json parse(const RawRow& row) const override {
    const std::string_view text = row.bytes;
    Json value = parse_json(text.substr(0, text.find_last_not_of(blanks) + 1), "");
    if (!value.is_object()) reject("the row is {}; expected a JSON object.", describe(value));
    return value;
  }

  bool is_text() const override { return false; }

 private:
  Lines lines_;
};

class TextFile final : public RowSource {
 public:
  TextFile(Lines lines, std::string sample_by)
      : lines_(std::move(lines)), sample_by_(std::move(sample_by)) {}

  std::optional<RawRow> next() override {
    const bool whole = sample_by_ == "document";
    if (!whole) lines_.skip_blank_lines();
    std::optional<RawRow> row = lines_.next();
    if (!row) return row;
    while (sample_by_ != "line" && lines_.peek() && (whole || !is_blank(lines_.peek()->bytes))) {
      row->bytes += lines_.next()->bytes;
    }
    if (!whole && row->bytes.ends_with('\n')) row->bytes.pop_back();
    return row;
  }

  Json parse(const RawRow& row) const override { return {{"text", row.bytes}}; }

  bool is_text() const override { return true; }

 private:
  Lines lines_;
  std::string sample_by_;
};

/// Names a format that would otherwise be trained on as text, or fail with a puzzling message.
std::string_view unreadable_format(std::string_view extension, std::string_view start) {
  constexpr std::array signatures{std::pair{"\x1f\x8b"sv, "gzip"},
                                  std::pair{"\x28\xb5\x2f\xfd"sv, "zstd"},
                                  std::pair{"PK\x03\x04"sv, "zip"},
                                  std::pair{"PAR1\x15"sv, "Parquet"},
                                  std::pair{"ARROW1\0"sv, "Arrow"},
                                  std::pair{"\xff\xff\xff\xff"sv, "Arrow"},
                                  std::pair{"\xff\xfe"sv, "UTF-16"},
                                  std::pair{"\xfe\xff"sv, "UTF-16"},
                                  std::pair{"version https://git-lfs"sv, "a Git LFS pointer"}};
  for (const auto& [signature, format] : signatures) {
    if (start.starts_with(signature)) return format;
  }
  if (start.find('\0') != start.npos) return "binary or UTF-16";
  if (extension == ".csv" || extension == ".tsv") return "a table";
  return {};
}

}  // namespace

std::unique_ptr<RowSource> open_rows(const Path& path, const std::string& sample_by) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    reject("{} is a folder. List the JSON Lines or text files in it instead.", path.string());
  }
  const std::string extension = lower_case(path.extension().string());
  Lines lines(path);
  const bool named_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
  const std::string start = lines.beginning();
  if (const auto format = unreadable_format(extension, start); !format.empty()) {
    reject("{} is {}; weft reads JSON Lines and text, in UTF-8. Convert it first.", path.string(),
           format);
  }
  std::string tokens = extension == ".txt" ? "" : start;
  std::erase_if(tokens, [](char byte) { return blanks.find(byte) != blanks.npos; });
  const bool spans_lines = start.starts_with("{\n") && tokens.starts_with("{\"");
  if (tokens.starts_with("[{") || spans_lines) {
    reject(
        "{} is one JSON value; weft reads JSON Lines, with an object on each line.\n"
        "For an array of rows: jq -c '.[]' {} > rows.jsonl",
        path.string(), path.string());
  }
  if (named_json || tokens.starts_with("{\"")) {
    return std::make_unique<JsonLines>(std::move(lines));
  }
  return std::make_unique<TextFile>(std::move(lines), sample_by);
}

}  // namespace weft
