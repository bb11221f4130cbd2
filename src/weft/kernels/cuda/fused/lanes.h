#pragma once

#include <cstdint>
#include <cstring>
#include <math.h>  // for the functions that a GPU has too, outside std

// The GPU's own kernels are *programs*: plain structs of pointers and sizes, which nvcc and the
// host's compiler both compile, so that the tests run the very same indexing and maths on a CPU.
//
// A program has one of two functions. Both are templates of the compute type T, and of the n
// neighbouring values that a thread takes at once.
//   at(first)    does the n values from index `first` on.
//   row(block)   does the row `block.index`, with all threads of a block, through
//     block.for_each<n>(width, visit)        calls visit(column) for every nth column;
//     block.reduce<n>(width, start, visit)   also passes each thread's own value, from `start` on,
//                                            and returns to all threads the `join` of those;
//     block.once(visit)                      calls it in one thread.
//   A column stays with one thread, which may therefore read back what it has written there.

#ifdef __CUDACC__
#define WEFT_DEVICE __device__ __forceinline__
#define WEFT_UNROLL _Pragma("unroll")
#else
#define WEFT_DEVICE inline
#define WEFT_UNROLL
#endif

namespace weft::fused {

/// The n of a launch whose sizes it divides, and whose addresses are aligned.
inline constexpr int most_lanes = 8;
inline constexpr int alignment = 16;

template <typename To, typename From>
WEFT_DEVICE To with_bits_of(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct Bfloat16 {
  uint16_t bits;
};

WEFT_DEVICE float to_float(float x) { return x; }
WEFT_DEVICE float to_float(Bfloat16 x) { return with_bits_of<float>(uint32_t{x.bits} << 16); }

WEFT_DEVICE void put(float& target, float x) { target = x; }

/// To the nearest, and on a tie to the even one.
WEFT_DEVICE void put(Bfloat16& target, float x) {
  const auto bits = with_bits_of<uint32_t>(x);
  target.bits = isnan(x) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <int n>
struct Lanes {
  WEFT_DEVICE float& operator[](int lane) { return values[lane]; }
  WEFT_DEVICE float operator[](int lane) const { return values[lane]; }

  float values[n];
};

/// Calls `visit` with each lane.
template <int n, typename Visit>
WEFT_DEVICE void for_lanes(Visit visit) {
  WEFT_UNROLL
  for (int lane = 0; lane < n; ++lane) visit(lane);
}

/// The alignment lets one instruction move 16 bytes.
template <typename T, int n>
struct alignas(n == 1 ? sizeof(T) : alignment) Packet {
  T values[n];
};

template <typename T, int n>
WEFT_DEVICE Lanes<n> load(const void* array, int64_t first) {
  const auto packet = *reinterpret_cast<const Packet<T, n>*>(static_cast<const T*>(array) + first);
  Lanes<n> lanes;
  for_lanes<n>([&](int lane) { lanes[lane] = to_float(packet.values[lane]); });
  return lanes;
}

/// Zeros where the array is null.
template <typename T, int n>
WEFT_DEVICE Lanes<n> load_if_present(const void* array, int64_t first) {
  return array != nullptr ? load<T, n>(array, first) : Lanes<n>{};
}

/// `value_of` gives each lane's.
template <typename T, int n, typename ValueOf>
WEFT_DEVICE void store(void* array, int64_t first, ValueOf value_of) {
  Packet<T, n> packet;
  for_lanes<n>([&](int lane) { put(packet.values[lane], value_of(lane)); });
  *reinterpret_cast<Packet<T, n>*>(static_cast<T*>(array) + first) = packet;
}

/// What `reduce` adds up.
template <typename Number>
struct Sums {
  WEFT_DEVICE static Sums join(const Sums& a, const Sums& b) {
    return {a.first + b.first, a.second + b.second};
  }

  Number first;
  Number second;
};

}  // namespace weft::fused
