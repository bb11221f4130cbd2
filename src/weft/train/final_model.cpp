#include "weft/train/final_model.h"

#include <c10/util/accumulate.h>

#include "weft/store/output_folder.h"
#include "weft/store/stored_weights.h"

namespace weft {
namespace {

/// Eight-bit floats would round all training away, and the weights have no more than float32.
DType type_to_save(DType source) {
  if (c10::elementSize(source) == 1) return at::kBFloat16;
  return source == at::kDouble ? at::kFloat : source;
}

/// Each tensor keeps the name and, unless `save_dtype` is set, the type that it came with.
std::vector<TensorInfo> tensors_to_save(const Architecture& model, const Job& job) {
  std::optional<StoredWeights> source;
  if (job.weights) source.emplace(*job.weights, model);
  std::vector<TensorInfo> tensors;
  for (const StoredTensor& stored : WeightTable(model).stored_tensors()) {
    TensorInfo info =
        source ? source->find(stored.name) : TensorInfo{stored.name, at::kFloat, stored.shape};
    const std::string& asked = job.settings.save_dtype;
    info.dtype = asked == "auto" ? type_to_save(info.dtype) : float_type(asked);
    tensors.push_back(std::move(info));
  }
  return tensors;
}

DType commonest_type(const std::vector<TensorInfo>& tensors) {
  std::map<DType, int64_t> elements;
  for (const TensorInfo& info : tensors) elements[info.dtype] += c10::multiply_integers(info.shape);
  return std::ranges::max_element(elements, {}, &decltype(elements)::value_type::second)->first;
}

/// transformers 5 calls the field dtype, and 4 torch_dtype.
Json with_dtype(Json config, DType dtype) {
  if (config.contains("dtype")) config["dtype"] = float_type_name(dtype);
  if (config.contains("torch_dtype") || !config.contains("dtype")) {
    config["torch_dtype"] = float_type_name(dtype);
  }
  return config;
}

}  // namespace

FinalModel::FinalModel(const ModelInput& model, const Job& job)
    : tensors_(tensors_to_save(model.architecture(), job)), dtype_(commonest_type(tensors_)) {
  const auto keep = [&](std::string_view name, const Path& path) {
    if (std::filesystem::exists(path)) files_[std::string(name)] = read_file(path);
  };
  const ModelText::Source& text = model.text().source();
  for (const std::string_view name : tokenizer_files) keep(name, text.folder / name);
  keep("chat_template.jinja", text.template_file);
  keep("generation_config.json", model.source().folder() / "generation_config.json");
  files_["config.json"] = with_dtype(model.config(), dtype_).dump(2) + '\n';
}

int64_t FinalModel::bytes() const {
  int64_t total = 0;
  for (const TensorInfo& info : tensors_) {
    total += c10::multiply_integers(info.shape) * c10::elementSize(info.dtype);
  }
  return total;
}

void FinalModel::save(const Decoder& decoder, const Path& folder) const {
  save_weights(decoder, tensors_, folder);
  for (const auto& [name, bytes] : files_) write_file(folder / name, bytes);
}

void FinalModel::help_save(const Decoder& decoder) { save_weights(decoder, {}, {}); }

}  // namespace weft
