#include <algorithm>
#include <cctype>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/signals.h"
#include "weft/cli/commands.h"
#include "weft/export/export_source.h"
#include "weft/export/gguf/gguf_export.h"
#include "weft/export/gguf/modelfile.h"
#include "weft/export/model_card.h"
#include "weft/job/model_record.h"
#include "weft/job/summary.h"
#include "weft/report/progress.h"

namespace weft::cli {
namespace {

void refuse_to_replace(const Path& file, const Settings& settings) {
  if (std::filesystem::is_directory(file))
    reject("{} is a folder. Choose another name.", file.string());
  if (std::filesystem::exists(file) && !settings.overwrite_output_dir)
    reject("{} already exists.\nChoose another name, or pass --overwrite_output_dir.",
           file.string());
}

/// 16 bits get the values of an export to a folder. The other formats start from float32.
decltype(Settings::save_dtype) dtype_before_quantizing(const Settings& settings) {
  if (settings.quantization == "bf16") return "bfloat16";
  if (settings.quantization == "f16") return "float16";
  return "float32";
}

/// The file's name, in the characters that Ollama allows.
std::string ollama_name(const Path& file) {
  std::string name = lower_case(file.stem().string());
  std::ranges::replace_if(
      name,
      [](unsigned char each) { return std::isalnum(each) == 0 && each != '-' && each != '.'; },
      '_');
  return name.starts_with('-') || name.starts_with('.') ? '_' + name : name;
}

}  // namespace

void export_gguf(Settings settings) {
  const Path file = settings.output_dir;
  settings.model = newest_weights_in(settings.model);
  announce(Command::export_model, settings);
  refuse_to_replace(file, settings);
  const std::optional<RunState> run = checked_run(settings.model);
  const ModelInput model(settings, Command::export_model);
  summarize_model(model);
  settings.merge = model.has_adapter();
  settings.save_dtype = dtype_before_quantizing(settings);
  Architecture merged = model.architecture();
  merged.adapter = {};

  std::optional<ExportSource> source;
  const auto read = [&](const StoredTensor& tensor, Range rows) {
    if (stop_signal() != 0)
      fail("the export was interrupted, so {} was not written.", file.string());
    // The other tensors stay in float32.
    return tensor.feeds_matmul() && !tensor.is_router() ? source->read_rounded(tensor, rows)
                                                        : source->read(tensor, rows);
  };
  auto [contents, modelfile_text, notes] =
      gguf::plan_export(model, merged, read, file, settings.quantization.name());
  const Path modelfile = gguf::modelfile_path(file);
  if (!std::filesystem::is_regular_file(modelfile) || read_file(modelfile) != modelfile_text)
    refuse_to_replace(modelfile, settings);
  contents.metadata[gguf::card_key] =
      gguf_card(file.filename(), settings.quantization.name(), merged, hub_id_of(model),
                TrainingRecord::of(settings.model, run));

  source.emplace(model, settings, run);
  const int64_t bytes = contents.tensor_bytes();
  summarize("output",
            fmt::format("{}, {} in {}", file.string(), format_bytes(bytes), settings.quantization));
  for (const std::string& note : notes) log::info("note: {}", note);
  const Path folder = std::filesystem::absolute(file).parent_path();
  make_folders(folder);
  check_room_for_export(bytes, folder);
  note_stop_signals(Reply::none);  // so that the unfinished file is removed
  AtomicFile output(file, AtomicFile::Mode::direct);
  gguf::write(contents, output);
  output.commit();
  write_file(modelfile, modelfile_text);
  log::info("Done. Run it with either of:\n  llama-server -m {}\n  ollama create {} -f {}",
            shell_word(file), ollama_name(file), shell_word(modelfile));
}

}  // namespace weft::cli
