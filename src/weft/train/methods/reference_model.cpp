#include "weft/train/methods/reference_model.h"

#include "weft/base/error.h"

namespace weft {

TokenTable target_log_probs(Decoder& model, const BatchLoader& loader, const Examples& examples,
                            const RankShare& share, const PassOptions& pass) {
  TokenTable table(
      share.rows, [&](int64_t row) { return examples.entry(row).length; }, model.device());
  const PassOptions plain{.loss_chunk = pass.loss_chunk, .temperature = pass.temperature};
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    const Batch batch = loader.batch(share, index);
    table.set(batch, share.micro_batches[index], forward_pass(model, batch, plain).log_probs);
  }
  return table;
}

ReferenceModel::ReferenceModel(const Job& job, const Preparation& context)
    : job_(job), release_weights_(context.release_weights) {
  if (!job.reference && context.has_lost_first_weights) {
    reject(
        "the reference is the model as it started, and the run has replaced those weights.\nPass "
        "--ref_model with a copy of them.");
  }
  if (job.reference || !job.model.adapter.exists()) {
    own_ = load_reference_model(job, context.mesh, context.backend);
    return;
  }
  for (const Parameter& parameter : context.load_starting_model().saved_parameters())
    other_values_.push_back(parameter.value.clone());
}

void ReferenceModel::swap_adapter(Decoder& model) {
  for (auto other = other_values_.begin(); const Parameter& parameter : model.saved_parameters()) {
    const Tensor next = std::exchange(*other++, parameter.value.clone());
    parameter.value.copy_(next);
  }
  model.note_change_of_trainable();
}

TokenTable ReferenceModel::log_probs(Decoder& model, const Examples& examples,
                                     const RankShare& share, const PassOptions& pass) {
  if (own_) return target_log_probs(*own_, {job_, examples, *own_}, examples, share, pass);
  release_weights_();
  swap_adapter(model);
  TokenTable table = target_log_probs(model, {job_, examples, model}, examples, share, pass);
  swap_adapter(model);
  return table;
}

}  // namespace weft
