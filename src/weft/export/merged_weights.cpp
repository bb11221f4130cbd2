#include "weft/export/merged_weights.h"

#include "weft/job/weight_storage.h"
#include "weft/model/weight_format.h"

namespace weft {

MergedWeights::MergedWeights(const ModelInput& model, const Settings& settings)
    : adapter_(model.architecture().adapter) {
  if (model.has_adapter())
    adapter_weights_ =
        StoredWeights::of_adapter(model.source().adapter_folder(), model.architecture());
  if (model.has_adapter() && !settings.merge) return;
  base_.emplace(*model.fetch_weights(Command::export_model), model.source_architecture(),
                settings.interleaved_rotary);
  Architecture loaded = model.architecture();
  loaded.quantization.found = base_->formats();
  const WeightStorage weight_storage = weight_storage_of(settings, loaded, Command::export_model);
  for (const WeightSpec& spec : WeightTable(model.architecture()).specs) {
    const WeightFormat* format = weight_storage.format_of(spec);
    if (format == nullptr) continue;
    for (const StoredTensor& part : spec) {
      if (loaded.quantization.format_of(part) != format) formats_[part.name] = format;
    }
  }
}

Tensor MergedWeights::read_with_trained_token_rows(const StoredTensor& tensor, Range rows) const {
  const bool is_carried = adapter_weights_->has(tensor.name);
  Tensor values = (is_carried ? adapter_weights_ : base_)->read(tensor.name, rows).values;
  const std::string trained = tensor.module() + token_rows_suffix;
  for (int64_t row = 0; const int64_t id : adapter_.tokens.at(tensor.module())) {
    if (rows.overlaps({id, id + 1}))
      values[id - rows.begin].copy_(adapter_weights_->read(trained, {row, row + 1}).values[0]);
    ++row;
  }
  return values;
}

Tensor MergedWeights::read(const StoredTensor& tensor, Range rows) const {
  if (base_ && adapter_.tokens.contains(tensor.module()))
    return read_with_trained_token_rows(tensor, rows);
  if (adapter_weights_ && adapter_weights_->has(tensor.name))
    return adapter_weights_->read(tensor.name, rows).values;
  if (!adapter_.is_dora || !is_adapted(tensor)) return read_with_lora(tensor, rows);
  // A transposed matrix's outputs are its columns, whose norms need all its rows.
  const Range needed = tensor.transposed ? Range{0, tensor.shape.front()} : rows;
  const Tensor values = read_with_lora(tensor, needed);
  const Tensor outputs = tensor.transposed ? values.t() : values;
  const Range own = tensor.transposed ? Range{0, tensor.shape.back()} : rows;
  const Tensor magnitudes =
      adapter_weights_->read(tensor.module() + dora_magnitude_suffix, own).values;
  outputs.mul_(magnitudes.div(outputs.square().sum(1).sqrt_().clamp_min_(1e-20)).unsqueeze(1));
  return rows_of(values, rows.shifted(-needed.begin));
}

Tensor MergedWeights::read_with_lora(const StoredTensor& tensor, Range rows) const {
  const ReadRows from_base = [&](Range some) { return base_->read(tensor.name, some).values; };
  Tensor values = formats_.contains(tensor.name)
                      ? formats_.at(tensor.name)->round_trip(tensor, rows, cpu_kernels(), from_base)
                      : from_base(rows);
  if (!is_adapted(tensor)) return values;
  const auto whole = [&](const std::string& name) {
    return adapter_weights_->read(name, {0, adapter_weights_->find(name).shape.front()}).values;
  };
  const std::string up = tensor.module() + lora_b_suffix;
  const Tensor down = whole(tensor.module() + lora_a_suffix);
  const double scale = adapter_.modules.at(tensor.module()).scale;
  if (tensor.transposed) return values.addmm_(rows_of(down.t(), rows), whole(up).t(), 1, scale);
  return values.addmm_(adapter_weights_->read(up, rows).values, down, 1, scale);
}

}  // namespace weft
