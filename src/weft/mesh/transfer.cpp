// Small views are packed into one message per peer. A large view gets its own message, and is not
// copied if it is contiguous and already has the dtype that it is sent in.

#include "weft/mesh/transfer.h"

namespace weft {
namespace {

using Item = Transfer::Item;
using Items = std::vector<Item>;

constexpr int64_t own_message_bytes = 256 << 10;
constexpr int64_t slot_alignment = 64;

int64_t bytes_of(const Item& item) { return item.view.numel() * c10::elementSize(item.type); }

/// Groups the items into messages. This depends only on sizes, so both ends agree.
std::vector<Items> group(const Items& items) {
  std::vector<Items> messages;
  Items small;
  for (const Item& item : items) {
    if (bytes_of(item) >= own_message_bytes) {
      messages.push_back({item});
    } else {
      small.push_back(item);
    }
  }
  if (!small.empty()) messages.push_back(small);
  return messages;
}

bool travels_as_it_is(const Items& items) {
  const auto& [view, type] = items.front();
  return items.size() == 1 && view.is_contiguous() && view.scalar_type() == type;
}

bool are_same_views(const Items& first, const Items& second) {
  return std::ranges::equal(first, second, [](const Item& a, const Item& b) {
    return a.type == b.type && a.view.is_set_to(b.view);
  });
}

/// A message's buffer, with a slot in it for each item.
struct Buffer {
  explicit Buffer(Items content) : items(std::move(content)) {
    const auto padded = [](const Item& item) { return round_up(bytes_of(item), slot_alignment); };
    int64_t size = bytes_of(items.back()) - padded(items.back());
    for (const Item& item : items) size += padded(item);
    bytes = items.front().view.new_empty({size}, at::kByte);
    int64_t offset = 0;
    for (const Item& item : items) {
      slots.push_back(
          bytes.narrow(0, offset, bytes_of(item)).view(item.type).view(item.view.sizes()));
      offset += padded(item);
    }
  }

  void pack() const {
    for (size_t index = 0; index < items.size(); ++index) slots[index].copy_(items[index].view);
  }

  void unpack(Arrival arrival) const {
    for (size_t index = 0; index < items.size(); ++index) {
      const Tensor& view = items[index].view;
      arrival == Arrival::adds ? view.add_(slots[index]) : view.copy_(slots[index]);
    }
  }

  Items items;
  Tensor bytes;
  Tensors slots;
};

/// Peers that get the same views, as in a gather, share one buffer.
Tensor message_of(Items items, std::vector<Buffer>& packed) {
  if (travels_as_it_is(items)) return items.front().view;
  for (const Buffer& buffer : packed) {
    if (are_same_views(buffer.items, items)) return buffer.bytes;
  }
  packed.emplace_back(std::move(items)).pack();
  return packed.back().bytes;
}

}  // namespace

Pending<void> Transfer::start(Communicator* communicator) const {
  if (outgoing_.empty() && incoming_.empty()) return [] {};
  Communicator::Messages outgoing;
  std::vector<Buffer> packed;
  for (const auto& [peer, all] : outgoing_) {
    for (Items& items : group(all))
      outgoing.push_back({peer, message_of(std::move(items), packed)});
  }
  Communicator::Messages incoming;
  std::vector<Buffer> to_unpack;
  for (const auto& [peer, all] : incoming_) {
    for (Items& items : group(all)) {
      if (arrival_ == Arrival::replaces && travels_as_it_is(items)) {
        incoming.push_back({peer, items.front().view});
      } else {
        to_unpack.emplace_back(std::move(items));
        incoming.push_back({peer, to_unpack.back().bytes});
      }
    }
  }
  return [wait = communicator->exchange(outgoing, incoming), to_unpack = std::move(to_unpack),
          arrival = arrival_] {
    wait();
    for (const Buffer& buffer : to_unpack) buffer.unpack(arrival);
  };
}

}  // namespace weft
