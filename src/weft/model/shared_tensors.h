#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "weft/kernels/tensor.h"

namespace weft {

/// Activations that one block computes for later blocks, such as Gemma 4's keys and values. Each
/// block has its own autograd graph, so their gradients are summed here. Later blocks run first
/// going backward, so a sum is complete when the block that published the tensor needs it.
class SharedTensors {
 public:
  /// Returns an alias of `carrier`, which the block must use for its output. The gradient of
  /// `value` enters the block's graph there.
  Tensor publish(const std::string& name, const Tensor& value, const Tensor& carrier);

  /// `view` picks a part of the tensor.
  Tensor read(const std::string& name, bool differentiates,
              const std::function<Tensor(const Tensor&)>& view = std::identity()) const;

 private:
  struct Entry {
    Tensor value;
    Tensor gradient;  ///< float32
  };
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace weft
