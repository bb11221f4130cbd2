#pragma once

#include <map>

#include "weft/base/json.h"
#include "weft/mesh/mesh.h"

namespace weft {

/// Sends a value to each rank of `outgoing`, and receives one from each of `senders`.
std::vector<Json> exchange_values(const Mesh& mesh, const std::map<int, Json>& outgoing,
                                  const std::vector<int>& senders);

// Rank 0 calls the first, and the other ranks the second.
void tell_other_ranks(const Mesh& mesh, const std::function<Json(int rank)>& value_for);
Json hear_rank_zero(const Mesh& mesh);

/// Collective. Returns rank 0's value.
Json from_rank_zero(const Mesh& mesh, const Json& value);

}  // namespace weft
