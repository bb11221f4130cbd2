#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/export/export_source.h"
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

/// A user who gives a name such as model.onnx expects that format, not a folder.
void refuse_file_as_folder(const Path& output) {
  const std::string ending = lower_case((output / "x").parent_path().extension().string());
  if (!is_among(ending, ".gguf .ggml .onnx .safetensors .bin .pt .pth .zip .tar .gz")) return;
  reject(
      "weft exports a folder of safetensors or a GGUF file, and {} names {}.\nName a folder, or "
      "FILE.gguf.",
      output.string(), ending == ".gguf" ? "a folder" : "a " + ending + " file");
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
                                      architecture, hub_id_of(model),
                                      TrainingRecord::of(settings.model, run), is_adapter);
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
  if (model.has_adapter() && !settings.merge && settings.load_in_4bit == true)
    reject("load_in_4bit is for a model's weights, and an adapter is exported alone. Add --merge.");
}

void write_weights(ExportSource& source, const Path& folder) {
  log::Activity activity("exporting");
  WeightWriter writer = source.final_weights().writer(folder, source.final_weights().tensors());
  const std::vector<StoredTensor> tensors = saved_tensors(source.architecture());
  for (size_t number = 1; const StoredTensor& tensor : tensors) {
    activity.update(fmt::format("exporting tensor {}/{}", number++, tensors.size()));
    for (const Box& box : row_blocks(tensor.shape))
      writer.write(source.read_rounded(tensor, box.front()));
  }
  writer.finish();
}

}  // namespace

void export_model(Settings settings) {
  if (is_gguf_name(settings.output_dir)) return export_gguf(std::move(settings));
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
  ExportSource source(model, settings, run);
  const FinalWeights& weights = source.final_weights();
  const SmallFiles files = small_files(settings, model, weights.dtype(), run);
  summarize("output", fmt::format("{}, {} in {}", settings.output_dir,
                                  format_bytes(weights.bytes()), float_type_name(weights.dtype())));
  output.claim();
  check_room_for_export(weights.bytes(), output.path());
  const StagedFolder staged(output.path() / "model");
  write_weights(source, staged.path());
  write_small_files(files, staged.path());
  output.publish(staged, settings.overwrite_output_dir);
  log::info("Done. The {} is in {}", source.architecture().adapter.exists() ? "adapter" : "model",
            settings.output_dir);
}

}  // namespace weft::cli
