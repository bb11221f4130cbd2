#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/export/final_model.h"
#include "weft/export/merged_weights.h"
#include "weft/export/model_card.h"
#include "weft/job/model_record.h"
#include "weft/job/summary.h"
#include "weft/report/progress.h"
#include "weft/settings/setting_info.h"
#include "weft/train/resume.h"
#include "weft/weights/file_names.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

/// A user who gives a name such as model.gguf expects that format, not a folder.
void refuse_file_as_folder(const Path& output) {
  const std::string ending = lower_case((output / "x").parent_path().extension().string());
  if (!is_among(ending, ".gguf .ggml .onnx .safetensors .bin .pt .pth .zip .tar .gz")) return;
  reject("weft exports a folder of safetensors, and {} names a {} file.\nName a folder{}.",
         output.string(), ending,
         ending == ".gguf" ? ", and convert that with llama.cpp's convert_hf_to_gguf.py" : "");
}

SmallFiles small_files(const Settings& settings, const ModelInput& model, DType dtype,
                       const std::optional<RunState>& run) {
  SmallFiles files = final_small_files(model, dtype, /*trained_on_chats=*/false, settings.merge);
  const bool is_adapter = files.contains(adapter_config_file);
  if (!model.text().has_tokenizer()) {
    log::warn("{} has no tokenizer, so the export has none. --tokenizer adds one.", settings.model);
  }
  const Architecture& architecture = model.architecture();
  const Path own_card = Path(settings.model) / card_file;
  files[card_file] = fs::is_regular_file(own_card) && !settings.merge
                         ? read_file(own_card)
                         : model_card(fs::weakly_canonical(fs::absolute(settings.output_dir) / "x")
                                          .parent_path()
                                          .filename(),
                                      architecture, hub_id_of(model), run, is_adapter);
  return files;
}

void check_export_settings(const Settings& settings, const ModelInput& model) {
  if (settings.merge && !model.has_adapter())
    reject("merge is for adapters, and {} is not an adapter.\nLeave out --merge.", settings.model);
  if (model.has_adapter()) refuse_to_replace_base(model.source(), settings.output_dir);
  if (settings.merge && trains_in_place(model, settings.output_dir)) {
    reject("the merged model would replace the adapter in {}. Choose another folder.",
           settings.output_dir);
  }
  if (model.has_adapter() && !settings.merge) {
    if (settings.load_in_4bit == true)
      reject(
          "load_in_4bit is for a model's weights, and an adapter is exported alone. Add --merge.");
  } else if (!model.source().has_weights()) {
    reject("{} has no weights to export. Name a model or a checkpoint.",
           model.has_adapter() ? model.source().base_name() : settings.model);
  }
}

void write_weights(const MergedWeights& source, const Architecture& model,
                   const FinalWeights& weights, WeightWriter& writer) {
  log::Activity activity("exporting");
  FiniteCheck check;
  const std::vector<StoredTensor> tensors = saved_tensors(model);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const StoredTensor& tensor = tensors[index];
    activity.update(fmt::format("exporting tensor {}/{}", index + 1, tensors.size()));
    for (const Box& box : row_blocks(tensor.shape)) {
      const Tensor rows = source.read(tensor, box.front());
      weights.round(index, {.stored = tensor, .box = box, .value = rows});
      check(tensor, rows);
      writer.write(rows);
    }
  }
  writer.finish();
}

}  // namespace

void export_model(Settings settings) {
  refuse_file_as_folder(settings.output_dir);
  settings.model = newest_weights_in(settings.model);
  announce(Command::export_model, settings);
  OutputFolder output(settings.output_dir);
  output.lock_if_present();
  if (!settings.overwrite_output_dir) {
    output.refuse_to_overwrite();
    if (fs::exists(output.path() / card_file)) {
      reject("{} already holds a {}.\nChoose another folder, or pass --overwrite_output_dir.",
             settings.output_dir, card_file);
    }
  }
  const std::optional<RunState> run = checked_run(settings.model);
  const ModelInput model(settings, Command::export_model);
  summarize_model(model);
  check_export_settings(settings, model);
  if (!settings.merge)
    settings.load_in_4bit = settings.load_in_4bit == true || model.adapter_base().is_nf4;
  resolve_load_in_4bit(settings, model);
  const MergedWeights source(model, settings);
  Architecture architecture = model.architecture();
  if (settings.merge) architecture.adapter = {};
  if (run) {
    settings.seed = settings_from_json(run->settings).seed;
    summarize("", fmt::format("after step {} of {}", format_count(run->step_of_weights()),
                              format_count(run->schedule.total_steps)));
  }
  const bool is_checkpoint = CheckpointEntry{settings.model}.is_ours() && !model.has_adapter();
  Mapping types = is_checkpoint ? run->model.types : types_to_save(architecture, source.base());
  if (run && !is_checkpoint) note_fine_tuning(types, run->model.types);
  const FinalWeights weights(architecture, source.base(), types, settings,
                             model.adapter_base().checksum);
  const SmallFiles files = small_files(settings, model, weights.dtype(), run);
  summarize("output", fmt::format("{}, {} in {}", settings.output_dir,
                                  format_bytes(weights.bytes()), float_type_name(weights.dtype())));
  output.claim();
  if (output.free_bytes() < weights.bytes()) {
    reject("the export will take {}, and {} has {} free. Make room, or choose another folder.",
           format_bytes(weights.bytes()), settings.output_dir, format_bytes(output.free_bytes()));
  }
  const StagedFolder staged(output.path() / "model");
  WeightWriter writer = weights.writer(staged.path(), weights.tensors());
  write_weights(source, architecture, weights, writer);
  write_small_files(files, staged.path());
  output.publish(staged, settings.overwrite_output_dir);
  log::info("Done. The {} is in {}", architecture.adapter.exists() ? "adapter" : "model",
            settings.output_dir);
}

}  // namespace weft::cli
