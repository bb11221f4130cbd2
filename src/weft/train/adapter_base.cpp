#include "weft/train/adapter_base.h"

#include "weft/store/file_names.h"
#include "weft/train/model_record.h"

namespace weft {
namespace {

constexpr const char* base_checksum_key = "weft_base_checksum";
constexpr const char* base_quantization_key = "weft_base_quantization";

}  // namespace

AdapterBase AdapterBase::of(const Path& adapter_folder) {
  if (const auto run = recorded_run(adapter_folder))
    return {run->model.checksum, settings_from_json(run->settings).load_in_4bit == true};
  const Path file = adapter_folder / adapter_weights_file;
  if (!std::filesystem::exists(file)) return {};
  safetensors::Metadata metadata = safetensors::read_metadata(InputFile(file));
  return {metadata[base_checksum_key], metadata[base_quantization_key] == "nf4"};
}

safetensors::Metadata AdapterBase::to_metadata() const {
  safetensors::Metadata metadata;
  if (!checksum.empty()) metadata[base_checksum_key] = checksum;
  if (is_nf4) metadata[base_quantization_key] = "nf4";
  return metadata;
}

}  // namespace weft
