#pragma once

#include <map>

#include "weft/mesh/communicator.h"

namespace weft {

/// What becomes of the values that were in a tensor before others arrive for it.
enum class Arrival { replaces, adds };

/// Views of any strides and types that go to and come from other ranks in one collective. A rank
/// lists what it sends to a peer in the order in which that peer lists what it receives.
class Transfer {
 public:
  explicit Transfer(Arrival arrival = Arrival::replaces) : arrival_(arrival) {}

  /// The values travel as `type`. Absent and empty views are left out.
  void send(int peer, const Tensor& view, DType type) { note(outgoing_, peer, view, type); }
  void receive(int peer, const Tensor& view, DType type) { note(incoming_, peer, view, type); }

  /// No view may be written to until the result has been waited for. Arrivals are added in the
  /// order of their ranks. The link may be null where there are no views.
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
