#pragma once

namespace weft {

/// NCCL's collectives, in place. The first two work on a tensor with one row for each rank: a rank
/// sends its row to all, or receives the sum of that row.
enum class Collective { all_gather, reduce_scatter, all_reduce };

}  // namespace weft
