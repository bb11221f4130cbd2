#pragma once

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

// A matrix in NF4 is a tensor of blocks, and the mesh shares out whole blocks. So no value depends
// on the mesh, whatever the matrix's width.

namespace weft {

/// The blocks of a matrix lie along all the axes that would cut it, and each rank uses them all.
Layout packed_layout(const Layout& matrix);

/// Some rows of a tensor as it is stored, in float32.
using ReadRows = std::function<Tensor(Range rows)>;

/// Quantizes the blocks that this rank owns, and reads only the rows that they lie in.
void fill_packed(const Parameter& parameter, const Kernels& kernels, const ReadRows& read);

/// Those rows as they come out of NF4.
Tensor rows_through_nf4(const StoredTensor& tensor, Range rows, const Kernels& kernels,
                        const ReadRows& read);

}  // namespace weft
