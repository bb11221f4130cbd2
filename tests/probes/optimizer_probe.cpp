// optimizer_probe FILE  makes the updates that a JSON file describes, and prints the weights after

#include <deque>

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include "weft/base/files.h"
#include "weft/job/optimizer_choice.h"
#include "weft/kernels/device.h"
#include "weft/kernels/kernels.h"

namespace weft {
namespace {

void fill_from(const Tensor& tensor, const Json& values) {
  tensor.view(-1).copy_(at::tensor(values.get<std::vector<float>>(), at::kFloat));
}

Json weights_after(const Json& request) {
  const Mesh alone;
  std::deque<Weight> weights;
  std::vector<Parameter> parameters;
  for (const Json& given : request["weights"]) {
    const StoredTensor tensor{"weight", Role::linear, given["shape"]};
    weights.emplace_back(WeightSpec{tensor}, std::vector{Layout{tensor.shape}}, alone.place(),
                         WeightStorage{.trains = true});
    parameters.push_back(weights.back().parameters().front());
    fill_from(parameters.back().value, given["values"]);
  }
  const auto optimizer = make_optimizer(
      parameters, alone, request["kernels"] == "cpu" ? cpu_kernels() : reference_kernels(),
      optimizer_options(settings_from_json(request["settings"])));
  int64_t step = 0;
  for (const Json& update : request["updates"]) {
    for (size_t index = 0; index < parameters.size(); ++index) {
      fill_from(parameters[index].gradient, update["gradients"][index]);
    }
    ++step;
    optimizer->update({step, step, update["rate"]}, optimizer->sum_of_squares().sqrt(),
                      parameters.front().value.new_zeros({}));
  }
  Json results = Json::array();
  for (const Parameter& parameter : parameters) {
    const float* values = parameter.value.const_data_ptr<float>();
    results.push_back(std::vector(values, values + parameter.value.numel()));
  }
  return results;
}

}  // namespace
}  // namespace weft

int main(int /*argc*/, char** argv) {
  fmt::print("{}\n", weft::weights_after(weft::read_json_object(argv[1])).dump());
}
