#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/byte_alphabet.h"
#include "weft/tokenizer/merges.h"
#include "weft/tokenizer/model.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

using TextPairs = std::vector<TokenizerFile::TextPair>;

class Bpe final : public Model {
 public:
  Bpe(const TokenizerFile& file, const Field& model)
      : prefix_(read_affix(model["continuing_subword_prefix"])),
        suffix_(read_affix(model["end_of_word_suffix"])),
        fuse_unknown_(model["fuse_unk"].flag_or(false)),
        ignore_merges_(model["ignore_merges"].flag_or(false)),
        vocabulary_(file.vocabulary()),
        fallback_(model, vocabulary_) {
    if (const Field dropout = model["dropout"]; dropout && dropout.number() != 0) {
      dropout.unsupported("null or 0, since dropout makes the ids random");
    }
    if (const Field unknown = model["unk_token"]) unknown_ = unknown.text();
    for (char32_t code = 0; code < letter_ids_.size(); ++code) {
      letter_ids_[code] = vocabulary_.id_of(to_utf8(code));
    }
    const TextPairs pairs = file.merges();
    read_merges(pairs, model["merges"]);
    if (!has_affixes() && !ignore_merges_ && !vocabulary_.shares_ids()) find_seams(pairs);
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  const Seams* seams() const override { return seams_.get(); }

  void tokenize(std::string_view word, std::vector<Token>& tokens) const override {
    tokens.clear();
    if (const auto id = ignore_merges_ ? vocabulary_.id_of(word) : std::nullopt) {
      tokens.push_back({*id, {0, std::ssize(word)}});
      return;
    }
    add_characters(word, tokens);
    merges_.apply(tokens);
  }

 private:
  static std::string read_affix(const Field& field) {
    constexpr size_t longest = 32;
    if (field.text_or("").size() > longest) field.refuse(fmt::format("has over {} bytes", longest));
    return field.text_or("");
  }

  bool has_affixes() const { return !prefix_.empty() || !suffix_.empty(); }

  void read_merges(const TextPairs& pairs, const Field& place) {
    merges_ = Merges(pairs.size());
    std::string joined;
    for (const auto& [left, right] : pairs) {
      const auto id_of = [&](std::string_view token) {
        if (const auto id = vocabulary_.id_of(token)) return *id;
        place.refuse(fmt::format("joins {} and {}, but the vocabulary lacks {}", excerpt(left),
                                 excerpt(right), excerpt(repair_utf8(token))));
      };
      joined.assign(left).append(right.substr(std::min(prefix_.size(), right.size())));
      const TokenId left_id = id_of(left);
      const TokenId right_id = id_of(right);
      merges_.add(left_id, right_id, id_of(joined));
    }
  }

  void find_seams(const TextPairs& pairs) {
    seams_ = std::make_unique<Seams>();
    const auto is_byte = [](std::string_view token) { return token.starts_with("<0x"); };
    bool merges_bytes = false;
    for (const auto& [left, right] : pairs) {
      seams_->add_merge(left, right);
      merges_bytes |= is_byte(left) || is_byte(right);
    }
    if (fallback_.spells_everything() && !merges_bytes) return seams_->add_all_characters();
    for (TokenId id = 0; id < vocabulary_.id_limit(); ++id) {
      const std::string* token = vocabulary_.token_of(id);
      if (token == nullptr || token->empty()) continue;
      const auto [code, size] = character_at(*token, 0);
      if (size == std::ssize(*token)) seams_->add_character(code);
    }
  }

  /// A character that is not in the vocabulary falls back to byte tokens, then to the unknown
  /// token, and otherwise is dropped. As in `tokenizers`, an unknown token is emitted only at the
  /// next known character.
  void add_characters(std::string_view word, std::vector<Token>& tokens) const {
    std::optional<Token> waiting;
    const auto stop_waiting = [&] {
      if (waiting) tokens.push_back(*waiting);
      waiting.reset();
    };
    std::string spelling;
    for (Range bytes; bytes.end < std::ssize(word);) {
      const auto [code, size] = character_at(word, bytes.end);
      bytes = {bytes.end, bytes.end + size};
      const std::string_view character = with_affixes(word, bytes, spelling);
      const bool is_letter = code < letter_ids_.size() && !has_affixes();
      if (const auto id = is_letter ? letter_ids_[code] : vocabulary_.id_of(character)) {
        stop_waiting();
        tokens.push_back({*id, bytes});
      } else if (fallback_.spell(character, bytes, tokens)) {
        continue;
      } else if (waiting && fuse_unknown_) {
        waiting->bytes.end = bytes.end;
      } else if (unknown_) {
        stop_waiting();
        waiting = Token{unknown_id(character), bytes};
      }
    }
    stop_waiting();
  }

  std::string_view with_affixes(std::string_view word, Range bytes, std::string& storage) const {
    const std::string_view character = word.substr(bytes.begin, bytes.size());
    if (!has_affixes()) return character;
    storage.clear();
    if (bytes.begin > 0) storage += prefix_;
    storage += character;
    if (bytes.end == std::ssize(word)) storage += suffix_;
    return storage;
  }

  /// Looked up lazily, because some valid files name an unknown token that they lack and never
  /// need.
  TokenId unknown_id(std::string_view character) const {
    if (const auto id = vocabulary_.id_of(*unknown_)) return *id;
    reject_damaged(fmt::format("tokenizer.json has no token for {}, and lacks its unk_token {} too",
                               excerpt(character), excerpt(*unknown_)));
  }

  std::string prefix_;  ///< added to every character of a word except the first
  std::string suffix_;  ///< added to the last character
  bool fuse_unknown_;
  bool ignore_merges_;  ///< a word that is in the vocabulary is one token
  Vocabulary vocabulary_;
  ByteFallback fallback_;
  std::optional<std::string> unknown_;
  /// Ids indexed by code point, for the range that the byte-level alphabet covers.
  std::array<std::optional<TokenId>, byte_of_letter.size()> letter_ids_;
  Merges merges_{0};
  std::unique_ptr<Seams> seams_;
};

}  // namespace

std::unique_ptr<Model> read_bpe(const TokenizerFile& file) {
  return std::make_unique<Bpe>(file, file.root()["model"]);
}

}  // namespace weft::tokenizer
