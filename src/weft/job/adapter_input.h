#pragma once

#include "weft/job/adapter_base.h"
#include "weft/job/model_source.h"
#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

namespace weft {

/// The adapter that a command uses: the one that `model` names, or a new one from the settings.
struct AdapterInput {
  Adapter adapter;  ///< may not exist
  Json config;      ///< adapter_config.json, as it will be saved
  /// The config.json fields that must change to match the adapter's own embedding and head.
  Json model_fields = Json::object();
  AdapterBase base;  ///< set only for an adapter that `model` names

  /// Checks an adapter's tensors against its config. `base` is the model without new tokens.
  /// `needed_rows` is the tokenizer's size if it has new tokens, and otherwise 0.
  static AdapterInput open(const Settings& settings, Command command, const ModelSource& source,
                           const Architecture& base, int64_t needed_rows);
};

/// An adapter is useless without its base model, so it must not overwrite the base.
void refuse_to_replace_base(const ModelSource& source, const Path& output_dir);

}  // namespace weft
