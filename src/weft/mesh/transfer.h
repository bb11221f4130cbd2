#pragma once

#include <map>

#include "weft/mesh/communicator.h"

namespace weft {

/// Whether received values overwrite the destination or are added to it.
enum class Arrival { replaces, adds };

/// A set of sends and receives that run as one collective. The views may have any strides and
/// dtypes. A rank must list its sends to a peer in the order in which that peer lists its receives.
class Transfer {
 public:
  explicit Transfer(Arrival arrival = Arrival::replaces) : arrival_(arrival) {}

  /// The values are sent as `type`. Undefined and empty views are skipped.
  void send(int peer, const Tensor& view, DType type) { note(outgoing_, peer, view, type); }
  void receive(int peer, const Tensor& view, DType type) { note(incoming_, peer, view, type); }

  /// Do not write to any view until the result has been waited for. Received values are added in
  /// rank order. The communicator may be null if there are no views.
  Pending<void> start(Communicator* communicator) const;

  struct Item {
    Tensor view;
    DType type;
  };

 private:
  using ItemsByPeer = std::map<int, std::vector<Item>>;

  static void note(ItemsByPeer& items, int peer, const Tensor& view, DType type) {
    if (view.defined() && view.numel() > 0) items[peer].push_back({view, type});
  }

  Arrival arrival_;
  ItemsByPeer outgoing_;
  ItemsByPeer incoming_;
};

}  // namespace weft
