// Copies a block of a matmul's operand into the layout of `TileMatmul`. The same pass converts its
// dtype and transposes it, so neither needs a pass of its own. Compiled once per instruction set,
// like tile_matmul.h, which it includes.

#include <array>

#include "weft/kernels/cpu/matmul_team.h"
#include "weft/kernels/cpu/tile_matmul.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

/// Reads the lines of a matrix as lines of words, with zeros past its edges. A word's values come
/// from adjacent lines if `spans_lines`, and otherwise from one line.
template <typename Words, typename Element, bool spans_lines>
class WordReader {
 public:
  explicit WordReader(const Matrix& source)
      : data_(static_cast<const Element*>(source.data)),
        stride_(source.stride),
        lines_(source.lines()),
        length_(source.line_length()) {}

  /// Whether all words before that line and that column lie inside the matrix.
  bool covers(int64_t line, int64_t column) const {
    return line * (spans_lines ? Words::per_word : 1) <= lines_ &&
           column * (spans_lines ? 1 : Words::per_word) <= length_;
  }

  template <bool is_inside>
  HWY_INLINE Vector words(int64_t line, int64_t column) const {
    if constexpr (Words::per_word == 1) {
      return values<is_inside>(line, column);
    } else if constexpr (spans_lines) {
      return Words::interleave(Words::round(values<is_inside>(2 * line, column),
                                            values<is_inside>(2 * line + 1, column)));
    } else if constexpr (is_inside && sizeof(Element) == 2) {
      return hn::BitCast(floats, hn::LoadU(Pairs::Halves(), data_ + line * stride_ + 2 * column));
    } else {
      return Words::round(values<is_inside>(line, 2 * column),
                          values<is_inside>(line, 2 * column + lanes));
    }
  }

 private:
  template <bool is_inside>
  HWY_INLINE Vector values(int64_t line, int64_t column) const {
    if (!is_inside && (line >= lines_ || column >= length_)) return splat(0);
    const hn::Rebind<Element, Floats> elements;
    const Element* from = data_ + line * stride_ + column;
    const auto loaded =
        is_inside ? hn::LoadU(elements, from) : hn::LoadN(elements, from, length_ - column);
    if constexpr (sizeof(Element) == 2) {
      return hn::PromoteTo(floats, loaded);
    } else {
      return loaded;
    }
  }

  const Element* data_;
  int64_t stride_;
  int64_t lines_;
  int64_t length_;
};

template <typename Reader>
HWY_NOINLINE void copy_words(const Reader from, const PackedBlock to) {
  const int64_t whole = from.covers(0, to.columns) ? to.columns : 0;
  for (int64_t row = 0; row < to.rows; ++row) {
    const int64_t inside = from.covers(row + 1, 0) ? whole : 0;
    for (int64_t start = 0; start < to.columns; start += to.strip_width) {
      float* at = to.strip_at(start) + row * to.strip_width;
      const int64_t end = std::min(start + to.strip_width, to.columns);
      for (int64_t column = start; column < end; column += lanes, at += lanes) {
        store(at, column < inside ? from.template words<true>(row, column)
                                  : from.template words<false>(row, column));
      }
    }
  }
}

template <typename Reader>
HWY_NOINLINE void transpose_words(const Reader from, const PackedBlock to) {
  for (int64_t line = 0; line < to.columns; line += lanes) {
    const int64_t in_strip = line % to.strip_width;
    float* at = to.strip_at(line - in_strip) + in_strip;
    for (int64_t row = 0; row < to.rows; row += lanes, at += lanes * to.strip_width) {
      Vector square[lanes];
      if (from.covers(line + lanes, row + lanes)) {
#pragma GCC unroll 16
        for (int i = 0; i < lanes; ++i) square[i] = from.template words<true>(line + i, row);
      } else {
        float edge[lanes][lanes];
        for (int i = 0; i < lanes; ++i) store(edge[i], from.template words<false>(line + i, row));
#pragma GCC unroll 16
        for (int i = 0; i < lanes; ++i) square[i] = load(edge[i]);
      }
      store_transposed(square, at, to.strip_width);
    }
  }
}

/// The depth runs along the columns of a left operand, and along the rows of a right one.
template <typename Words, bool is_left, typename Element>
void pack_elements(const Matrix& source, const PackedBlock& to) {
  if (source.transposed) {
    transpose_words(WordReader<Words, Element, is_left>(source), to);
  } else {
    copy_words(WordReader<Words, Element, !is_left>(source), to);
  }
}

template <typename Words, bool is_left>
void pack(const Matrix& source, const PackedBlock& to) {
  source.is_bfloat16 ? pack_elements<Words, is_left, hwy::bfloat16_t>(source, to)
                     : pack_elements<Words, is_left, float>(source, to);
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
