#include "weft/export/final_model.h"

#include <c10/util/accumulate.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/weight_format.h"
#include "weft/model/wrapped_config.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/file_names.h"
#include "weft/weights/rounding.h"
#include "weft/weights/safetensors.h"

namespace weft {
namespace {

/// An extra key in the result of `types_to_save`. It cannot collide with a tensor's name.
constexpr const char* fine_tuned_from_key = "fine-tuned from";

/// Likewise, it precedes the name of a tensor that was FP8 or NF4. Its values lie between those of
/// 16 bits from the start.
constexpr const char* dequantized_prefix = "dequantized ";

/// 8-bit floats would round away all training, and trained weights have at most float32 precision.
DType type_to_save(DType source) {
  if (c10::elementSize(source) == 1) return at::kBFloat16;
  return source == at::kDouble ? at::kFloat : source;
}

/// Experts are saved as they came, or from scratch as transformers would save them.
std::optional<TensorInfo> stack_to_save(const StoredTensor& tensor, const StoredWeights* source) {
  const std::optional<ExpertStack>& stack = tensor.stack_in_file;
  if (source == nullptr)
    return stack && stack->is_usual ? std::optional(TensorInfo{stack->name, {}, stack->shape})
                                    : std::nullopt;
  const TensorInfo* own = source->stack_of(tensor.name);
  return own != nullptr ? std::optional(*own) : std::nullopt;
}

/// A layer for multi-token prediction may have its own embedding and head, which must fit the
/// config too.
CopiedTensors with_vocabulary(CopiedTensors copied, int64_t vocabulary) {
  for (auto& [name, dtype, shape] : copied.tensors) {
    const bool has_token_rows =
        name.ends_with(".embed_tokens.weight") || name.ends_with(".shared_head.head.weight");
    if (has_token_rows && shape.size() == 2 && shape[0] < vocabulary)
      copied.stored_rows[name] = std::exchange(shape[0], vocabulary);
  }
  return copied;
}

/// Checking the sum is faster, but finite values can overflow it too.
bool is_finite(const Tensor& values) {
  return std::isfinite(values.sum().item<float>()) || values.isfinite().all().item<bool>();
}

/// transformers 5 calls the field dtype, and 4 torch_dtype.
Json with_dtype(Json config, DType dtype) {
  if (config.contains("dtype")) config["dtype"] = float_type_name(dtype);
  if (config.contains("torch_dtype") || !config.contains("dtype")) {
    config["torch_dtype"] = float_type_name(dtype);
  }
  Json text = text_part(config);
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (text.contains(key)) text[key] = float_type_name(dtype);
  }
  return with_text_part(std::move(config), std::move(text));
}

/// Adds the end-of-turn tokens as stop tokens. Otherwise transformers would generate past the
/// answer.
Json stopping_at(const std::vector<TokenId>& end_tokens, const ModelInput& model) {
  Json config = model.generation_config();
  std::vector<int64_t> stops = model.stop_tokens();
  for (const TokenId token : end_tokens) {
    if (std::ranges::count(stops, token) > 0) continue;
    stops.push_back(token);
    config["eos_token_id"] = stops;
    config.erase("_from_model_config");
  }
  return config;
}

Json plain_generation_config(const Json& config) {
  Json generation = {{"_from_model_config", true}};
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
    if (!config.value(key, Json()).is_null()) generation[key] = config[key];
  }
  return generation;
}

/// Removes what would not work elsewhere. Older tokenizer configs contain the local paths that they
/// were loaded from, and some refer to custom code that is not saved with the model.
void make_portable(SmallFiles& files) {
  const auto file = files.find("tokenizer_config.json");
  if (file == files.end()) return;
  const Json before = Json::parse(file->second, nullptr, /*allow_exceptions=*/false);
  if (!before.is_object()) return;
  Json config = before;
  for (const auto& [key, value] : before.items()) {
    const bool is_path =
        value.is_string() && (key.ends_with("_file") || key.ends_with("name_or_path"));
    if (is_path || is_among(key, "cache_dir token use_auth_token")) config.erase(key);
  }
  if (config.erase("auto_map") > 0 && files.contains("tokenizer.json"))
    config["tokenizer_class"] = "PreTrainedTokenizerFast";
  if (config != before) file->second = config.dump(2) + '\n';
}

}  // namespace

Mapping types_to_save(const Architecture& model, const StoredWeights* source) {
  Mapping types;
  for (const StoredTensor& stored : saved_tensors(model)) {
    DType type = at::kFloat;
    // A classifier's new head is saved like the other matrices.
    if (source != nullptr && !model.adapter.exists())
      type =
          source->has(stored.name) ? source->find(stored.name).dtype : source->type_of_matrices();
    types[stored.name] = float_type_name(type_to_save(type));
  }
  if (source == nullptr || model.adapter.exists()) return types;
  for (const auto& [name, format] : source->formats()) {
    if (format != &mxfp4_format()) types[dequantized_prefix + name] = "float32";
  }
  if (const auto type = source->fine_tuned_from())
    types[fine_tuned_from_key] = float_type_name(*type);
  return types;
}

void note_fine_tuning(Mapping& types, const Mapping& earlier) {
  for (const auto& [name, type] : earlier) {
    if (type != "float32") types.emplace(fine_tuned_from_key, type);
  }
}

