#include "weft/job/summary.h"

#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "weft/backend/backend.h"
#include "weft/base/format.h"
#include "weft/job/computing.h"
#include "weft/job/peft_config.h"
#include "weft/job/weight_storage.h"
#include "weft/model/layers/moe.h"
#include "weft/model/layers/self_attention.h"
#include "weft/model/weight_format.h"
#include "weft/model/weight_table.h"
#include "weft/report/progress.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

constexpr size_t most_tokens_shown = 8;

std::string describe_ranks(const MeshShape& mesh, const JobSetup& setup) {
  if (mesh.ranks() == 1) return setup.backend().describe_ranks(1, "");
  Names axes;
  for (const Axis axis : all_axes) {
    if (mesh.size(axis) == mesh.ranks()) {
      axes.emplace_back(name_of(axis));
    } else if (mesh.size(axis) > 1) {
      axes.push_back(fmt::format("{} {}", name_of(axis), mesh.size(axis)));
    }
  }
  const std::vector<std::string>& names = setup.process_group().hosts();
  const size_t hosts = std::set(names.begin(), names.end()).size();
  return fmt::format("{} over {}", fmt::join(axes, " × "),
                     setup.backend().describe_ranks(
                         mesh.ranks(), hosts > 1 ? fmt::format(" on {} hosts", hosts) : ""));
}

std::string describe_types(const Job& job, const Architecture& model, bool keeps_quantized) {
  const WeightStorage weight_storage = weight_storage_of(job.settings, model, job.command);
  const std::string_view compute = float_type_name(compute_type(job.settings));
  std::string_view weights = float_type_name(weight_storage.matrices);
  if (weight_storage.trains && model.adapter.exists() && weight_storage.matrices == at::kFloat) {
    weights = "the base's own";
  }
  if (weight_storage.quantization != nullptr) weights = weight_storage.quantization->name();
  if (!weight_storage.formats_in_files.empty() && keeps_quantized)
    weights = weight_storage.formats_in_files.begin()->second->name();
  if (weights == compute && (compute == "float32" || !weight_storage.trains))
    return std::string(compute);
  return fmt::format("{} over {} weights", compute, weights);
}

void summarize_adapter(const ModelInput& model) {
  const Adapter& adapter = model.architecture().adapter;
  const Json& config = model.adapter_config();
  std::string text = fmt::format("{} of rank {}, alpha {}", adapter.is_dora ? "DoRA" : "LoRA",
                                 as_shown(config.value("r", Json(8))),
                                 as_shown(config.value("lora_alpha", Json(8))));
  if (config.value("use_rslora", Json()) == true) text += ", rank-stabilized";
  if (adapter.dropout > 0) text += fmt::format(", dropout {:g}", adapter.dropout);
  text += fmt::format(", on {}", fmt::join(short_names(adapter, model.architecture()), ", "));
  Names whole;
  for (const std::string module : config.value("modules_to_save", Json())) {
    const std::string name = module.substr(module.rfind('.') + 1);
    if (std::ranges::count(whole, name) == 0) whole.push_back(name);
  }
  if (!adapter.whole.empty()) text += fmt::format("; {} fully trained", fmt::join(whole, ", "));
  summarize("adapter", text);
  if (model.source().has_adapter()) summarize("", "its base is " + model.source().base_name());
  if (model.adapter_base().is_nf4)
    summarize("", "it was trained with that base in NF4, so load_in_4bit defaults to true");
  if (model.source_architecture().tied_head && !model.architecture().tied_head &&
      !model.architecture().is_classifier()) {
    summarize("", "the head is untied from the embedding, as in PEFT");
  }
  if (!model.config_changes().empty()) {
    summarize("", fmt::format("{} has the changes to the base's config, which PEFT does not read; "
                              "`weft export --merge` carries them",
                              config_changes_file));
  }
}

}  // namespace

void announce(Command command, const ModelSettings& settings) {
  log::info("weft {}: {} {}", WEFT_VERSION, name_of(command), settings.model);
}

void summarize_model(const ModelInput& model, bool reads_weights) {
  const Architecture& shape = model.architecture();
  const ModelSource& source = model.source();
  std::string text = fmt::format("{}, {}, {}, vocabulary {}", shape.family,
                                 counted(WeightTable(shape).parameter_count(), "parameter"),
                                 counted(shape.layers(), "layer"), format_count(shape.vocabulary));
  if (const std::vector<const Moe*> layers = shape.sublayers<Moe>(); !layers.empty()) {
    const RouterConfig& moe = layers.front()->router();
    text += fmt::format(", {} of {} for each token", moe.active, counted(moe.experts, "expert"));
  }
  if (!source.commit().empty()) text += fmt::format(", commit {:.7}", source.commit());
  if (reads_weights && !source.has_weights()) text += "; from scratch, with random weights";
  summarize("model", text);
  if (shape.is_wrapped) {
    summarize("",
              source.has_weights() || !reads_weights
                  ? "that is its text model; the towers for images and audio stay as they are"
                  : "that is its text model; the output will have no towers for images or audio");
  }
  if (model.has_adapter()) summarize_adapter(model);
  summarize_new_tokens(model);
}

void summarize_new_tokens(const ModelInput& model) {
  const Names added = model.text().added_tokens();
  if (added.empty()) return;
  const int64_t before = model.source_architecture().vocabulary;
  summarize("tokens", fmt::format("{} new: {}{}; the embedding {}", format_count(std::ssize(added)),
                                  fmt::join(added | std::views::take(most_tokens_shown), " "),
                                  added.size() > most_tokens_shown ? " …" : "",
                                  before == model.architecture().vocabulary
                                      ? "has rows to spare"
                                      : fmt::format("grows from {}", counted(before, "row"))));
}

void summarize_mesh(const Job& job, const Architecture& model, const JobSetup& setup) {
  const Settings& settings = job.settings;
  const MeshShape mesh = mesh_of(settings, setup.process_group().size());
  summarize("mesh",
            fmt::format("{}, on {}; {}", describe_ranks(mesh, setup),
                        setup.backend().describe_devices(mesh.ranks()),
                        describe_types(job, model, setup.backend().supports_quantized_weights())));
  for (const std::string& note : setup.backend().notes(settings)) summarize("", note);
  if (const auto heads = most_attention_heads(model); heads && mesh.size(Axis::tp) > *heads) {
    summarize("",
              fmt::format("the model has {}, so {} of the ranks along tp will idle in attention",
                          counted(*heads, "head"), mesh.size(Axis::tp) - *heads));
  }
  summarize_computing(settings, model, mesh, setup.backend());
}

}  // namespace weft
