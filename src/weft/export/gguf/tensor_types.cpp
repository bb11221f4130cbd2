#include "weft/export/gguf/tensor_types.h"

namespace weft::gguf {
namespace {

struct Format {
  std::string_view name;
  ggml_type type;
  int file_type;  ///< llama.cpp's number for it
};

constexpr auto formats = std::to_array<Format>({
    {"f32", GGML_TYPE_F32, 0},
    {"f16", GGML_TYPE_F16, 1},
    {"bf16", GGML_TYPE_BF16, 32},
    {"q8_0", GGML_TYPE_Q8_0, 7},
    {"q6_k", GGML_TYPE_Q6_K, 18},
    {"q5_k_m", GGML_TYPE_Q5_K, 17},
    {"q4_k_m", GGML_TYPE_Q4_K, 15},
    {"q4_0", GGML_TYPE_Q4_0, 2},
});

bool name_has(const FileTensor& tensor, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return tensor.name.find(part) != std::string::npos; });
}

bool stays_float32(const FileTensor& tensor) {
  return tensor.values.shape.size() < 2 || !tensor.name.ends_with(".weight") ||
         name_has(tensor,
                  {"_norm.", "ffn_gate_inp.", "ssm_conv1d.", "shortconv.conv.", "position_embd."});
}

bool has_values(const FileTensor& tensor) {
  return name_has(tensor, {"attn_v.weight", "attn_qkv.weight"});
}

/// The first and last eighth of the layers, and every third one between them.
bool is_sensitive(int64_t index, int64_t count) {
  return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

/// The next larger type whose blocks fit the tensor's rows.
ggml_type fitted(ggml_type type, int64_t columns) {
  if (columns % block_size(type) == 0) return type;
  if (columns % block_size(GGML_TYPE_Q8_0) != 0) return GGML_TYPE_F16;
  if (type == GGML_TYPE_Q4_K) return GGML_TYPE_Q5_0;
  return type == GGML_TYPE_Q5_K ? GGML_TYPE_Q5_1 : GGML_TYPE_Q8_0;
}

/// The quantized formats give more bits to the matrices that matter most. Ask in the file's order.
class TypeMix {
 public:
  TypeMix(const Contents& contents, ggml_type usual)
      : usual_(usual), with_values_(std::ranges::count_if(contents.tensors, has_values)) {
    const std::string name = contents.metadata["general.architecture"];
    const auto field = [&](const char* key) {
      return contents.metadata.value(name + key, Json(0));
    };
    layers_ = field(".block_count");
    experts_ = field(".expert_count");
    is_falcon_ = name == "falcon";
    is_70b_ = layers_ == 80 &&
              (name == "qwen2" || (name == "llama" && field(".attention.head_count") !=
                                                          field(".attention.head_count_kv")));
    is_tied_ = std::ranges::count(contents.tensors, "output.weight", &FileTensor::name) == 0;
  }

  ggml_type next(const FileTensor& tensor) {
    if (name_has(tensor, {"per_layer_model_proj"})) return GGML_TYPE_BF16;
    if (tensor.name == "output.weight" || (is_tied_ && name_has(tensor, {"token_embd.weight"}))) {
      const bool fits = tensor.values.shape.back() % block_size(usual_) == 0;
      return is_falcon_ || !fits || usual_ == GGML_TYPE_Q8_0 ? GGML_TYPE_Q8_0 : GGML_TYPE_Q6_K;
    }
    if (experts_ == 8 && (has_values(tensor) || name_has(tensor, {"attn_k.weight"})))
      return GGML_TYPE_Q8_0;
    if (usual_ != GGML_TYPE_Q4_K && usual_ != GGML_TYPE_Q5_K) return usual_;
    if (has_values(tensor)) {
      if (is_sensitive(values_seen_++, with_values_)) return GGML_TYPE_Q6_K;
      return is_70b_ ? GGML_TYPE_Q5_K : usual_;
    }
    if (name_has(tensor, {"ffn_down"})) return of_down_projection(tensor);
    return experts_ == 8 && name_has(tensor, {"attn_output.weight"}) ? GGML_TYPE_Q5_K : usual_;
  }

 private:
  ggml_type of_down_projection(const FileTensor& tensor) {
    const int64_t layer =
        experts_ > 1 ? std::stoi(tensor.name.substr(tensor.name.find('.') + 1)) : downs_seen_++;
    if (!is_sensitive(layer, layers_)) return usual_;
    return is_falcon_ && usual_ == GGML_TYPE_Q4_K && layer >= layers_ / 16 ? GGML_TYPE_Q5_K
                                                                           : GGML_TYPE_Q6_K;
  }

  ggml_type usual_;
  int64_t with_values_;
  int64_t layers_;
  int64_t experts_;
  bool is_falcon_;
  bool is_70b_;
  bool is_tied_;
  int64_t values_seen_ = 0;
  int64_t downs_seen_ = 0;
};

}  // namespace

int64_t choose_tensor_types(Contents& contents, std::string_view quantization) {
  const Format& format = *std::ranges::find(formats, quantization, &Format::name);
  contents.metadata["general.file_type"] = format.file_type;
  contents.metadata["general.quantization_version"] = GGML_QNT_VERSION;
  TypeMix mix(contents, format.type);
  int64_t enlarged = 0;
  for (FileTensor& tensor : contents.tensors) {
    if (stays_float32(tensor)) continue;
    const ggml_type wanted = block_size(format.type) == 1 ? format.type : mix.next(tensor);
    tensor.type = fitted(wanted, tensor.values.shape.back());
    enlarged += tensor.type != wanted ? 1 : 0;
  }
  return enlarged;
}

}  // namespace weft::gguf
