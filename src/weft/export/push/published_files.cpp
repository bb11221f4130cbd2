#include "weft/export/push/published_files.h"

#include <fnmatch.h>
#include <set>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/paths.h"
#include "weft/checkpoint/output_folder.h"
#include "weft/weights/weight_formats.h"

namespace weft {
namespace {

/// Excludes the run's record, which is not part of the model.
bool is_small_published(const Path& name) {
  if (name.parent_path() == template_folder) return name.extension() == ".jinja";
  return !name.has_parent_path() && is_part_of_a_model(name) && name != model_record_file &&
         name != template_folder && name != safetensors::index_file &&
         name.extension() != ".safetensors";
}

std::set<std::string> weights_to_publish(const Path& folder,
                                         std::span<const WeightsEntry> entries) {
  const auto entry = std::ranges::find_if(
      entries, [&](const WeightsEntry& each) { return has_entry(folder / each.file); });
  if (entry == entries.end()) reject("{} holds no weights.", folder.string());
  std::set<std::string> files{entry->file};
  if (!entry->is_index) return files;
  for (const auto& [tensor, shard] : safetensors::read_index(folder / entry->file)) {
    if (!files.insert(shard).second || std::filesystem::is_regular_file(folder / shard)) continue;
    reject("{} lacks {}, which its {} names.\nDownload or copy the whole model again.",
           folder.string(), excerpt(shard), entry->file);
  }
  return files;
}

}  // namespace

std::vector<std::string> published_files(const Path& folder) {
  const bool adapts = is_adapter(names_in(folder));
  std::set<std::string> files = adapts ? weights_to_publish(folder, adapter_entries)
                                       : weights_to_publish(folder, weights_entries);
  for (const Path part : {"", template_folder}) {
    for (const std::string& name : names_in(folder / part)) {
      if (is_small_published(part / name)) files.insert(part / name);
    }
  }
  if (!adapts) files.erase(adapter_config_file);
  return {files.begin(), files.end()};
}

bool has_published_name(const Path& name) {
  constexpr const char* weights =
      "@(model?(-+([0-9])-of-+([0-9])).safetensors|pytorch_model?(-+([0-9])-of-+([0-9])).bin|"
      "@(model.safetensors|pytorch_model.bin).index.json|adapter_model.@(safetensors|bin))";
  return is_small_published(name) || fnmatch(weights, name.c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace weft
