#pragma once

#include <condition_variable>
#include <map>
#include <thread>

#include "kernels/tensors.h"
#include "weft/mesh/mesh.h"

// Meshes too large for processes: each rank is a thread.

namespace weft {

class Post {
 public:
  using Key = std::array<int, 3>;  ///< from, to, and the count of messages between them

  void leave(const Key& key, const Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    letters_[key] = tensor.new_empty({tensor.numel()}).copy_(tensor.flatten()).view(at::kByte);
    arrived_.notify_all();
  }

  void take(const Key& key, const Tensor& tensor) {
    std::unique_lock lock(mutex_);
    ASSERT_TRUE(
        arrived_.wait_for(lock, std::chrono::seconds(30), [&] { return letters_.contains(key); }));
    const Tensor bytes = letters_.extract(key).mapped();
    ASSERT_EQ(bytes.nbytes(), tensor.nbytes());
    std::memcpy(tensor.data_ptr(), bytes.data_ptr(), bytes.nbytes());
  }

  bool empty() const { return letters_.empty(); }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<Key, Tensor> letters_;
};

class ThreadLink final : public Communicator {
 public:
  ThreadLink(Post& post, int rank, bool has_collectives)
      : post_(post), rank_(rank), has_collectives_(has_collectives) {}

  bool has_group(const Group& /*group*/, at::Device /*device*/) const override {
    return has_collectives_;
  }

  Pending<void> run(Collective collective, const Group& group, const Tensor& tensor) override {
    Messages outgoing;
    Messages incoming;
    for (const int rank : group) {
      outgoing.push_back({rank, tensor});
      incoming.push_back({rank, tensor.clone()});
    }
    return [=, wait = exchange(outgoing, incoming)] {
      wait();
      tensor.zero_();
      for (int64_t row = 0; const Message& message : incoming) {
        collective == Collective::all_gather ? tensor[row].copy_(message.tensor[row])
                                             : tensor.add_(message.tensor);
        ++row;
      }
    };
  }

  Pending<void> exchange(const Messages& outgoing, const Messages& incoming) override {
    for (const auto& [peer, tensor] : outgoing) post_.leave({rank_, peer, sent_[peer]++}, tensor);
    std::vector<std::pair<Post::Key, Tensor>> awaited;
    for (const auto& [peer, tensor] : incoming) {
      awaited.emplace_back(Post::Key{peer, rank_, received_[peer]++}, tensor);
    }
    return [this, awaited] {
      for (const auto& [key, tensor] : awaited) post_.take(key, tensor);
    };
  }

 private:
  Post& post_;
  int rank_;
  bool has_collectives_;
  std::map<int, int> sent_;
  std::map<int, int> received_;
};

inline void on_every_rank(const MeshShape& shape, const std::function<void(const Mesh&)>& body,
                          bool has_collectives = false) {
  Post post;
  {
    std::vector<std::jthread> threads;
    threads.reserve(shape.ranks());
    for (int rank = 0; rank < shape.ranks(); ++rank) {
      threads.emplace_back([&, rank] {
        ThreadLink communicator(post, rank, has_collectives);
        body({{shape, rank}, &communicator, &communicator});
      });
    }
  }
  EXPECT_TRUE(post.empty());
}

inline MeshShape draw_mesh(Draw& draw) {
  std::array<int, 4> sizes{};
  for (int& size : sizes) size = static_cast<int>(draw.one_of({1, 1, 2, 3}));
  return MeshShape(sizes).with(Axis::ep, static_cast<int>(draw.one_of({1, 1, 2})));
}

}  // namespace weft
