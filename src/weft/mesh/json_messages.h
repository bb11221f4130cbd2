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

/// Collective. Returns every rank's value on rank 0, and none on the others.
std::vector<Json> to_rank_zero(const Mesh& mesh, const Json& value);

/// Collective.
bool holds_on_all_ranks(const Mesh& mesh, bool holds);

}  // namespace weft
