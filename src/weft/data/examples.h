#pragma once

#include "weft/base/range.h"
#include "weft/data/token_file.h"
#include "weft/settings/settings.h"

namespace weft {

using Indices = std::vector<int64_t>;

/// The location of an example's row in the data files.
struct Origin {
  std::string file;
  std::string unit;  ///< what `number` counts: "line" or "row"
  int64_t number;    ///< from 1

  /// Such as "chats.jsonl, line 3".
  std::string describe() const { return fmt::format("{}, {} {}", file, unit, number); }
};

/// Tokenized examples: a selection from some token files, by index. Batches are made of rows. A row
/// is one example, or several if the examples are packed.
class Examples {
 public:
  struct Part {
    std::shared_ptr<const TokenFile> tokens;
    Names files;  ///< the data files that the entries refer to
    Names units;  ///< for each file: "line" or "row"
  };

  Examples() = default;
  /// All examples of the parts, in order.
  explicit Examples(std::vector<Part> parts);

  /// Copies of examples that come from no file, such as samples.
  static Examples in_memory(std::span<const ExampleView> examples);

  /// The `chosen` examples, in that order. With `row_ends` they are packed: each value is the index
  /// at which a row ends.
  Examples select(Indices chosen, Indices row_ends = {}) const;

  int64_t size() const { return size_; }
  ExampleView operator[](int64_t index) const;
  Origin origin(int64_t index) const;
  /// See `TokenFile::fields`.
  Json fields(int64_t index) const;
  /// An example's length and number of targets, without reading its tokens.
  const TokenEntry& entry(int64_t index) const { return *find(index).second; }

  /// Whether the examples are preference pairs. Either all are, or none.
  bool has_pairs() const { return size_ > 0 && entry(0).rejected > 0; }

  bool is_packed() const { return !row_ends_.empty(); }
  int64_t rows() const { return is_packed() ? std::ssize(row_ends_) : size_; }
  /// The indices of the examples in `rows`.
  Indices in_rows(std::span<const int64_t> rows) const;
  Range in_row(int64_t row) const;
  int64_t tokens_in_row(int64_t row) const;

  int64_t tokens() const { return tokens_; }
  int64_t targets() const { return targets_; }

  /// A checksum of the tokens and labels, and of where each example and row ends.
  std::string digest() const;

  /// These three pass the examples to the other ranks on this host, which map the same files.
  Json describe_parts() const;
  Tensors to_tensors() const;
  static Examples from_parts(const Json& parts, std::span<const Tensor> tensors);

 private:
  std::pair<const Part*, const TokenEntry*> find(int64_t index) const;

  std::vector<Part> parts_;
  Indices chosen_;  ///< indices into all the parts' examples; empty selects all
  Indices row_ends_;
  int64_t size_ = 0;
  int64_t tokens_ = 0;
  int64_t targets_ = 0;
};

}  // namespace weft
