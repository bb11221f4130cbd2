#include "weft/job/adapter_base.h"

#include "weft/job/model_record.h"
#include "weft/model/layers/self_attention.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

constexpr const char* base_checksum_key = "weft_base_checksum";
constexpr const char* base_quantization_key = "weft_base_quantization";
constexpr const char* base_config_key = "weft_base_config";

}  // namespace

AdapterBase AdapterBase::of(const Path& adapter_folder) {
  const Path file = adapter_folder / adapter_weights_file;
  safetensors::Metadata metadata;
  if (std::filesystem::exists(file)) metadata = safetensors::read_metadata(InputFile(file));
  AdapterBase base{metadata[base_checksum_key], metadata[base_quantization_key] == "nf4",
                   metadata[base_config_key]};
  if (const auto run = recorded_run(adapter_folder)) {
    base.checksum = run->model.checksum;
    base.is_nf4 = settings_from_json(run->settings).load_in_4bit == true;
  }
  return base;
}

std::string describe_config(const Architecture& model) {
  int64_t windows = 0;
  const std::vector<AttentionConfig> layers = attention_layers(model);
  for (const AttentionConfig& layer : layers) windows += layer.window.value_or(0);
  const AttentionConfig first = layers.empty() ? AttentionConfig() : layers.front();
  std::string text = fmt::format(
      "norm epsilon {:g}, attention scale {:g}, soft caps {:g} and {:g}, sum of windows {}",
      model.norm_epsilon, first.scale, first.soft_cap.value_or(0), model.logit_soft_cap.value_or(0),
      windows);
  for (const Rotary& rope : model.rotaries)
    text += fmt::format(", RoPE {} with theta {:g} and factor {:g}", rope.scaling, rope.theta,
                        rope.factor);
  // Only in the families that have them, so that the others' text stays as adapters have stored it.
  const double residual_scale = model.blocks.front().front().scale;
  if (residual_scale != 1 || model.logit_scale != 1) {
    text += fmt::format(", multipliers {:g}, {:g} and {:g}", model.embedding_scale, residual_scale,
                        model.logit_scale);
  }
  for (size_t index = 0; index < layers.size() && !model.rotaries.empty(); ++index) {
    if (!layers[index].rope) text += fmt::format(", no RoPE in layer {}", index);
  }
  return text;
}

safetensors::Metadata AdapterBase::to_metadata() const {
  safetensors::Metadata metadata;
  if (!checksum.empty()) metadata[base_checksum_key] = checksum;
  if (is_nf4) metadata[base_quantization_key] = "nf4";
  if (!config.empty()) metadata[base_config_key] = config;
  return metadata;
}

}  // namespace weft
