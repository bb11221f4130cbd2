#include "weft/mesh/json_messages.h"

#include <cstring>
#include <numeric>

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

namespace weft {

std::vector<Json> exchange_values(const Mesh& mesh, const std::map<int, Json>& outgoing,
                                  const std::vector<int>& senders) {
  if (outgoing.empty() && senders.empty()) return {};
  Communicator::Messages sizes;
  Communicator::Messages bodies;
  for (const auto& [rank, value] : outgoing) {
    const std::string bytes = to_bytes(value);
    sizes.push_back({rank, at::tensor(std::ssize(bytes), at::kLong)});
    bodies.push_back({rank, at::empty({std::ssize(bytes)}, at::kByte)});
    std::memcpy(bodies.back().tensor.data_ptr(), bytes.data(), bytes.size());
  }
  Communicator::Messages incoming;
  for (const int rank : senders) incoming.push_back({rank, at::empty({1}, at::kLong)});
  mesh.weight_communicator()->exchange(sizes, incoming)();
  for (auto& [rank, tensor] : incoming) tensor = at::empty({tensor.item<int64_t>()}, at::kByte);
  mesh.weight_communicator()->exchange(bodies, incoming)();
  std::vector<Json> values;
  for (const auto& [rank, tensor] : incoming)
    values.push_back(
        from_bytes({static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()}));
  return values;
}

void tell_other_ranks(const Mesh& mesh, const std::function<Json(int rank)>& value_for) {
  std::map<int, Json> outgoing;
  for (int rank = 1; rank < mesh.shape().ranks(); ++rank) outgoing[rank] = value_for(rank);
  exchange_values(mesh, outgoing, {});
}

Json hear_rank_zero(const Mesh& mesh) { return exchange_values(mesh, {}, {0}).front(); }

Json from_rank_zero(const Mesh& mesh, const Json& value) {
  if (!mesh.is_first()) return hear_rank_zero(mesh);
  tell_other_ranks(mesh, [&](int /*rank*/) { return value; });
  return value;
}

std::vector<Json> to_rank_zero(const Mesh& mesh, const Json& value) {
  if (!mesh.is_first()) return exchange_values(mesh, {{0, value}}, {});
  std::vector<int> others(mesh.shape().ranks() - 1);
  std::iota(others.begin(), others.end(), 1);
  std::vector<Json> values = exchange_values(mesh, {}, others);
  values.insert(values.begin(), value);
  return values;
}

bool holds_on_all_ranks(const Mesh& mesh, bool holds) {
  return mesh.stack(at::tensor(holds ? 1 : 0, at::kLong)).all().item<bool>();
}

}  // namespace weft
