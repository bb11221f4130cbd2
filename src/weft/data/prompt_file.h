#pragma once

#include <fstream>

#include "weft/base/random.h"
#include "weft/data/prompt_encoder.h"

namespace weft {

/// Prompts in a temporary file, so that memory does not grow with their number. Add all, and then
/// read them in order any number of times.
class PromptFile {
 public:
  explicit PromptFile(const Path& folder);

  void add(const Prompt& prompt);

  int64_t size() const { return size_; }
  int64_t tokens() const { return tokens_; }
  int64_t longest() const { return longest_; }
  /// A checksum of the prompts and their columns.
  std::string digest() const { return fmt::format("{:016x}", digest_.bits(0)); }

  void rewind();
  std::optional<Prompt> next();

 private:
  Path path_;
  std::fstream file_;
  int64_t size_ = 0;
  int64_t read_ = 0;
  int64_t tokens_ = 0;
  int64_t longest_ = 0;
  RandomKey digest_{0};
};

}  // namespace weft
