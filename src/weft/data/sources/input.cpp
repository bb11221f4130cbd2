#include "weft/data/sources/input.h"

#include <fcntl.h>
#include <unistd.h>

namespace weft::sources {
namespace {

constexpr size_t block_bytes = 256 << 10;

class FileStream final : public ByteStream {
 public:
  FileStream(const Path& path, std::string name)
      : name_(std::move(name)), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) cannot_read();
  }
  ~FileStream() override { close(descriptor_); }
  FileStream(const FileStream&) = delete;
  FileStream& operator=(const FileStream&) = delete;

  size_t read(std::span<char> bytes) override {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) cannot_read();
    return count;
  }

 private:
  [[noreturn]] void cannot_read() const {
    reject("cannot read the data file {}: {}.\nCheck the path.", name_, system_error_text());
  }

  std::string name_;
  int descriptor_;
};

}  // namespace

Input Input::open(const Path& path, const std::string& name) {
  return {std::make_unique<FileStream>(path, name), name};
}

void Input::fill(size_t count) {
  const size_t room = count + block_bytes;
  if (begin_ + room > capacity_) {
    // With room to spare, a reader that always looks far ahead moves each byte about once.
    const size_t capacity = room + std::min(count, 8 * block_bytes);
    std::unique_ptr<char[]> old;
    const char* unread = buffer_.get() + begin_;
    if (capacity > capacity_) {
      old = std::exchange(buffer_, std::make_unique_for_overwrite<char[]>(capacity));
      capacity_ = capacity;
    }
    end_ -= std::exchange(begin_, 0);
    if (unread != buffer_.get()) std::copy(unread, unread + end_, buffer_.get());
  }
  while (end_ - begin_ < count && !has_ended_) {
    const size_t received = stream_->read({buffer_.get() + end_, block_bytes});
    end_ += received;
    has_ended_ = received == 0;
  }
}

void Input::skip(size_t count) {
  line_ += count_line_ends({buffer_.get() + begin_, count});
  begin_ += count;
}

bool Input::skip_prefix(std::string_view prefix) {
  if (peek(prefix.size()) != prefix) return false;
  skip(prefix.size());
  return true;
}

void Input::skip_any_of(std::string_view bytes) {
  for (std::string_view text = ahead(); !text.empty(); text = ahead()) {
    const size_t other = text.find_first_not_of(bytes);
    skip(std::min(other, text.size()));
    if (other != npos) return;
  }
}

size_t Input::read(std::span<char> bytes) {
  if (begin_ == end_) return has_ended_ ? 0 : stream_->read(bytes);
  const size_t count = ahead().copy(bytes.data(), bytes.size());
  begin_ += count;
  return count;
}

int64_t count_line_ends(std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find('\n'); at != npos; at = text.find('\n', at + 1)) ++count;
  return count;
}

}  // namespace weft::sources
