#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/text/tokenizer/field.h"
#include "weft/text/tokenizer/vocabulary.h"

namespace weft::tokenizer {

/// A parsed tokenizer.json. The model's two large tables never become a `Json`, which would take
/// seconds.
class TokenizerFile {
 public:
  explicit TokenizerFile(const Path& path);
  ~TokenizerFile();

  /// The whole file, with `model.vocab` and `model.merges` left empty.
  Field root() const;

  Vocabulary vocabulary() const;

  /// In order of rank. The texts live as long as this object.
  std::vector<std::pair<std::string_view, std::string_view>> merges() const;

 private:
  struct Document;

  Path path_;
  std::unique_ptr<Document> document_;
};

}  // namespace weft::tokenizer
