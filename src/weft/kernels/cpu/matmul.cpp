// Divides matmuls among the threads. Each thread packs its own operands, so there is no barrier
// inside a matmul.

#include "weft/kernels/cpu/matmul.h"

#include "weft/base/error.h"
#include "weft/kernels/cpu/matmul_team.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

/// Results are cut at multiples of this, which is a whole vector and a whole AMX tile.
constexpr int64_t cut_unit = 16;
/// Packing one value of an operand takes about as long as this many multiplications.
constexpr int64_t packing_cost = 32;

Matmul with_plain_result(const Matmul& matmul) {
  if (!matmul.result.transposed) return matmul;
  if (matmul.bias != nullptr) fail("a matmul with a bias cannot have a transposed result");
  return {matmul.unit, matmul.right.t(), matmul.left.t(), matmul.result.t(), matmul.accumulate};
}

Matmul part_of(const Matmul& matmul, Range down, Range across) {
  return {matmul.unit,
          matmul.left.some_rows(down),
          matmul.right.block({0, matmul.right.rows}, across),
          matmul.result.block(down, across),
          matmul.accumulate,
          matmul.bias != nullptr ? matmul.bias + across.begin : nullptr};
}

int64_t cost_per_depth(const Matmul& matmul, int64_t rows, int64_t columns) {
  const bool packs_left = matmul.left.transposed || matmul.unit.amx != nullptr;
  return rows * columns + packing_cost * (rows / (packs_left ? 1 : 4) + columns);
}

int64_t threads_worth(int64_t cost) { return threads_for(cost / cut_unit, 1); }

/// The number of parts to cut the rows into; the columns get `threads` ÷ that many.
int64_t best_row_parts(const Matmul& matmul, int64_t threads) {
  const auto cost = [&](int64_t parts) {
    return cost_per_depth(matmul, aligned_part(matmul.result.rows, parts, 0, cut_unit).size(),
                          aligned_part(matmul.result.columns, threads / parts, 0, cut_unit).size());
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= threads; ++parts) {
    if (cost(parts) < cost(best)) best = parts;
  }
  return best;
}

int64_t total_cost(const Matmul& matmul) {
  if (matmul.result.rows == 0 || matmul.result.columns == 0) return 0;
  // Reading and writing the result costs about as much as a few steps along the depth.
  return cost_per_depth(matmul, matmul.result.rows, matmul.result.columns) *
         (matmul.left.columns + 8);
}

/// The part from `from` to `to` of `whole`, along the result's longer side.
Matmul fraction_of(const Matmul& matmul, int64_t from, int64_t to, int64_t whole) {
  const auto [rows, columns] = std::pair(matmul.result.rows, matmul.result.columns);
  const int64_t size = std::max(rows, columns);
  const auto cut = [&](int64_t at) {
    const double fraction = static_cast<double>(at) / static_cast<double>(whole);
    return std::min(size, round_up(std::llround(fraction * size), cut_unit));
  };
  const Range range{cut(from), cut(to)};
  return rows > columns ? part_of(matmul, range, {0, columns}) : part_of(matmul, {0, rows}, range);
}

}  // namespace

void multiply(const Matmul& matmul) {
  const Matmul whole = with_plain_result(matmul);
  const int64_t threads = threads_worth(total_cost(whole));
  const int64_t downs = best_row_parts(whole, threads);
  const int64_t acrosses = threads / downs;
  for_each_multiplier(whole.unit, downs * acrosses, [&](int64_t part, TileQueue& queue) {
    const Matmul own =
        part_of(whole, aligned_part(whole.result.rows, downs, part / acrosses, cut_unit),
                aligned_part(whole.result.columns, acrosses, part % acrosses, cut_unit));
    multiply_in_order({&own, 1}, queue);
  });
}

// Each thread gets a run of equal cost, which may start and end inside a matmul.
void multiply(std::span<const Matmul> matmuls) {
  if (matmuls.empty()) return;
  int64_t total = 0;
  for (const Matmul& matmul : matmuls) total += total_cost(with_plain_result(matmul));
  const int64_t threads = threads_worth(total);
  for_each_multiplier(matmuls.front().unit, threads, [&](int64_t thread, TileQueue& queue) {
    const Range run = even_part(total, threads, thread);
    std::vector<Matmul> own;
    int64_t before = 0;
    for (const Matmul& given : matmuls) {
      const Matmul matmul = with_plain_result(given);
      const int64_t cost = total_cost(matmul);
      const Range shared = run.shifted(-before).overlap({0, cost});
      if (!shared.empty()) own.push_back(fraction_of(matmul, shared.begin, shared.end, cost));
      before += cost;
    }
    multiply_in_order(own, queue);
  });
}

}  // namespace weft
