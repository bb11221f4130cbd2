#include "weft/mesh/layout.h"

namespace weft {

std::vector<Piece> pieces_of(const Layout& layout, int rank, int ranks) {
  std::vector<Piece> pieces;
  int64_t whole = 0;
  int64_t local = 0;
  for (const int64_t rows : layout.part_rows) {
    const Range share = even_part(rows, ranks, rank);
    pieces.push_back({.in_part = share,
                      .in_whole = {whole + share.begin, whole + share.end},
                      .in_local = {local, local + share.size()}});
    whole += rows;
    local += share.size();
  }
  return pieces;
}

}  // namespace weft
