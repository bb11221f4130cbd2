#include "weft/kernels/options.h"

#include <cmath>

#include "weft/base/error.h"

namespace weft {
namespace {

void check_soft_cap(std::string_view name, std::optional<double> cap) {
  if (cap && (*cap <= 0 || !std::isfinite(*cap))) {
    fail("{} is {}; expected a finite number above 0", name, *cap);
  }
}

}  // namespace

void check_options(const AttentionMask& mask) {
  if (mask.window && *mask.window < 1) {
    fail("attention's window is {} positions; expected at least 1", *mask.window);
  }
  check_soft_cap("attention's soft cap", mask.soft_cap);
}

void check_options(const HeadInput& head) {
  if (head.chunk < 1) fail("the head's chunk is {} tokens; expected at least 1", head.chunk);
  check_soft_cap("the head's soft cap", head.soft_cap);
  const int64_t least = std::max<int64_t>(head.first_vocab_row + head.weight.size(0), 1);
  if (head.join && head.terms.label_smoothing != 0 && head.vocabulary < least) {
    fail("the head's vocabulary is {}; label smoothing needs the full size, at least {}",
         head.vocabulary, least);
  }
}

std::vector<Range> chunks_of(const HeadInput& head) {
  check_options(head);
  const int64_t tokens = head.targets.size(0);
  std::vector<Range> chunks(tokens == 0 ? 0 : (tokens - 1) / head.chunk + 1);
  for (int64_t index = 0; index < std::ssize(chunks); ++index) {
    chunks[index] = even_part(tokens, std::ssize(chunks), index);
  }
  return chunks;
}

double smoothing_per_class(const HeadInput& head) {
  const double smoothing = head.terms.label_smoothing;
  return smoothing == 0 ? 0 : smoothing / (head.join ? head.vocabulary : head.weight.size(0));
}

}  // namespace weft
