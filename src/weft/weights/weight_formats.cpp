#include "weft/weights/weight_formats.h"

#include <algorithm>
#include <array>
#include <fnmatch.h>
#include <string_view>

#include "weft/base/error.h"

namespace weft {
namespace {

struct OtherFormat {
  const char* pattern;  ///< An extended glob, as in ksh.
  std::string_view what;
  std::string_view remedy;
};

constexpr auto other_formats = std::to_array<OtherFormat>({
    {"adapter_@(model.*|config.json)", "a part of a PEFT adapter",
     "An adapter needs both adapter_config.json and adapter_model.safetensors."},
    {"model-*-of-*.safetensors", "shards without model.safetensors.index.json",
     "Download or copy the whole model again."},
    {"pytorch_model-*-of-*.bin", "shards without pytorch_model.bin.index.json",
     "Download or copy the whole model again."},
    {"*.easy", "EasyDeL's weights",
     "Give --model that file on this machine, and --base_model the model that it started from."},
    {"*.gguf", "GGUF weights, which weft cannot read",
     "Name the model that they were converted from."},
    {"*.safetensors", "weights under a name that transformers does not use",
     "Name a model with model.safetensors, or with shards and their index."},
    {"@(!(training_args).@(bin|pt|pth|ckpt*|h5|msgpack|npz|onnx|tflite|ot)|onnx)",
     "weights in a format that weft cannot read",
     "Convert them to model.safetensors, or name the model that they came from."},
});

}  // namespace

bool is_adapter(std::span<const std::string> files) {
  const auto has = [&](const char* file) { return std::ranges::count(files, file) > 0; };
  return has(adapter_config_file) &&
         std::ranges::any_of(adapter_entries, has, &WeightsEntry::file) &&
         std::ranges::none_of(weights_entries, has, &WeightsEntry::file);
}

bool has_readable_weights(const std::string& model, std::span<const std::string> files) {
  for (const WeightsEntry& entry : weights_entries) {
    if (std::ranges::count(files, entry.file) > 0) return true;
  }
  for (const auto& [pattern, what, remedy] : other_formats) {
    for (const std::string& file : files) {
      if (fnmatch(pattern, file.c_str(), FNM_EXTMATCH) != 0) continue;
      reject("{} holds {}: {}.\n{}", model, file, what, remedy);
    }
  }
  return false;
}

}  // namespace weft
