#include "weft/settings/environment.h"

#include <cstdlib>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

constexpr std::string_view recorded_variables =
    "WANDB_MODE WANDB_DISABLED WANDB_PROJECT WANDB_ENTITY HF_HUB_OFFLINE HF_DATASETS_OFFLINE "
    "TRANSFORMERS_OFFLINE";

/// Unlike other settings' errors, this one does not quote the value, which may be a secret.
Mapping variables_of(const Entry& entry) {
  Settings settings;
  try {
    entry.info->assign(settings, entry.value);
  } catch (const InputError& expected) {
    reject("{}: expected {}.", entry.where, expected.what());
  }
  return settings.env;
}

}  // namespace

Mapping apply_environment(const std::vector<Entry>& file, const std::vector<Entry>& flags) {
  Mapping recorded;
  for (const std::vector<Entry>* layer : {&file, &flags}) {
    for (const Entry& entry : *layer) {
      if (entry.info == nullptr || entry.info->key != "env") continue;
      for (const auto& [name, value] : variables_of(entry)) {
        if (setenv(name.c_str(), value.c_str(), /*overwrite=*/1) != 0) {
          reject("{} has a name that is empty or holds =. Write it as NAME: VALUE.", entry.where);
        }
        if (is_among(name, recorded_variables)) recorded[name] = value;
      }
    }
  }
  return recorded;
}

}  // namespace weft
