#include "weft/weights/stored_weights.h"

#include <cmath>
#include <ranges>

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/weight_format.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/digest.h"
#include "weft/weights/easy_weights.h"
#include "weft/weights/file_names.h"
#include "weft/weights/rounding.h"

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
  if (model.tied_head && name == names.base + names.token_embedding + ".weight") {
    possible.push_back(names.head + ".weight");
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

std::string_view config_name(bool is_easy) {
  return is_easy ? "the config of base_model" : "config.json";
}

}  // namespace

StoredWeights::StoredWeights(const Path& path, const Architecture& model,
                             std::optional<bool> interleaved_rotary)
    : StoredWeights(path, model, WeightTable(model).stored_tensors(), interleaved_rotary) {
  if (model.tied_head) tied_head_ = model.names.head + ".weight";
  embedding_ = model.names.base + model.names.token_embedding + ".weight";
}

StoredWeights StoredWeights::of_adapter(const Path& folder) {
  StoredWeights weights(folder, {}, std::vector<StoredTensor>());
  for (const auto& [name, info] : std::exchange(weights.spare_, {})) {
    const bool has_prefix = name.starts_with(adapter_prefix);
    weights.matched_.emplace(name.substr(has_prefix ? std::string_view(adapter_prefix).size() : 0),
                             info);
  }
  return weights;
}

const TensorInfo& StoredWeights::find(const std::string& name) const {
  return matched_.at(name == tied_head_ ? embedding_ : name);
}

std::set<std::string> StoredWeights::names() const {
  const auto keys = std::views::keys(matched_);
  return {keys.begin(), keys.end()};
}

DType StoredWeights::type_of_matrices() const {
  std::set<DType> types;
  for (const auto& [name, info] : matched_) {
    if (info.shape.size() == 2)
      types.insert(c10::elementSize(info.dtype) == 1 ? at::kBFloat16 : info.dtype);
  }
  return types.size() == 1 && !types.contains(at::kDouble) ? *types.begin() : at::kFloat;
}

std::optional<DType> StoredWeights::fine_tuned_from() const {
  constexpr int64_t sample_values = 4096;
  constexpr int64_t most_samples = 512;
  RoundingEvidence of_bfloat16(at::kBFloat16);
  RoundingEvidence of_float16(at::kHalf);
  const int64_t stride = divide_up(std::ssize(matched_), most_samples) | 1;
  for (int64_t index = 0; const auto& [name, info] : matched_) {
    if (index++ % stride != 0 || info.dtype != at::kFloat || info.shape.size() != 2) continue;
    const int64_t rows = std::min(info.shape[0], divide_up(sample_values, info.shape[1]));
    const Tensor sample = read(name, {0, rows}).values;
    const std::span values(sample.const_data_ptr<float>(), sample.numel());
    of_bfloat16.add(values);
    of_float16.add(values);
  }
  if (of_bfloat16.shows_fine_tuning()) return at::kBFloat16;
  return of_float16.shows_fine_tuning() ? std::optional(at::kHalf) : std::nullopt;
}

StoredWeights::StoredWeights(const Path& path, const Architecture& model,
                             const std::vector<StoredTensor>& wanted,
                             std::optional<bool> interleaved_rotary)
    : path_(path),
      is_easy_(is_easy_file(path)),
      reader_(is_easy_ ? WeightReader(
                             path, as_hugging_face(read_easy_file(path), model, interleaved_rotary))
                       : WeightReader(path)) {
  for (const TensorInfo& info : reader_.list()) spare_.emplace(info.name, info);
  for (const StoredTensor& needed : wanted) {
    const std::vector<std::string> names = possible_names(needed.name, model);
    const auto name =
        std::ranges::find_if(names, [&](const std::string& each) { return spare_.contains(each); });
    if (name == names.end()) {
      refuse_fused_experts(path, spare_);
      reject(
          "{} has no tensor {}, which {} calls for.\n"
          "Check that the config and the weights are those of one causal language model.",
          path.string(), needed.name, config_name(is_easy_));
    }
    const TensorInfo info = spare_.extract(*name).mapped();
    const std::string file = reader_.file_of(info.name).string();
    if (info.shape != needed.shape) {
      reject(
          "{}: {} has the shape {}, but {} calls for {}.\n"
          "Check that the config and the weights are those of one model.",
          file, info.name, info.shape, config_name(is_easy_), needed.shape);
    }
    if (!c10::isFloatingType(info.dtype)) {
      reject("{}: {} holds integers. Use a model that is not quantized.", file, info.name);
    }
    matched_.emplace(needed.name, info);
  }
}

bool StoredWeights::same_values(const TensorInfo& first, const TensorInfo& second) const {
  if (first.shape != second.shape) return false;
  constexpr int64_t block = 1024;
  for (int64_t row = 0; row < first.shape[0]; row += block) {
    const Range rows{row, std::min(row + block, first.shape[0])};
    const Tensor both = at::empty({2, rows.size(), first.shape[1]}, at::kFloat);
    reader_.read_rows(first.name, rows, both[0]);
    reader_.read_rows(second.name, rows, both[1]);
    if (!both[0].equal(both[1])) return false;
  }
  return true;
}

