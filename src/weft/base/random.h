#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

/// Random numbers that depend only on a key and a position, so they are the same on every mesh and
/// with every standard library. The generator is SplitMix64, seeded by the key.
class RandomKey {
 public:
  explicit RandomKey(uint64_t seed) : state_(mix(seed)) {}

  /// An independent key for a numbered or named purpose.
  RandomKey fold(uint64_t number) const { return RandomKey(bits(number)); }
  RandomKey fold(std::string_view name) const {
    RandomKey key = *this;
    for (const unsigned char character : name) key = key.fold(character);
    return key;
  }

  uint64_t bits(uint64_t position) const { return mix(state_ + (position + 1) * golden_ratio); }

  /// In [0, 1).
  double uniform(uint64_t position) const {
    return static_cast<double>(bits(position) >> 11) * 0x1p-53;
  }

 private:
  static constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

  static uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
  }

  uint64_t state_;
};

}  // namespace weft
