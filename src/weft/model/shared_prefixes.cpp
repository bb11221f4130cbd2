#include "weft/model/shared_prefixes.h"

#include <algorithm>
#include <set>

#include "weft/model/sublayer.h"

namespace weft {
namespace {

// Attention copies all keys of an example that shares, so a short prefix is not worth it.
constexpr int64_t least_tokens = 16;
constexpr int64_t most_length_per_shared_token = 16;

}  // namespace

PrefixSharing::PrefixSharing(const Architecture& model) {
  if (!std::ranges::all_of(model.sublayers<Sublayer>(), &Sublayer::supports_shared_prefixes))
    return;
  longest_ = INT64_MAX;
  // Past this length, RoPE's frequencies depend on the length of the whole example.
  for (const Rotary& rotary : model.rotaries) longest_ = std::min(longest_, rotary.short_length);
}

PrefixSharing PrefixSharing::for_lengths_up_to(int64_t longest) {
  PrefixSharing sharing;
  sharing.longest_ = longest;
  return sharing;
}

int64_t PrefixSharing::tokens_shared(const ExampleView& earlier, const ExampleView& example) const {
  const int64_t length = std::ssize(example.ids);
  if (std::max(length, std::ssize(earlier.ids)) > longest_) return 0;
  const int64_t common = std::ranges::mismatch(example.ids, earlier.ids).in1 - example.ids.begin();
  return common >= std::max(least_tokens, length / most_length_per_shared_token) ? common : 0;
}

// In sorted order, the example with the longest common prefix is a neighbour.
std::vector<SharedPrefix> PrefixSharing::find(std::span<const ExampleView> examples) const {
  std::vector<SharedPrefix> prefixes(examples.size());
  const auto is_before = [&](int64_t first, int64_t second) {
    return std::ranges::lexicographical_compare(examples[first].ids, examples[second].ids);
  };
  std::multiset<int64_t, decltype(is_before)> sorted(is_before);
  for (int64_t index = 0; index < std::ssize(examples); ++index) {
    if (std::ssize(examples[index].ids) > longest_) continue;
    const auto consider = [&](int64_t earlier) {
      const int64_t tokens = tokens_shared(examples[earlier], examples[index]);
      if (tokens > prefixes[index].tokens) prefixes[index] = {earlier, tokens};
    };
    const auto place = sorted.insert(index);
    if (place != sorted.begin()) consider(*std::prev(place));
    if (std::next(place) != sorted.end()) consider(*std::next(place));
  }
  return prefixes;
}

}  // namespace weft
