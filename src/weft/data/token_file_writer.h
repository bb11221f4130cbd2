#pragma once

#include "weft/data/token_file.h"

namespace weft {

/// As in `TokenEntry`.
struct RowLocation {
  int32_t file;
  int64_t line;
  int64_t row;
};

/// Writes a token file under a temporary name, in little memory.
class TokenFileWriter {
 public:
  explicit TokenFileWriter(const Path& folder);

  /// `eval_split` picks examples by a hash of their ids. If `hashed` is not empty, it is hashed
  /// instead.
  void add(ExampleView example, RowLocation from, std::span<const int32_t> hashed = {},
           const Json& fields = {});
  bool is_empty() const { return entries_.size() == 0; }

  struct Mark {
    int64_t word_bytes;
    int64_t entry_bytes;
  };
  Mark mark() const { return {words_.size(), entries_.size()}; }
  /// Drops the examples since the mark.
  void rewind(Mark mark);

  /// Completes and syncs the file, and returns its temporary path, which the destructor removes.
  const Path& finish(const Json& notes);

 private:
  class Appender {
   public:
    explicit Appender(Path path);
    ~Appender();
    Appender(const Appender&) = delete;
    Appender& operator=(const Appender&) = delete;

    const Path& path() const { return path_; }
    int64_t size() const { return written_ + std::ssize(buffer_); }
    void append(std::span<const std::byte> bytes);
    void truncate(int64_t size);
    void flush();
    void sync();

   private:
    [[noreturn]] void give_up() const;

    Path path_;
    int descriptor_;
    int64_t written_ = 0;
    std::vector<std::byte> buffer_;
  };

  Appender words_;
  Appender entries_;
};

}  // namespace weft
