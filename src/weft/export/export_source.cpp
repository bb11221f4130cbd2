#include "weft/export/export_source.h"

#include "weft/base/format.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/search.h"
#include "weft/report/progress.h"

namespace weft {

ExportSource::ExportSource(const ModelInput& model, Settings settings,
                           const std::optional<RunState>& run)
    : architecture_(model.architecture()) {
  if ((settings.merge || !model.has_adapter()) && !model.source().has_weights()) {
    reject("{} has no weights to export. Name a model or a checkpoint.",
           model.has_adapter() ? model.source().base_name() : settings.model);
  }
  if (!settings.merge)
    settings.load_in_4bit = settings.load_in_4bit == true || model.adapter_base().is_nf4;
  resolve_load_in_4bit(settings, model);
  const StoredWeights* base = merged_.emplace(model, settings).base();
  if (settings.merge) architecture_.adapter = {};
  if (run) {
    settings.seed = settings_from_json(run->settings).seed;
    summarize("", fmt::format("after step {} of {}", format_count(run->step_of_weights()),
                              format_count(run->schedule.total_steps)));
  }
  const bool is_checkpoint = CheckpointEntry{settings.model}.is_ours() && !model.has_adapter();
  Mapping types = is_checkpoint ? run->model.types : types_to_save(architecture_, base);
  if (run && !is_checkpoint) note_fine_tuning(types, run->model.types);
  final_.emplace(architecture_, base, types, settings, model.adapter_base().checksum);
  for (const StoredTensor& tensor : saved_tensors(architecture_))
    indices_.emplace(tensor.name, indices_.size());
}

Tensor ExportSource::read(const StoredTensor& tensor, Range rows) {
  Tensor values = merged_->read(tensor, rows);
  check_(tensor, values);
  return values;
}

Tensor ExportSource::read_rounded(const StoredTensor& tensor, Range rows) {
  Tensor values = read(tensor, rows);
  Box box = whole_box(tensor.shape);
  box.front() = rows;
  final_->round(indices_.at(tensor.name), {.stored = tensor, .box = box, .value = values});
  return values;
}

void check_room_for_export(int64_t bytes, const Path& folder) {
  if (const int64_t free = free_bytes_in(folder); free < bytes) {
    reject("the export will take {}, and {} has {} free. Make room, or choose another folder.",
           format_bytes(bytes), folder.string(), format_bytes(free));
  }
}

}  // namespace weft
