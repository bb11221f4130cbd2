#include "weft/mesh/mesh.h"

namespace weft {
namespace {

class SingleProcess final : public Mesh {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  Pending<Tensors> gather(std::vector<Gather> tensors) override {
    return [tensors = std::move(tensors)] {
      Tensors wholes;
      for (const Gather& tensor : tensors) wholes.push_back(tensor.local.to(tensor.dtype));
      return wholes;
    };
  }

  Tensor accumulator(const Layout& /*layout*/, const Tensor& local) override { return local; }
  Pending<void> reduce(std::vector<Reduce> /*tensors*/) override {
    return [] {};
  }
  Tensor stack(const Tensor& tensor) override { return tensor.unsqueeze(0); }
  Tensor broadcast(const Tensor& tensor) override { return tensor; }
};

}  // namespace

std::unique_ptr<Mesh> single_process() { return std::make_unique<SingleProcess>(); }

}  // namespace weft
