#pragma once

#include "weft/job/adapter_base.h"
#include "weft/job/model_source.h"
#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

namespace weft {

/// The adapter that a command works with: the model's own, or a new one that the settings ask for.
struct AdapterInput {
  Adapter adapter;  ///< may not exist
  Json config;      ///< adapter_config.json, as an output carries it
  /// The fields of config.json that the adapter's own embedding and head call for.
  Json model_fields = Json::object();
  AdapterBase base;  ///< of the model's own adapter

  /// Holds an adapter's tensors against its config. `base` is the model without new tokens, and
  /// `needed_rows` the size of a tokenizer that has some, or 0.
  static AdapterInput open(const Settings& settings, Command command, const ModelSource& source,
                           const Architecture& base, int64_t needed_rows);
};

/// An adapter is of no use without its base, so it must not take that one's place.
void refuse_to_replace_base(const ModelSource& source, const Path& output_dir);

}  // namespace weft
