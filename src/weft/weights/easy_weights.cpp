#include "weft/weights/easy_weights.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/model/easydel_names.h"
#include "weft/model/layers/self_attention.h"
#include "weft/model/weight_table.h"

namespace weft {
namespace {

bool has_names_of_2023(const EasyFile& file) {
  return file.arrays.contains("transformer/h/0/attention/wq/kernel");
}

/// Whether RoPE applies to the tensor's output, that is, whether it is the query or key projection.
bool is_query_or_key(const StoredTensor& tensor, const AttentionConfig& attention) {
  const auto is_in = [&](const std::string& module) {
    return tensor.name.ends_with(module + ".weight") || tensor.name.ends_with(module + ".bias");
  };
  return is_in(attention.qkv.at(0)) || is_in(attention.qkv.at(1));
}

/// Includes the LM head, since a file may store it even when it is tied.
std::vector<StoredTensor> possible_tensors(Architecture model) {
  model.tied_head = false;
  return WeightTable(model).stored_tensors();
}

/// These fields change the model's output but no tensor's shape, so no other check would catch a
/// wrong config.
void compare_config(const Path& path, const EasyFile& file, const Json& config,
                    const Json& edited) {
  for (const char* key : {"num_attention_heads", "n_head", "rope_theta", "rms_norm_eps",
                          "layer_norm_epsilon", "sliding_window"}) {
    const Json given = config.value(key, Json());
    const auto recorded = file.config.find(key);
    if (recorded == file.config.end() || !given.is_number() || edited.contains(key) ||
        given.get<float>() == static_cast<float>(recorded->second)) {
      continue;
    }
    reject(
        "{0} records {1} as {2}, and base_model has {3}.\n"
        "Give --base_model the config that the model was trained with, or choose a value, as in "
        "--model_config {1}={2}.",
        path.string(), key, recorded->second, given.get<double>());
  }
}

}  // namespace

std::vector<FileTensor> as_hugging_face(const EasyFile& file, const Architecture& model,
                                        std::optional<bool> interleaved_rotary) {
  const bool interleaved =
      may_be_interleaved(model) && interleaved_rotary.value_or(has_names_of_2023(file));
  const std::vector<AttentionConfig> attention = attention_layers(model);
  std::map<std::string, FileTensor> unnamed = file.arrays;
  std::vector<FileTensor> tensors;
  for (const StoredTensor& stored : possible_tensors(model)) {
    for (const std::string& name : easydel_names(stored, model)) {
      if (!unnamed.contains(name)) continue;
      FileTensor& tensor = tensors.emplace_back(std::move(unnamed.extract(name).mapped()));
      tensor.info.name = stored.name;
      Shape& shape = tensor.info.shape;
      if (stored.role == Role::linear && shape.size() == 2) {
        std::swap(shape[0], shape[1]);
        tensor.strides = {1, shape[0]};
      }
      if (interleaved && is_query_or_key(stored, attention.front()))
        tensor.interleaved_head = attention.front().head_dim;
      break;
    }
  }
  for (auto& [name, tensor] : unnamed) tensors.push_back(std::move(tensor));
  return tensors;
}

void check_easy_file(const Path& path, const Architecture& model, const Json& config,
                     const Json& edited, std::optional<bool> interleaved_rotary) {
  const EasyFile file = read_easy_file(path);
  if (file.has_optimizer_state) {
    log::info("The optimizer's state in {} is not used.", path.string());
  }
  compare_config(path, file, config, edited);
  if (interleaved_rotary || !may_be_interleaved(model)) return;
  if (has_names_of_2023(file)) {
    log::warn(
        "{} uses EasyDeL's 2023 tensor names, so the RoPE halves of q and k are taken as "
        "interleaved.\nIf its loss is far too high, pass --interleaved_rotary false.",
        path.string());
  } else {
    log::info(
        "The RoPE halves of q and k are taken as not interleaved. For a file from before "
        "2023-10-30, pass --interleaved_rotary true.");
  }
}

}  // namespace weft
