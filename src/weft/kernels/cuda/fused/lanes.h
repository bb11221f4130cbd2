#pragma once

#include <cstdint>
#include <cstring>
#include <math.h>  // device code has these functions only outside std

// weft's fused kernels are plain structs of pointers and sizes. Both nvcc and the host compiler
// compile them, so the tests run the same indexing and arithmetic on a CPU.
//
// A kernel has one of two methods. Both are templates of the compute dtype T and the vector width
// n, the number of adjacent values (lanes) that a thread handles at once.
//   at(first)    computes the n values from index `first` on.
//   row(block)   computes the row `block.index`, with all threads of a block, through
//     block.for_each<n>(width, visit)        calls visit(column) for every nth column;
//     block.reduce<n>(width, start, visit)   also passes each thread's accumulator, initially
//                                            `start`, and returns their `join` to all threads;
//     block.once(visit)                      calls visit() in one thread.
//   A column stays with one thread, which may therefore read back what it has written there.

#ifdef __CUDACC__
#define WEFT_DEVICE __device__ __forceinline__
#define WEFT_UNROLL _Pragma("unroll")
#else
#define WEFT_DEVICE inline
#define WEFT_UNROLL
#endif

namespace weft::fused {

/// The vector width n of a launch whose sizes are multiples of it and whose addresses are aligned.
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

/// Rounds to nearest, ties to even.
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

/// `value_of(lane)` gives the value to store.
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
