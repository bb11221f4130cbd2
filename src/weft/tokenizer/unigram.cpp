#include <algorithm>

#include <fmt/format.h>

#include "weft/base/format.h"
#include "weft/tokenizer/model.h"
#include "weft/tokenizer/trie.h"

namespace weft::tokenizer {
namespace {

/// How much less likely an unknown character is than the rarest piece, in log probability.
constexpr double unknown_penalty = 10;

/// The last step of the best path to a byte.
struct Arrival {
  double score = 0;
  int32_t size = 0;  ///< 0 until a path arrives
  TokenId id = 0;
};

/// Unigram has no seams: scores are summed from the start of the word, and their rounding decides
/// ties.
class Unigram final : public Model {
 public:
  Unigram(const std::vector<TokenizerFile::Piece>& pieces, const Field& model)
      : vocabulary_(read_vocabulary(pieces)), fallback_(model, vocabulary_) {
    if (pieces.empty()) model["vocab"].refuse("is empty");
    std::vector<Trie::Entry> entries;
    for (const auto& [text, score] : pieces) {
      if (text.size() > Trie::longest_key) {
        model["vocab"].refuse(fmt::format("has a piece of over {} bytes", Trie::longest_key));
      }
      entries.push_back({text, static_cast<TokenId>(entries.size())});
      scores_.push_back(score);
    }
    trie_ = Trie(std::move(entries));
    unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
    if (const Field unknown = model["unk_id"]) {
      unknown_ = unknown.whole_number();
      if (*unknown_ >= std::ssize(pieces)) {
        unknown.refuse(fmt::format("is {}, but the ids end at {}", *unknown_, pieces.size() - 1));
      }
    }
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  void tokenize(std::string_view word, std::vector<Token>& tokens) const override {
    tokens.clear();
    for (const Token& token : best_path(word)) {
      const std::string_view text = word.substr(token.bytes.begin, token.bytes.size());
      const auto id = token.id == unknown_ ? vocabulary_.id_of(text) : token.id;
      if (id || !fallback_.spell(text, token.bytes, tokens)) {
        tokens.push_back({id.value_or(token.id), token.bytes});
      }
    }
  }

 private:
  static Vocabulary read_vocabulary(const std::vector<TokenizerFile::Piece>& pieces) {
    Vocabulary vocabulary(pieces.size());
    for (const auto& piece : pieces) {
      vocabulary.add(piece.text, static_cast<TokenId>(vocabulary.count()));
    }
    return vocabulary;
  }

  /// The Viterbi algorithm. Among equal paths, the one with the longer last piece wins.
  std::vector<Arrival> search(std::string_view word) const {
    std::vector<Arrival> arrivals(word.size() + 1);
    for (size_t at = 0; at < word.size();) {
      const int character_size = character_at(word, at).size;
      const auto improves = [&](int64_t size, double score, TokenId id) {
        const Arrival path{arrivals[at].score + score, static_cast<int32_t>(size), id};
        Arrival& best = arrivals[at + size];
        if (best.size > 0 && path.score <= best.score) return false;
        best = path;
        return true;
      };
      bool is_known = false;
      trie_.for_each_prefix(word.substr(at), [&](int64_t size, TokenId id) {
        improves(size, scores_[id], id);
        is_known |= size == character_size;
      });
      if (!is_known && improves(character_size, unknown_score_, unknown_.value_or(0)) &&
          !unknown_) {
        reject_damaged(fmt::format("tokenizer.json has no token for {}, and no unk_id",
                                   excerpt(word.substr(at, character_size))));
      }
      at += character_size;
    }
    return arrivals;
  }

  /// A run of unknown characters is one token.
  std::vector<Token> best_path(std::string_view word) const {
    const std::vector<Arrival> arrivals = search(word);
    std::vector<Token> path;
    for (int64_t end = std::ssize(word); end > 0; end = path.back().bytes.begin) {
      const Arrival& last = arrivals[end];
      if (last.id == unknown_ && !path.empty() && path.back().id == unknown_) {
        path.back().bytes.begin = end - last.size;
      } else {
        path.push_back({last.id, {end - last.size, end}});
      }
    }
    std::ranges::reverse(path);
    return path;
  }

  Vocabulary vocabulary_;
  ByteFallback fallback_;
  Trie trie_;
  std::vector<double> scores_;  ///< log probability of each piece, by id
  double unknown_score_ = 0;
  std::optional<TokenId> unknown_;
};

}  // namespace

std::unique_ptr<Model> read_unigram(const TokenizerFile& file) {
  return std::make_unique<Unigram>(file.pieces(), file.root()["model"]);
}

}  // namespace weft::tokenizer
