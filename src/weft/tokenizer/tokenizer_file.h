#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tokenizer/field.h"
#include "weft/tokenizer/vocabulary.h"

namespace weft::tokenizer {

/// A parsed tokenizer.json. The vocabulary and the merges are never converted to a `Json`, which
/// would take seconds.
class TokenizerFile {
 public:
  using TextPair = std::pair<std::string_view, std::string_view>;

  struct Piece {
    std::string_view text;
    double score;
  };

  /// `path` is for messages.
  TokenizerFile(std::string_view text, Path path);
  ~TokenizerFile();

  /// The whole file, with `model.vocab` and `model.merges` left empty.
  Field root() const;

  /// BPE's vocabulary, BPE's merges in order of rank, and Unigram's pieces in order of id. The
  /// string views live as long as this object.
  Vocabulary vocabulary() const;
  std::vector<TextPair> merges() const;
  std::vector<Piece> pieces() const;

 private:
  struct Document;

  Path path_;
  std::unique_ptr<Document> document_;
};

/// Throws an InputError that names `path` unless the text is a JSON object.
void check_json_object(std::string_view text, const Path& path);

/// Replaces these top-level members of a valid tokenizer.json. The others are copied byte for byte.
std::string with_members(std::string_view text, const Json& members);

}  // namespace weft::tokenizer
