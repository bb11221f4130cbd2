#pragma once

#include "weft/base/range.h"
#include "weft/data/token_file.h"
#include "weft/settings/settings.h"

namespace weft {

using Indices = std::vector<int64_t>;

/// Where an example's row stands in the data's files.
struct Origin {
  std::string file;
  std::string unit;  ///< what `number` counts: "line" or "row"
  int64_t number;    ///< from 1

  /// Such as "chats.jsonl, line 3".
  std::string describe() const { return fmt::format("{}, {} {}", file, unit, number); }
};

/// Tokenized examples: a selection from some token files, by index. An update takes rows of them.
/// A row is one example, unless they are packed.
class Examples {
 public:
  struct Part {
    std::shared_ptr<const TokenFile> tokens;
    Names files;  ///< those that its entries name
    Names units;  ///< one for each file
  };

  Examples() = default;
  /// All their examples, in order.
  explicit Examples(std::vector<Part> parts);

  /// Those examples, in that order. With `row_ends` they are packed: a row runs up to each end.
  Examples select(Indices chosen, Indices row_ends = {}) const;

  int64_t size() const { return size_; }
  ExampleView operator[](int64_t index) const;
  Origin origin(int64_t index) const;
  /// Its length and its number of targets, without a look at its tokens.
  const TokenEntry& entry(int64_t index) const { return *find(index).second; }

  /// An example is then a preference pair; they all are, or none.
  bool has_pairs() const { return size_ > 0 && entry(0).rejected > 0; }

  bool is_packed() const { return !row_ends_.empty(); }
  int64_t rows() const { return is_packed() ? std::ssize(row_ends_) : size_; }
  /// The examples of those rows.
  Indices in_rows(std::span<const int64_t> rows) const;
  Range in_row(int64_t row) const;
  int64_t tokens_in_row(int64_t row) const;

  int64_t tokens() const { return tokens_; }
  int64_t targets() const { return targets_; }

  /// A checksum of the tokens and labels, and of where each example and row ends.
  std::string digest() const;

  /// For this host's other ranks, which map the same files.
  Json describe_parts() const;
  Tensors to_tensors() const;
  static Examples from_parts(const Json& parts, std::span<const Tensor> tensors);

 private:
  std::pair<const Part*, const TokenEntry*> find(int64_t index) const;

  std::vector<Part> parts_;
  Indices chosen_;  ///< among all the parts' examples; empty for all
  Indices row_ends_;
  int64_t size_ = 0;
  int64_t tokens_ = 0;
  int64_t targets_ = 0;
};

}  // namespace weft
