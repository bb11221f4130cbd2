#pragma once

#include <memory>

#include "weft/mesh/mesh.h"

namespace weft {

/// The connection between ranks. Every collective is built from its one operation, since Gloo's
/// all-gather refuses uneven pieces and its reduce-scatter is a whole all-reduce.
class Link {
 public:
  /// Bytes for, or from, each rank in turn.
  struct Buffer {
    Tensor bytes;
    std::vector<int64_t> sizes;
  };

  virtual ~Link() = default;

  virtual Pending<void> all_to_all(Buffer outgoing, Buffer incoming) = 0;
};

/// Where the ranks of one host find each other.
struct Rendezvous {
  int rank;
  int ranks;
  int port;
  int listener = -1;  ///< the first rank's socket, already bound to that port; the link takes it
};

/// Connects through c10d and Gloo, on loopback only. Returns once all ranks have arrived.
std::unique_ptr<Link> connect_gloo(const Rendezvous& rendezvous);

/// A mesh whose ranks all lie along the fsdp axis.
std::unique_ptr<Mesh> linked_mesh(std::unique_ptr<Link> link, int rank, int ranks);

}  // namespace weft
