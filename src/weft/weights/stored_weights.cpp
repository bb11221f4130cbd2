#include "weft/weights/stored_weights.h"

#include <ranges>

#include <ATen/ops/empty.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/weights/easy_weights.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

/// The modules that transformers' and TRL's other classes put on top of a decoder.
constexpr std::string_view other_heads =
    "classifier multiple_choice_head qa_outputs score v_head value_head";

/// The names that transformers would find a tensor under, the usual one first.
std::vector<std::string> possible_names(const std::string& name, const Architecture& model) {
  const ModuleNames& names = model.names;
  std::vector<std::string> possible{name, adapter_prefix + name};
  if (name.starts_with(names.base)) possible.push_back(name.substr(names.base.size()));
  for (const auto& [own, other] : names.aliases) {
    if (name.starts_with(own)) possible.push_back(other + name.substr(own.size()));
  }
  if (model.tied_head && name == names.base + names.token_embedding + ".weight") {
    std::ranges::move(possible_names(names.head + ".weight", model), std::back_inserter(possible));
  }
  return possible;
}

void refuse_fused_experts(const Path& path, const std::map<std::string, TensorInfo>& tensors) {
  for (const auto& [name, info] : tensors) {
    if (!name.ends_with("experts.gate_up_proj")) continue;
    reject(
        "{} holds all of a layer's experts in one tensor, {}.\nSave it again with transformers' "
        "save_pretrained, without save_original_format=False.",
        path.string(), name);
  }
}

/// True for an extra layer, a bias or a quantization scale, for example. False for a vision tower.
bool is_inside_decoder(std::string name, const ModuleNames& names) {
  std::ranges::replace(name, '/', '.');  // as in a .easy file
  if (name.starts_with(names.base)) name.erase(0, names.base.size());
  const std::string module = name.substr(0, name.find('.'));
  return module == names.blocks || module == names.token_embedding || module == names.final_norm ||
         module == names.head;
}

bool is_listed_to_copy(const std::string& stored, const ModuleNames& names) {
  const std::string own = names.own_name(stored);
  return std::ranges::any_of(names.copied, [&](const std::string& start) {
    return stored.starts_with(start) || own.starts_with(start);
  });
}

/// The scales of a quantized tensor, without which its bytes mean nothing.
bool is_scale(const std::string& name) {
  return std::ranges::any_of(std::array{"_scale_inv", "weight_scale", "_scales", ".absmax"},
                             [&](const char* end) { return name.ends_with(end); });
}

std::string_view config_name(bool is_easy) {
  return is_easy ? "the config of base_model" : "config.json";
}

}  // namespace

StoredWeights::StoredWeights(const Path& path, const Architecture& model,
                             std::optional<bool> interleaved_rotary)
    : StoredWeights(path, model, WeightTable(model).stored_tensors(), interleaved_rotary) {
  if (model.tied_head) tied_head_ = model.names.head + ".weight";
  embedding_ = model.names.base + model.names.token_embedding + ".weight";

  // DeepSeek and GLM keep their layer for multi-token prediction after the last one.
  ModuleNames names = model.names;
  const std::string next = fmt::format("{}{}.{}.", names.base, names.blocks, model.layers());
  if (spare_.contains(next + "eh_proj.weight")) names.copied.push_back(next);
  std::erase_if(spare_, [&](const auto& entry) {
    if (!is_listed_to_copy(entry.first, names)) return false;
    copied_.push_back(entry.second);
    return true;
  });
}

StoredWeights StoredWeights::of_checkpoint(const Path& folder, const Architecture& model,
                                           const std::vector<StoredTensor>& wanted) {
  StoredWeights weights(folder, model, std::vector<StoredTensor>());
  weights.accepts_bytes_ = true;
  for (const StoredTensor& needed : wanted) weights.match(needed, model);
  return weights;
}

StoredWeights StoredWeights::of_adapter(const Path& folder, const Architecture& model) {
  StoredWeights weights(folder, {}, std::vector<StoredTensor>());
  for (const auto& [stored, info] : std::exchange(weights.spare_, {})) {
    const std::string name = stored.substr(
        stored.starts_with(adapter_prefix) ? std::string_view(adapter_prefix).size() : 0);
    if (is_listed_to_copy(name, model.names)) {
      weights.copied_.push_back(info);
    } else {
      weights.matched_.emplace(model.names.own_name(name), info);
    }
  }
  return weights;
}

// Training on text leaves a tower's B at 0.
std::optional<std::string> StoredWeights::trained_tower_tensor() const {
  for (const TensorInfo& info : copied_) {
    if (info.name.ends_with(lora_a_suffix)) continue;
    if (!info.name.ends_with(lora_b_suffix) || info.shape.size() != 2) return info.name;
    const Tensor values = at::empty(info.shape, at::kFloat);
    reader_->read_rows(info.name, {0, info.shape.front()}, values);
    if (values.any().item<bool>()) return info.name;
  }
  return std::nullopt;
}

const TensorInfo* StoredWeights::stack_of(const std::string& name) const {
  return stacks_.contains(name) ? &stacks_.at(name) : nullptr;
}

WeightFormats StoredWeights::formats() const {
  WeightFormats all;
  for (const auto& [name, info] : matched_) {
    if (const QuantizedTensor* packed = reader_->quantized(info.name)) all[name] = packed->format;
  }
  return all;
}

const TensorInfo& StoredWeights::find(const std::string& name) const {
  return matched_.at(name == tied_head_ ? embedding_ : name);
}

std::set<std::string> StoredWeights::names() const {
  const auto keys = std::views::keys(matched_);
  return {keys.begin(), keys.end()};
}

