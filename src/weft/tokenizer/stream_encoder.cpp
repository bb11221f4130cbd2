// The document is cut only at joints that the pipeline reports as safe. Each stretch is encoded
// together with the character before it, so that it is not treated as the start of a text. The ids
// that this character gives alone are then dropped.

#include <atomic>
#include <future>

#include "weft/tokenizer/parts.h"

namespace weft {

using namespace tokenizer;

namespace {

/// Large enough to be worth starting a thread, and small enough to balance the work.
constexpr int64_t stretch_bytes = 32 << 10;

constexpr size_t most_remembered_joints = 1 << 16;

}  // namespace

class StreamEncoder::State {
 public:
  State(std::shared_ptr<const Tokenizer::Parts> parts, int threads)
      : parts_(std::move(parts)), memories_(std::max(threads, 1) - 1) {}

  std::vector<TokenId> push(std::string_view part) {
    check_utf8(part, dropped_bytes_ + std::ssize(text_));
    const int64_t searched = std::ssize(text_);
    text_ += part;
    std::vector<int64_t> cuts{start_};
    const auto add_last_cut_in = [&](Range bytes) {
      for (int64_t at = bytes.end - 1; at >= std::max(bytes.begin, cuts.back() + 1); --at) {
        if (!is_continuation(text_[at]) && can_cut(at)) return cuts.push_back(at);
      }
    };
    for (int64_t at = searched; at < std::ssize(text_); at += stretch_bytes) {
      add_last_cut_in({at, std::min(at + stretch_bytes, std::ssize(text_))});
    }
    std::vector<TokenId> ids = encode_between(cuts);
    const int64_t done = context_start(cuts.back());
    text_.erase(0, done);
    dropped_bytes_ += done;
    start_ = cuts.back() - done;
    return ids;
  }

  std::vector<TokenId> finish() {
    std::vector<TokenId> ids = encode_between({start_, std::ssize(text_)});
    text_.clear();
    start_ = dropped_bytes_ = 0;
    return ids;
  }

 private:
  bool can_cut(int64_t at) {
    const Joint joint{character_before(text_, at).code, character_at(text_, at).code};
    if (joints_.size() == most_remembered_joints) joints_.clear();
    const auto [known, is_new] = joints_.try_emplace(joint);
    if (is_new) known->second = parts_->pipeline.can_cut(joint);
    return known->second;
  }

  int64_t context_start(int64_t cut) const {
    return cut == 0 ? 0 : cut - character_before(text_, cut).size;
  }

  std::vector<TokenId> encode(Range stretch, ThreadCaches& memory) const {
    const int64_t start = context_start(stretch.begin);
    const auto ids_up_to = [&](int64_t end) {
      Encoding encoding;
      parts_->pipeline.encode(std::string_view(text_).substr(start, end - start), false, memory,
                              encoding);
      return std::move(encoding.ids);
    };
    std::vector<TokenId> ids = ids_up_to(stretch.end);
    ids.erase(ids.begin(), ids.begin() + std::ssize(ids_up_to(stretch.begin)));
    return ids;
  }

  std::vector<TokenId> encode_between(const std::vector<int64_t>& cuts) {
    std::vector<std::vector<TokenId>> stretches(cuts.size() - 1);
    std::atomic<size_t> next = 0;
    const auto work = [&](ThreadCaches* memory) {
      for (size_t index = next++; index < stretches.size(); index = next++) {
        stretches[index] = encode({cuts[index], cuts[index + 1]}, *memory);
      }
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() < memories_.size() && helpers.size() + 1 < stretches.size()) {
      helpers.push_back(std::async(std::launch::async, work, &memories_[helpers.size()]));
    }
    work(&ThreadCaches::of_thread());
    for (std::future<void>& helper : helpers) helper.get();
    std::vector<TokenId> ids;
    for (const auto& stretch : stretches) ids.insert(ids.end(), stretch.begin(), stretch.end());
    return ids;
  }

  std::shared_ptr<const Tokenizer::Parts> parts_;
  std::vector<ThreadCaches> memories_;  ///< one for each worker thread other than the caller
  std::map<Joint, bool> joints_;
  std::string text_;   ///< the last encoded character, then the text not yet encoded
  int64_t start_ = 0;  ///< where in `text_` the unencoded text begins
  int64_t dropped_bytes_ = 0;
};

StreamEncoder::StreamEncoder(Tokenizer tokenizer, int threads)
    : state_(std::make_unique<State>(std::move(tokenizer.parts_), threads)) {}

StreamEncoder::StreamEncoder(StreamEncoder&&) noexcept = default;
StreamEncoder& StreamEncoder::operator=(StreamEncoder&&) noexcept = default;
StreamEncoder::~StreamEncoder() = default;

std::vector<TokenId> StreamEncoder::push(std::string_view part) { return state_->push(part); }

std::vector<TokenId> StreamEncoder::finish() { return state_->finish(); }

}  // namespace weft
