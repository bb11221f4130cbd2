#include "weft/weights/digest.h"

#include <new>
#include <xxhash.h>

#include <fmt/format.h>

namespace weft {

Digest::Digest() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Digest::add_bytes(std::span<const std::byte> bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Digest::text() const {
  return fmt::format("{:016x}", XXH3_64bits_digest(state_.get()));
}

FileSum FileSum::of(std::string_view content) {
  Digest digest;
  digest.add(std::span(content));
  return {std::ssize(content), digest.text()};
}

}  // namespace weft
