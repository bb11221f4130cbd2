#include "weft/tokenizer/pipeline.h"

#include <atomic>

namespace weft::tokenizer {
namespace {

/// Words up to this size are not worth searching for seams (see seams.h).
constexpr int64_t longest_plain_word = 16;

uint64_t next_serial() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

std::unique_ptr<Model> read_model(const TokenizerFile& file) {
  const Field model = file.root()["model"];
  // The oldest files have no "type".
  if (!model["type"] && model["merges"]) return read_bpe(file);
  if (!model["type"] && model["vocab"].is_list()) return read_unigram(file);
  return model["type"].one_of({"BPE", "Unigram"}) == "BPE" ? read_bpe(file) : read_unigram(file);
}

}  // namespace

ThreadCaches& ThreadCaches::of_thread() {
  thread_local ThreadCaches memory;
  return memory;
}

/// The encoding of one text.
class Pipeline::Run {
 public:
  Run(const Pipeline& pipeline, bool with_offsets, ThreadCaches& memory, Encoding& encoding,
      const TokenLimits& limits)
      : pipeline_(pipeline),
        with_offsets_(with_offsets),
        memory_(memory),
        encoding_(encoding),
        limits_(limits) {}

  void add_text(AlignedView text) {
    const WordSink take_word = [this](AlignedView word) {
      limits_.breaks.empty() ? add_word(word) : add_broken_word(word);
    };
    add_around(pipeline_.raw_finder_, text, [&](AlignedView raw) {
      AlignedText storage;
      add_around(pipeline_.normalized_finder_, pipeline_.normalizer_.normalize(raw, storage),
                 [&](AlignedView plain) { pipeline_.pre_tokenizer_.split(plain, take_word); });
    });
  }

 private:
  /// Emits the added tokens in `text`, and passes the text between them to `add_rest`.
  template <typename AddRest>
  void add_around(const AddedTokenFinder& finder, AlignedView text, AddRest add_rest) {
    AddedTokenFinder::Match last;
    while (const auto match = finder.next(text.text(), last)) {
      if (!limits_.plain.empty() && is_plain(text.origin(match->bytes))) {
        last.resume = match->resume;
        continue;
      }
      const Range between{last.bytes.end, match->bytes.begin};
      if (!between.empty()) add_rest(text.slice(between));
      add_token(match->id, text, match->bytes);
      last = *match;
    }
    if (last.bytes.end < text.size()) add_rest(text.slice({last.bytes.end, text.size()}));
  }

  bool is_plain(Range origin) const {
    const auto next = std::ranges::upper_bound(limits_.plain, origin.begin, {}, &Range::end);
    return next != limits_.plain.end() && next->overlaps(origin);
  }

  /// Applies `limits_.breaks` after the pre-tokenizer, which might otherwise add a space to each
  /// part.
  void add_broken_word(AlignedView word) {
    int64_t begin = 0;
    for (int64_t at = 1; at < word.size(); ++at) {
      const int64_t origin = word.origin_at(at).begin;
      if (origin == word.origin_at(at - 1).begin) continue;
      if (!std::ranges::binary_search(limits_.breaks, origin)) continue;
      add_word(word.slice({std::exchange(begin, at), at}));
    }
    add_word(word.slice({begin, word.size()}));
  }

  void add_word(AlignedView word) {
    const PreTokenizer& pre_tokenizer = pipeline_.pre_tokenizer_;
    if (!pre_tokenizer.respells()) return add_respelt(word);
    if (word.size() > WordCache::longest_word) {
      return pre_tokenizer.respell(word, [this](AlignedView respelt) { add_respelt(respelt); });
    }
    if (const auto known = memory_.words.find(word.text())) return add_tokens(*known, word);
    word_tokens_.clear();
    pre_tokenizer.respell(AlignedView(word.text()), [this](AlignedView respelt) {
      pipeline_.model_->tokenize(respelt.text(), tokens_);
      for (const auto& [id, bytes] : tokens_) word_tokens_.push_back({id, respelt.origin(bytes)});
    });
    add_tokens(memory_.words.add(word.text(), word_tokens_), word);
  }

  void add_respelt(AlignedView word) {
    const Seams* seams = word.size() > longest_plain_word ? pipeline_.model_->seams() : nullptr;
    for (Range part; part.end < word.size(); part.begin = part.end) {
      part.end = seams ? seams->next(word.text(), part.begin) : word.size();
      add_part(word.slice(part));
    }
  }

  void add_part(AlignedView part) {
    const bool is_short = part.size() <= WordCache::longest_word;
    if (const auto known = is_short ? memory_.parts.find(part.text()) : std::nullopt) {
      return add_tokens(*known, part);
    }
    pipeline_.model_->tokenize(part.text(), tokens_);
    if (is_short) memory_.parts.add(part.text(), tokens_);
    for (const auto& [id, bytes] : tokens_) add_token(id, part, bytes);
  }

  void add_tokens(WordCache::Tokens tokens, const AlignedView& word) {
    for (const auto [id, begin, end] : tokens) add_token(id, word, {begin, end});
  }

  void add_token(TokenId id, const AlignedView& text, Range bytes) {
    encoding_.ids.push_back(id);
    if (with_offsets_) encoding_.offsets.push_back(text.origin(bytes));
  }

  const Pipeline& pipeline_;
  bool with_offsets_;
  ThreadCaches& memory_;
  Encoding& encoding_;
  TokenLimits limits_;
  std::vector<Token> tokens_;
  std::vector<Token> word_tokens_;
};

Pipeline::Pipeline(const TokenizerFile& file)
    : serial_(next_serial()),
      model_(read_model(file)),
      normalizer_(file.root()["normalizer"]),
      pre_tokenizer_(file.root()["pre_tokenizer"]) {}

void Pipeline::set_added_tokens(std::span<const AddedToken> tokens) {
  raw_finder_ = AddedTokenFinder::before_normalizing(tokens);
  normalized_finder_ = AddedTokenFinder::after_normalizing(tokens, normalizer_);
}

void Pipeline::encode(std::string_view text, bool with_offsets, ThreadCaches& memory,
                      Encoding& encoding, const TokenLimits& limits) const {
  if (memory.owner != serial_) memory = {.owner = serial_};
  Run(*this, with_offsets, memory, encoding, limits)
      .add_text(with_offsets ? AlignedView(text) : AlignedView::untracked(text));
}

bool Pipeline::can_cut(Joint joint) const {
  if (!raw_finder_.can_cut(joint)) return false;
  const Normalizer::Joints normalized = normalizer_.normalize(joint);
  return !normalized.empty() && std::ranges::all_of(normalized, [&](Joint next) {
    if (!normalized_finder_.can_cut(next)) return false;
    using enum PreTokenizer::Fate;
    const PreTokenizer::Fate fate = pre_tokenizer_.follow(next);
    const Seams* seams = model_->seams();
    return fate == between_words || (fate == may_be_in_word && seams && seams->has(next));
  });
}

}  // namespace weft::tokenizer
