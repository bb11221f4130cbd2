#pragma once

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

// An NF4 matrix is a tensor of quantization blocks, and is sharded by whole blocks. The quantized
// values therefore do not depend on the mesh, whatever the matrix's width.

namespace weft {

/// Shards the blocks over all the axes that would split the matrix. Each rank gathers all blocks.
Layout packed_layout(const Layout& matrix);

/// Reads some rows of a stored tensor, in float32.
using ReadRows = std::function<Tensor(Range rows)>;

/// Quantizes the blocks that this rank owns, and reads only the rows that they lie in.
void fill_packed(const Parameter& parameter, const Kernels& kernels, const ReadRows& read);

/// The given rows after quantizing to NF4 and dequantizing again.
Tensor rows_through_nf4(const StoredTensor& tensor, Range rows, const Kernels& kernels,
                        const ReadRows& read);

}  // namespace weft
