#include "weft/job/weight_storage.h"

#include "weft/backend/backend.h"
#include "weft/base/format.h"
#include "weft/job/model_input.h"
#include "weft/job/optimizer_choice.h"
#include "weft/model/easydel_names.h"
#include "weft/model/weight_format.h"
#include "weft/model/weight_table.h"
#include "weft/report/progress.h"
#include "weft/tokenizer/regex.h"

namespace weft {
namespace {

tokenizer::Regex regex_to_freeze(const std::string& pattern) {
  try {
    return tokenizer::Regex(pattern);
  } catch (const std::invalid_argument& reason) {
    reject(
        "frozen_weights has the bad regex '{}': {}.\nPut a backslash before a character that is "
        "meant literally, and write .* for any text.",
        pattern, reason.what());
  }
}

/// EasyDeL's names are tried only if the regex matches no Hugging Face name. Otherwise a regex for
/// "everything except X" would match X under its other name.
Names found_by(const tokenizer::Regex& regex, const std::vector<StoredTensor>& tensors,
               const Architecture& model) {
  const auto finds = [&](const std::string& name) { return regex.find(name, 0).has_value(); };
  Names found;
  for (const StoredTensor& tensor : tensors) {
    if (finds(tensor.name)) found.push_back(tensor.name);
  }
  if (!found.empty()) return found;
  for (const StoredTensor& tensor : tensors) {
    if (std::ranges::any_of(easydel_names(tensor, model), finds)) found.push_back(tensor.name);
  }
  return found;
}

/// The names of all tensors outside the last `count` blocks, or if it is negative the first.
std::set<std::string> outside_layers(int64_t count, const Architecture& model) {
  if (count == 0) reject("trainable_layers is 0, so nothing would train. Leave it out.");
  const WeightTable table(model);
  std::set<std::string> names;
  for (const StoredTensor& tensor : table.all_tensors()) names.insert(tensor.name);
  for (int64_t layer = 0; layer < model.layers(); ++layer) {
    if (count > 0 ? layer < model.layers() - count : layer >= -count) continue;
    for (const size_t place : table.block_groups[layer]) {
      for (const StoredTensor& tensor : table.specs[place]) names.erase(tensor.name);
    }
  }
  return names;
}

std::set<std::string> frozen_names(const OptimizerSettings& settings, const Architecture& model) {
  const std::vector<StoredTensor> tensors = WeightTable(model).all_tensors();
  std::set<std::string> frozen;
  if (settings.trainable_layers) frozen = outside_layers(*settings.trainable_layers, model);
  for (const StoredTensor& tensor : tensors) {
    if (!model.adapter.trains(tensor)) frozen.insert(tensor.name);
  }
  for (const std::string& pattern : settings.frozen_weights) {
    const tokenizer::Regex regex = regex_to_freeze(pattern);
    const Names found = found_by(regex, tensors, model);
    frozen.insert(found.begin(), found.end());
    if (!found.empty()) continue;
    const StoredTensor head{model.names.head + ".weight", Role::linear};
    if (model.tied_head && !found_by(regex, {head}, model).empty()) {
      reject(
          "'{}' in frozen_weights matches no weight: the head is tied to the embedding.\nName {} "
          "to freeze both.",
          pattern, tensors.front().name);
    }
    reject(
        "'{}' in frozen_weights matches no weight.\nTheir names are like {}; without "
        "frozen_weights, --print_sharding lists them.",
        pattern, tensors[tensors.size() / 2].name);
  }
  const auto is_idle = [&](const StoredTensor& tensor) {
    return tensor.role == Role::buffer || frozen.contains(tensor.name);
  };
  if (std::ranges::all_of(tensors, is_idle)) {
    reject("frozen_weights matches every weight, so nothing would train. Narrow its regexes.");
  }
  return frozen;
}

}  // namespace

WeightStorage weight_storage_of(const Settings& settings, const Architecture& model,
                                Command command) {
  const Adapter& adapter = model.adapter;
  WeightStorage weight_storage{
      .trains = command == Command::train,
      // The publisher of an NF4 model has chosen which matrices stay plain.
      .quantization =
          settings.load_in_4bit == true && model.quantization.method != Quantization::Method::nf4
              ? &nf4_format()
              : nullptr};
  weight_storage.matrices = weight_storage.fixed_matrices =
      weight_storage.trains ? float_type(settings.param_dtype.name()) : compute_type(settings);
  if (weight_storage.trains) weight_storage.frozen = frozen_names(settings, model);
  if (weight_storage.trains && adapter.base_type != at::kFloat)
    weight_storage.fixed_matrices = adapter.base_type;
  for (const StoredTensor& tensor : WeightTable(model).stored_tensors()) {
    // Trainable token rows are written into the embedding or head, which must therefore be at least
    // as precise as `dtype`.
    if (adapter.tokens.contains(tensor.module()) && compute_type(settings) == at::kFloat) continue;
    if (adapter.exists() ? adapter.saves(tensor) : weight_storage.trains) continue;
    weight_storage.fixed.insert(tensor.name);
    // load_in_4bit makes FP8 smaller, and would only make a 4-bit format less exact.
    const WeightFormat* format = model.quantization.format_of(tensor);
    if (format != nullptr &&
        (weight_storage.quantization == nullptr || format->bytes_per_value() < 1))
      weight_storage.formats_in_files[tensor.name] = format;
  }
  return weight_storage;
}

void summarize_frozen(const Settings& settings, const Architecture& model) {
  const WeightStorage weight_storage = weight_storage_of(settings, model, Command::train);
  if (weight_storage.frozen.empty()) return;
  int64_t trained = 0;
  int64_t all = 0;
  for (const StoredTensor& tensor : WeightTable(model).all_tensors()) {
    if (tensor.role != Role::buffer) all += tensor.elements();
    if (weight_storage.updates(tensor)) trained += tensor.elements();
  }
  summarize("frozen",
            fmt::format("{}; {} of {} are trainable ({:.3g}%)",
                        counted(std::ssize(weight_storage.frozen), "tensor"), format_count(trained),
                        counted(all, "parameter"), 100.0 * trained / all));
}

void require_trained_embedding(const Settings& settings, const Architecture& model,
                               const Names& new_tokens) {
  if (new_tokens.empty()) return;
  const WeightStorage weight_storage = weight_storage_of(settings, model, Command::train);
  for (const StoredTensor& tensor : WeightTable(model).all_tensors()) {
    const bool has_token_rows = tensor.name.ends_with(model.names.token_embedding + ".weight") ||
                                tensor.name == model.names.head + ".weight";
    if (!has_token_rows || weight_storage.updates(tensor)) continue;
    reject(
        "{} is frozen, so new tokens such as {} could not be learned.\nTake it out of "
        "frozen_weights, or leave out trainable_layers.",
        tensor.name, excerpt(new_tokens.front()));
  }
}

int64_t bytes_in_checkpoint(const Settings& settings, const Architecture& model) {
  const WeightStorage weight_storage = weight_storage_of(settings, model, Command::train);
  int64_t bytes = 0;
  for (const StoredTensor& tensor : saved_tensors(model)) {
    const DType type = weight_storage.type_of({tensor});
    const StateBytes state = settings.save_optimizer_state && weight_storage.updates(tensor)
                                 ? state_bytes(optimizer_options(settings).kind, tensor, type)
                                 : StateBytes{};
    bytes += (c10::elementSize(type) + state.per_element) * tensor.elements() +
             state.per_row * tensor.shape.front() + state.on_every_rank;
  }
  return bytes;
}

}  // namespace weft
