#include <array>
#include <atomic>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/text/tokenizer/merges.h"
#include "weft/text/tokenizer/model.h"
#include "weft/text/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

constexpr size_t longest_cached_word = 64;
constexpr size_t most_cached_words = 50'000;

/// The words that one thread has seen lately, with the model that it used last.
struct WordCache {
  uint64_t owner = 0;
  TextMap<std::vector<Token>> words;
};

/// Unlike an address, never the same for two models.
uint64_t next_serial() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

Merges read_merges(const TokenizerFile& file, const Vocabulary& vocabulary, size_t prefix_size) {
  const auto pairs = file.merges();
  Merges merges(pairs.size());
  std::string joined;
  for (const auto& [left, right] : pairs) {
    const auto id_of = [&](std::string_view token) {
      if (const auto id = vocabulary.id_of(token)) return *id;
      file.root()["model"]["merges"].refuse(
          fmt::format("joins {} and {}, but the vocabulary lacks {}", excerpt(left), excerpt(right),
                      excerpt(repair_utf8(token))));
    };
    joined.assign(left).append(right.substr(std::min(prefix_size, right.size())));
    const TokenId left_id = id_of(left);
    const TokenId right_id = id_of(right);
    merges.add(left_id, right_id, id_of(joined));
  }
  return merges;
}

class Bpe final : public Model {
 public:
  Bpe(const TokenizerFile& file, const Field& model)
      : prefix_(model["continuing_subword_prefix"].text_or("")),
        suffix_(model["end_of_word_suffix"].text_or("")),
        fuse_unknown_(model["fuse_unk"].flag_or(false)),
        ignore_merges_(model["ignore_merges"].flag_or(false)),
        vocabulary_(file.vocabulary()),
        merges_(read_merges(file, vocabulary_, prefix_.size())) {
    if (const Field dropout = model["dropout"]; dropout && dropout.number() != 0) {
      dropout.unsupported("null or 0, since dropout makes the ids random");
    }
    if (const Field unknown = model["unk_token"]) unknown_ = unknown.text();
    if (model["byte_fallback"].flag_or(false)) {
      for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
        byte_ids_[byte] = vocabulary_.id_of(fmt::format("<0x{:02X}>", byte));
      }
    }
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  void tokenize(std::string_view word, std::vector<Token>& tokens) const override {
    if (word.size() > longest_cached_word) return tokenize_afresh(word, tokens);
    thread_local WordCache per_thread;
    WordCache& cache = per_thread;
    if (cache.owner != serial_ || cache.words.size() == most_cached_words) {
      cache.owner = serial_;
      cache.words.clear();
    }
    if (const auto found = cache.words.find(word); found != cache.words.end()) {
      tokens = found->second;
    } else {
      tokenize_afresh(word, tokens);
      cache.words.emplace(word, tokens);
    }
  }

 private:
  void tokenize_afresh(std::string_view word, std::vector<Token>& tokens) const {
    tokens.clear();
    if (const auto id = ignore_merges_ ? vocabulary_.id_of(word) : std::nullopt) {
      tokens.push_back({*id, {0, std::ssize(word)}});
      return;
    }
    add_characters(word, tokens);
    merges_.apply(tokens);
  }

  /// A character that the vocabulary lacks becomes its bytes, or else the unknown token, or else
  /// nothing. As in `tokenizers`, an unknown token waits for the next known character.
  void add_characters(std::string_view word, std::vector<Token>& tokens) const {
    std::optional<Token> waiting;
    const auto stop_waiting = [&] {
      if (waiting) tokens.push_back(*waiting);
      waiting.reset();
    };
    std::string spelling;
    for (Range bytes; bytes.end < std::ssize(word);) {
      bytes = {bytes.end, bytes.end + character_at(word, bytes.end).size};
      const std::string_view character = with_affixes(word, bytes, spelling);
      if (const auto id = vocabulary_.id_of(character)) {
        stop_waiting();
        tokens.push_back({*id, bytes});
      } else if (std::ranges::all_of(character, [&](uint8_t byte) { return !!byte_ids_[byte]; })) {
        for (const uint8_t byte : character) tokens.push_back({*byte_ids_[byte], bytes});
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
    if (prefix_.empty() && suffix_.empty()) return character;
    storage.clear();
    if (bytes.begin > 0) storage += prefix_;
    storage += character;
    if (bytes.end == std::ssize(word)) storage += suffix_;
    return storage;
  }

  /// Some sound files name an unknown token that they lack and never need, so it is looked up late.
  TokenId unknown_id(std::string_view character) const {
    if (const auto id = vocabulary_.id_of(*unknown_)) return *id;
    reject_damaged(fmt::format("tokenizer.json has no token for {}, and lacks its unk_token {} too",
                               excerpt(character), excerpt(*unknown_)));
  }

  uint64_t serial_ = next_serial();
  std::string prefix_;  ///< on every character of a word but the first
  std::string suffix_;  ///< on the last
  bool fuse_unknown_;
  bool ignore_merges_;  ///< a word that is in the vocabulary is one token
  Vocabulary vocabulary_;
  Merges merges_;
  std::optional<std::string> unknown_;
  std::array<std::optional<TokenId>, 256> byte_ids_;
};

}  // namespace

std::unique_ptr<Model> read_bpe(const TokenizerFile& file) {
  return std::make_unique<Bpe>(file, file.root()["model"]);
}

}  // namespace weft::tokenizer
