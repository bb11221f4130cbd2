#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>

#include "weft/mesh/link.h"

namespace weft {
namespace {

constexpr int64_t most_broadcast_elements = 1 << 22;

/// Tensors of any types laid in one buffer, grouped by the rank that they go to or come from.
class Parcel {
 public:
  /// `contents(peer)` lists tensors with the shapes and types that this peer's slots take.
  Parcel(int rank, int ranks, const std::function<Tensors(int)>& contents)
      : slots_(ranks), buffer_{.sizes = std::vector<int64_t>(ranks)} {
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank) slots_[peer] = contents(peer);
      for (const Tensor& tensor : slots_[peer]) buffer_.sizes[peer] += padded_bytes(tensor);
    }
    buffer_.bytes = at::empty({std::reduce(buffer_.sizes.begin(), buffer_.sizes.end())}, at::kByte);
    int64_t offset = 0;
    for (Tensors& slots : slots_) {
      for (Tensor& slot : slots) {
        const Tensor bytes = buffer_.bytes.narrow(0, offset, slot.nbytes());
        offset += padded_bytes(slot);
        slot = bytes.view(slot.scalar_type()).view(slot.sizes());
      }
    }
  }

  const Tensors& slots(int peer) const { return slots_[peer]; }
  const Link::Buffer& buffer() const { return buffer_; }

 private:
  static int64_t padded_bytes(const Tensor& tensor) { return round_up(tensor.nbytes(), 64); }

  std::vector<Tensors> slots_;
  Link::Buffer buffer_;
};

class LinkedMesh final : public Mesh {
 public:
  LinkedMesh(std::unique_ptr<Link> link, int rank, int ranks)
      : link_(std::move(link)), rank_(rank), ranks_(ranks) {}

  int rank() const override { return rank_; }
  int size() const override { return ranks_; }

  Pending<Tensors> gather(std::vector<Gather> tensors) override {
    Tensors wholes;
    for (const Gather& tensor : tensors) {
      wholes.push_back(at::empty(tensor.layout.whole_shape(), tensor.dtype));
      for (const Piece& piece : local_pieces(tensor.layout)) {
        rows_of(wholes.back(), piece.in_whole).copy_(rows_of(tensor.local, piece.in_local));
      }
    }
    const auto held_by = [this, tensors = std::move(tensors), wholes](int peer) {
      Tensors views;
      for (size_t index = 0; index < wholes.size(); ++index) {
        append_pieces(views, wholes[index], tensors[index].layout, peer);
      }
      return views;
    };
    const Exchange exchange = start([&](int /*peer*/) { return held_by(rank_); }, held_by);
    return [this, exchange, held_by, wholes] {
      exchange.wait();
      for (int peer = 0; peer < ranks_; ++peer) {
        if (peer != rank_) copy_all(exchange.incoming.slots(peer), held_by(peer));
      }
      return wholes;
    };
  }

  Tensor accumulator(const Layout& layout, const Tensor& local) override {
    return local.new_zeros(layout.whole_shape());
  }

  Pending<void> reduce(std::vector<Reduce> tensors) override {
    const auto meant_for = [&](int peer) {
      Tensors views;
      for (const Reduce& tensor : tensors) append_pieces(views, tensor.whole, tensor.layout, peer);
      return views;
    };
    Tensors sums;
    for (const Reduce& tensor : tensors) {
      for (const Piece& piece : local_pieces(tensor.layout)) {
        sums.push_back(rows_of(tensor.local, piece.in_local));
      }
    }
    const Exchange exchange = start(meant_for, [&](int /*peer*/) { return sums; });
    add_all(meant_for(rank_), sums);
    return [this, exchange, sums] {
      exchange.wait();
      for (int peer = 0; peer < ranks_; ++peer) add_all(exchange.incoming.slots(peer), sums);
    };
  }

  Tensor stack(const Tensor& tensor) override {
    const auto one = [&](int /*peer*/) { return Tensors{tensor}; };
    const Exchange exchange = start(one, one);
    exchange.wait();
    Tensors all;
    for (int peer = 0; peer < ranks_; ++peer) {
      all.push_back(peer == rank_ ? tensor : exchange.incoming.slots(peer).front());
    }
    return at::stack(all);
  }

  Tensor broadcast(const Tensor& tensor) override {
    const auto length = stack(at::full({}, tensor.numel(), at::kLong))[0].item<int64_t>();
    Tensor shared = is_first() ? tensor : tensor.new_empty({length});
    // The first rank makes a copy for each peer, so a long tensor goes in parts.
    const int64_t parts = divide_up(length * ranks_, most_broadcast_elements);
    for (int64_t index = 0; index < parts; ++index) {
      const Tensor part = rows_of(shared, even_part(length, parts, index));
      const auto from = [&](int sender) { return sender == 0 ? Tensors{part} : Tensors{}; };
      const Exchange exchange = start([&](int /*peer*/) { return from(rank_); }, from);
      exchange.wait();
      copy_all(exchange.incoming.slots(0), {part});
    }
    return shared;
  }

 private:
  struct Exchange {
    Parcel incoming;
    Pending<void> wait;
  };

  /// Sends `outgoing(peer)` to each peer, and receives tensors like `incoming(peer)` from it.
  Exchange start(const std::function<Tensors(int)>& outgoing,
                 const std::function<Tensors(int)>& incoming) {
    const Parcel sent(rank_, ranks_, outgoing);
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer != rank_) copy_all(outgoing(peer), sent.slots(peer));
    }
    const Parcel received(rank_, ranks_, incoming);
    return {received, link_->all_to_all(sent.buffer(), received.buffer())};
  }

  void append_pieces(Tensors& views, const Tensor& whole, const Layout& layout, int peer) const {
    for (const Piece& piece : pieces_of(layout, peer, ranks_)) {
      views.push_back(rows_of(whole, piece.in_whole));
    }
  }

  static void copy_all(const Tensors& from, const Tensors& to) {
    for (size_t index = 0; index < from.size(); ++index) to[index].copy_(from[index]);
  }

  static void add_all(const Tensors& from, const Tensors& to) {
    for (size_t index = 0; index < from.size(); ++index) to[index].add_(from[index]);
  }

  std::unique_ptr<Link> link_;
  int rank_;
  int ranks_;
};

}  // namespace

std::unique_ptr<Mesh> linked_mesh(std::unique_ptr<Link> link, int rank, int ranks) {
  return std::make_unique<LinkedMesh>(std::move(link), rank, ranks);
}

}  // namespace weft
