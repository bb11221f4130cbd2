#include "weft/data/token_file_writer.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "weft/base/error.h"
#include "weft/weights/digest.h"

namespace weft {
namespace {

constexpr int64_t write_block_bytes = 1 << 20;

}  // namespace

TokenFileWriter::Appender::Appender(Path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {
  if (descriptor_ < 0) give_up();
}

TokenFileWriter::Appender::~Appender() {
  close(descriptor_);
  unlink(path_.c_str());
}

void TokenFileWriter::Appender::give_up() const {
  fail("cannot write the tokens to {}: {}.\nMake room there, or choose another --cache_dir.",
       path_.parent_path().string(), system_error_text());
}

void TokenFileWriter::Appender::append(std::span<const std::byte> bytes) {
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  if (std::ssize(buffer_) >= write_block_bytes) flush();
}

void TokenFileWriter::Appender::flush() {
  const std::span bytes(reinterpret_cast<const char*>(buffer_.data()), buffer_.size());
  if (!write_all(descriptor_, bytes, written_)) give_up();
  buffer_.clear();
}

void TokenFileWriter::Appender::truncate(int64_t size) {
  flush();
  if (ftruncate(descriptor_, size) != 0) give_up();
  written_ = size;
}

void TokenFileWriter::Appender::sync() {
  flush();
  if (fsync(descriptor_) != 0) give_up();
}

TokenFileWriter::TokenFileWriter(const Path& folder)
    : words_(temporary_beside(folder / "tokens")), entries_(temporary_beside(folder / "entries")) {}

void TokenFileWriter::add(ExampleView example, RowLocation from, std::span<const int32_t> hashed,
                          const Json& fields) {
  std::string field_bytes = fields.is_null() ? "" : to_bytes(fields);
  if (hashed.empty()) hashed = example.ids;
  const bool has_own_labels = !std::ranges::equal(example.ids, example.labels);
  const TokenEntry entry{
      .begin = words_.size() / int64_t{sizeof(int32_t)},
      .line = from.line,
      .row = from.row,
      .file = from.file,
      .length = static_cast<int32_t>(example.ids.size()),
      .targets = static_cast<int32_t>(example.targets()),
      .has_own_labels = has_own_labels ? 1U : 0U,
      .hash = static_cast<uint32_t>(XXH3_64bits(hashed.data(), hashed.size_bytes()) >> 33),
      .rejected = example.rejected,
      .field_bytes = std::ssize(field_bytes)};
  entries_.append(std::as_bytes(std::span(&entry, 1)));
  words_.append(std::as_bytes(example.ids));
  if (has_own_labels) words_.append(std::as_bytes(example.labels));
  field_bytes.resize(round_up(entry.field_bytes, sizeof(int32_t)));
  words_.append(std::as_bytes(std::span(field_bytes)));
}

void TokenFileWriter::rewind(Mark mark) {
  words_.truncate(mark.word_bytes);
  entries_.truncate(mark.entry_bytes);
}

const Path& TokenFileWriter::finish(const Json& notes) {
  words_.append(std::vector<std::byte>(words_.size() % alignof(TokenEntry)));
  const Mark end = mark();
  entries_.flush();
  const InputFile entries(entries_.path());
  for (int64_t begin = 0; begin < end.entry_bytes; begin += write_block_bytes) {
    std::vector<char> block(std::min(write_block_bytes, end.entry_bytes - begin));
    entries.read(begin, block);
    words_.append(std::as_bytes(std::span(block)));
  }
  words_.flush();

  TokenFile body(words_.path());
  if (std::ssize(body.bytes_) != words_.size()) {
    fail("{} was removed while it was written. Run the command again.", words_.path().string());
  }
  body.locate(end.word_bytes / int64_t{sizeof(int32_t)},
              end.entry_bytes / int64_t{sizeof(TokenEntry)});
  Json fields = body.summarize();
  fields["notes"] = notes;
  const std::string summary = to_bytes(fields);
  const std::string envelope =
      to_bytes({{"summary", summary}, {"checksum", FileSum::of(summary).checksum}});
  const uint64_t length = envelope.size();
  words_.append(std::as_bytes(std::span(envelope)));
  words_.append(std::as_bytes(std::span(&length, 1)));
  words_.sync();
  return words_.path();
}

}  // namespace weft