FinalWeights::FinalWeights(const Architecture& model, const StoredWeights* source,
                           const Mapping& types, const Settings& settings,
                           const std::string& base_checksum)
    : seed_(settings.seed),
      is_adapter_(model.adapter.exists()),
      base_{base_checksum, settings.load_in_4bit == true, describe_config(model)},
      max_shard_bytes_(settings.max_shard_size.bytes) {
  const std::set<std::string> own_names =
      source != nullptr ? source->names() : std::set<std::string>();
  for (const StoredTensor& stored : saved_tensors(model)) {
    const DType usual = float_type(types.at(stored.name));
    came_in_16_bits_.push_back((usual != at::kFloat || types.contains(fine_tuned_from_key)) &&
                               !types.contains(dequantized_prefix + stored.name));
    std::string name = is_adapter_ ? adapter_prefix + stored.name : stored.name;
    if (source != nullptr && !is_adapter_ && own_names.contains(stored.name))
      name = source->find(stored.name).name;
    // A router's bias must stay as exact as it came.
    const bool keeps_dtype = settings.save_dtype == "auto" || stored.role == Role::buffer;
    tensors_.push_back(
        {name, keeps_dtype ? usual : float_type(settings.save_dtype.name()), stored.shape});
    if (const auto stack = is_adapter_ ? std::nullopt : stack_to_save(stored, source))
      stacks_.emplace(name, *stack);
  }
  if (source != nullptr && !is_adapter_)
    copied_ = with_vocabulary(source->copied(), model.vocabulary);
}

WeightWriter FinalWeights::writer(const Path& folder, std::vector<TensorInfo> tensors) const {
  if (is_adapter_) return WeightWriter::of_adapter(folder, std::move(tensors), base_.to_metadata());
  std::vector<TensorInfo> listed;
  for (TensorInfo& tensor : tensors) {
    if (const auto stack = stacks_.find(tensor.name); stack != stacks_.end())
      tensor = {stack->second.name, tensor.dtype, stack->second.shape};
    if (listed.empty() || listed.back().name != tensor.name) listed.push_back(std::move(tensor));
  }
  return {folder, std::move(listed), max_shard_bytes_, copied_};
}

DType FinalWeights::dtype() const {
  std::map<DType, int64_t> counts;
  for (const TensorInfo& info : tensors_) counts[info.dtype] += c10::multiply_integers(info.shape);
  return std::ranges::max_element(counts, {}, &decltype(counts)::value_type::second)->first;
}

int64_t FinalWeights::copied_bytes() const {
  int64_t total = 0;
  for (const TensorInfo& info : copied_.tensors) total += safetensors::byte_count(info);
  return total;
}

int64_t FinalWeights::bytes() const {
  int64_t total = copied_bytes();
  for (const TensorInfo& info : tensors_) total += safetensors::byte_count(info);
  return total;
}

void FinalWeights::round(size_t index, const Parameter& part) const {
  const DType type = tensors_[index].dtype;
  if (type == part.value.scalar_type()) return;
  const bool was_finite = is_finite(part.value);
  // Weights that started in float32 lie anywhere between two neighbours, so round those to nearest.
  if (type != at::kFloat && came_in_16_bits_[index]) {
    round_stochastically(part, type, seed_);
  } else if (type != at::kFloat) {
    part.value.copy_(part.value.to(type));
  }
  if (was_finite && !is_finite(part.value)) {
    fail(
        "{} is not finite in the dtype to save, {}, so no model was saved.\nTry --save_dtype "
        "float32 (for GGUF, --quantization bf16), or train at a lower --learning_rate.",
        part.stored.name, float_type_name(type));
  }
}

void FiniteCheck::operator()(const StoredTensor& tensor, const Tensor& rows) {
  if (has_warned_ || is_finite(rows)) return;
  has_warned_ = true;
  log::warn("{} has values that are not finite, and is saved with them.", tensor.name);
}

FileSums write_small_files(const SmallFiles& files, const Path& folder) {
  FileSums sums;
  for (const auto& [name, bytes] : files) {
    make_folders((folder / name).parent_path());
    write_file(folder / name, bytes);
    sums[name] = FileSum::of(bytes);
  }
  return sums;
}

SmallFiles final_small_files(const ModelInput& model, DType dtype, bool trained_on_chats,
                             bool merged) {
  SmallFiles files = model.text().files();
  make_portable(files);
  if (merged || !model.has_adapter()) {
    Json config = with_dtype(model.config(), dtype);
    config.erase("quantization_config");
    files["config.json"] = config.dump(2) + '\n';
    for (const char* name : processor_files) {
      const Path path = model.source().folder() / name;
      if (model.architecture().is_wrapped && std::filesystem::exists(path))
        files[name] = read_file(path);
    }
  } else {
    // With a config.json, transformers would look for a whole model here.
    files[adapter_config_file] =
        model.adapter_config().dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
    if (!model.config_changes().empty())
      files[config_changes_file] = model.config_changes().dump(2) + '\n';
  }
  if (model.architecture().is_classifier()) return files;
  Json generation =
      stopping_at(trained_on_chats ? model.text().end_tokens() : std::vector<TokenId>(), model);
  if (generation.empty()) generation = plain_generation_config(text_fields(model.config()));
  files["generation_config.json"] = generation.dump(2) + '\n';
  return files;
}

}  // namespace weft