StoredWeights::StoredWeights(const Path& path, const Architecture& model,
                             const std::vector<StoredTensor>& wanted,
                             std::optional<bool> interleaved_rotary)
    : path_(path),
      is_easy_(is_easy_file(path)),
      reader_(is_easy_ ? std::make_shared<WeightReader>(
                             path, as_hugging_face(read_easy_file(path), model, interleaved_rotary))
                       : std::make_shared<WeightReader>(path)) {
  reader_->join_quantized(model.quantization, model.transposed_linears);
  for (const TensorInfo& info : reader_->list()) spare_.emplace(info.name, info);
  for (const StoredTensor& needed : wanted) match(needed, model);
  for (const auto& [part, stack] : stacks_) spare_.erase(stack.name);
}

void StoredWeights::expect_shape(const TensorInfo& info, const Shape& shape) const {
  const std::string file = reader_->file_of(info.name).string();
  if (info.shape != shape) {
    reject(
        "{}: {} has the shape {}, but {} calls for {}.\n"
        "Check that the config and the weights are those of one model.",
        file, info.name, info.shape, config_name(is_easy_), shape);
  }
  if (!c10::isFloatingType(info.dtype) && (!accepts_bytes_ || info.dtype != at::kByte)) {
    reject("{}: {} holds integers. Use a model that is not quantized.", file, info.name);
  }
}

void StoredWeights::match(const StoredTensor& needed, const Architecture& model) {
  if (!needed.feeds_matmul()) in_float32_.insert(needed.name);
  const auto find_spare = [&](const std::string& own) -> const TensorInfo* {
    for (const std::string& name : possible_names(own, model)) {
      if (spare_.contains(name)) return &spare_.at(name);
    }
    return nullptr;
  };
  if (const TensorInfo* info = find_spare(needed.name)) {
    expect_shape(*info, needed.shape);
    spare_.erase(matched_.emplace(needed.name, *info).first->second.name);
    return;
  }
  const std::optional<ExpertStack>& stack = needed.stack_in_file;
  if (const TensorInfo* whole = stack ? find_spare(stack->name) : nullptr) {
    expect_shape(*whole, stack->shape);
    const Range rows{stack->first_row, stack->first_row + needed.shape.front()};
    matched_.emplace(needed.name, reader_->add_part(needed.name, whole->name, stack->expert, rows));
    stacks_.emplace(needed.name, *whole);
    return;
  }
  if (needed.is_in_moe && model.family == "mixtral") refuse_fused_experts(path_, spare_);
  reject(
      "{} has no tensor {}, which {} calls for.\n"
      "Check that the config and the weights are those of one causal language model.",
      path_.string(), stack && stack->is_usual ? stack->name : needed.name, config_name(is_easy_));
}

bool StoredWeights::same_values(const TensorInfo& first, const TensorInfo& second) const {
  if (first.shape != second.shape) return false;
  constexpr int64_t block = 1024;
  for (int64_t row = 0; row < first.shape[0]; row += block) {
    const Range rows{row, std::min(row + block, first.shape[0])};
    const Tensor both = at::empty({2, rows.size(), first.shape[1]}, at::kFloat);
    reader_->read_rows(first.name, rows, both[0]);
    reader_->read_rows(second.name, rows, both[1]);
    if (!both[0].equal(both[1])) return false;
  }
  return true;
}

void StoredWeights::check_unused_tensors(const Architecture& model, bool is_config_edited) const {
  const ModuleNames& names = model.names;
  std::vector<std::string> unused;
  for (const auto& [name, info] : spare_) {
    const auto is_buffer = [&](const std::string& ending) { return name.ends_with(ending); };
    const std::string own = names.own_name(name);
    if (own == names.head + ".weight") {
      if (same_values(find(names.base + names.token_embedding + ".weight"), info)) continue;
      if (is_easy_) {
        // EasyDeL stores a tied head among the parameters, but neither uses nor trains it.
        log::warn(
            "{}: base_model ties {} to the embedding, so the stored head, which differs, is left "
            "out.\nIf it was trained separately, set \"tie_word_embeddings\" to false in that "
            "config.",
            path_.string(), name);
        continue;
      }
      reject(
          "{}: config.json ties {} to the embedding, but the two differ.\n"
          "Set \"tie_word_embeddings\" to false there{}.",
          path_.string(), name, is_config_edited ? ", and leave it out of model_config" : "");
    }
    if (is_among(name.substr(0, name.find('.')), other_heads)) {
      reject(
          "{} has {}, a head for a task other than language modelling, which weft would lose.\n"
          "Name the causal language model that it was made from.",
          path_.string(), name);
    }
    if (std::ranges::any_of(names.buffers, is_buffer)) continue;
    if (is_scale(name) && is_inside_decoder(own, names) &&
        (!is_config_edited || has(own.substr(0, own.rfind(".weight")) + ".weight"))) {
      reject(
          "{} has {}, a scale of quantized weights that {} does not describe.\nCheck its "
          "\"quantization_config\", or use the unquantized model.",
          path_.string(), name, config_name(is_easy_));
    }
    if (!is_config_edited && is_inside_decoder(own, names)) {
      reject(
          "{} has {}, which {} has no use for, so the model would not be the one that was "
          "trained.\nCheck that the config and the weights are those of one model. To leave layers "
          "or biases out on purpose, set their fields with --model_config.",
          path_.string(), name, config_name(is_easy_));
    }
    unused.push_back(name);
  }
  if (unused.empty()) return;
  log::warn("{} holds {} that {} has no use for, such as {}; left out.", path_.string(),
            counted(std::ssize(unused), "tensor"), config_name(is_easy_), unused.front());
}

}  // namespace weft