void StoredWeights::check_unused_tensors(const Architecture& model, bool is_config_edited) const {
  const ModuleNames& names = model.names;
  std::vector<std::string> unused;
  for (const auto& [name, info] : spare_) {
    const auto is_buffer = [&](const std::string& ending) { return name.ends_with(ending); };
    if (name == names.head + ".weight") {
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
          "Set \"tie_word_embeddings\" to false there.",
          path_.string(), name);
    }
    if (is_among(name.substr(0, name.find('.')), other_heads)) {
      reject(
          "{} has {}, a head for a task other than language modelling, which weft would lose.\n"
          "Name the causal language model that it was made from.",
          path_.string(), name);
    }
    if (std::ranges::any_of(names.buffers, is_buffer)) continue;
    if (!is_config_edited && is_inside_decoder(name, names)) {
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

Tensor StoredWeights::mean_row(const TensorInfo& info) const {
  const Tensor sum = at::zeros({info.shape.back()}, at::kDouble);
  for_each_block(info, {0, info.shape.front()}, [&](const Piece& block) {
    sum.add_(block.values.nan_to_num(0, 0, 0).sum(0, false, at::kDouble));
  });
  return sum.div_(info.shape.front());
}

void StoredWeights::read_rows(const TensorInfo& info, Range rows, const Tensor& destination) const {
  if (rows.end <= info.shape.front()) {
    reader_.read_rows(info.name, rows, destination);
    return;
  }
  const int64_t stored = std::max<int64_t>(info.shape.front() - rows.begin, 0);
  if (stored > 0) {
    reader_.read_rows(info.name, {rows.begin, rows.begin + stored},
                      destination.slice(0, 0, stored));
  }
  destination.slice(0, stored).copy_(mean_row(info));
}

void StoredWeights::load(const Parameter& parameter, std::optional<uint64_t> rounding_seed) const {
  const TensorInfo& info = find(parameter.stored.name);
  const Range rows = parameter.box.front();
  Box whole_rows = whole_box(info.shape);
  whole_rows.front() = rows;
  if (parameter.box == whole_rows && parameter.value.is_cpu() && !rounding_seed) {
    read_rows(info, rows, parameter.value);
  } else if (parameter.value.numel() > 0) {
    const Piece own{parameter.box, parameter.value};
    for_each_block(info, rows, [&](const Piece& block) {
      if (rounding_seed) {
        round_stochastically({.stored = parameter.stored, .box = block.box, .value = block.values},
                             at::kBFloat16, *rounding_seed);
      }
      own.within(block.box).copy_(block.within(own.box));
    });
  }
}

void StoredWeights::load_into(Decoder& decoder, std::optional<uint64_t> rounding_seed) const {
  const std::vector<Parameter> parameters = decoder.parameters();
  const auto is_rounded = [&](const Parameter& each) {
    return has(each.stored.name) && find(each.stored.name).dtype == at::kFloat &&
           each.value.scalar_type() == at::kBFloat16;
  };
  if (rounding_seed && !(std::ranges::any_of(parameters, is_rounded) && fine_tuned_from()))
    rounding_seed.reset();
  for (const Parameter& parameter : parameters) {
    const std::string& name = parameter.stored.name;
    if (!has(name)) continue;
    if (parameter.format != nullptr) {
      parameter.format->fill(parameter, decoder.kernels(),
                             [&](Range rows) { return read(name, rows).values; });
    } else {
      const auto seed = is_rounded(parameter) ? rounding_seed : std::nullopt;
      parameter.overwrite([&](const Parameter& piece) { load(piece, seed); });
    }
  }
  decoder.note_change();
}

void StoredWeights::for_each_block(const TensorInfo& info, Range rows,
                                   const std::function<void(const Piece&)>& visit) const {
  constexpr int64_t block_elements = 1 << 20;
  Box box = whole_box(info.shape);
  const int64_t fewest_rows = reader_.is_strided(info.name) ? 1024 : 1;
  const int64_t height = std::max(fewest_rows, divide_up(block_elements * info.shape.front(),
                                                         c10::multiply_integers(info.shape)));
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    box.front() = rows.overlap({row, row + height});
    const Piece block{box, at::empty(shape_of(box), at::kFloat)};
    read_rows(info, box.front(), block.values);
    visit(block);
  }
}

Piece StoredWeights::read(const std::string& name, Range rows) const {
  const TensorInfo& info = find(name);
  Box box = whole_box(info.shape);
  box.front() = rows;
  const Piece block{box, at::empty(shape_of(box), at::kFloat)};
  read_rows(info, rows, block.values);
  return block;
}

std::string StoredWeights::checksum() const {
  Digest digest;
  for (const auto& [name, info] : matched_) {
    for_each_block(info, {0, info.shape.front()}, [&](const Piece& block) {
      digest.add(std::span(block.values.const_data_ptr<float>(), block.values.numel()));
    });
  }
  return digest.text();
}

Mapping StoredWeights::digests() const {
  Mapping all;
  for (const auto& [name, info] : matched_) {
    Digest digest;
    for_each_block(info, {0, info.shape.front()}, [&](const Piece& block) {
      digest.add(std::span(block.values.const_data_ptr<float>(), block.values.numel()));
    });
    all[name] = fmt::format("{} {}", c10::toString(info.dtype), digest.text());
  }
  return all;
}

}  // namespace weft
