#include "weft/job/model_files.h"

#include "weft/model/config_reader.h"

namespace weft {

// NOLINTBEGIN
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Adapter::Module, rank, scale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Adapter, modules, carried, whole, tokens, dropout, is_dora,
                                   base_type)
// NOLINTEND

Architecture ModelFiles::architecture() const {
  Architecture model = read_architecture({config, "config.json"});
  model.adapter = adapter;
  // The pad token that a new head brings is only for pooling, as in TRL.
  if (model.is_classifier())
    model.padding_token = read_architecture({source_config, "config.json"}).padding_token;
  return model;
}

Json ModelFiles::to_json() const {
  Json files = {{"config", config},
                {"source_config", source_config},
                {"adapter", adapter},
                {"seed", seed},
                {"nf4", was_trained_over_nf4},
                {"trained_vocabulary", trained_vocabulary}};
  if (weights) files["weights"] = weights->string();
  if (adapter_weights) files["adapter_weights"] = adapter_weights->string();
  if (interleaved_rotary) files["interleaved_rotary"] = *interleaved_rotary;
  return files;
}

ModelFiles ModelFiles::from_json(const Json& files) {
  ModelFiles result{files["config"], files["source_config"], files["adapter"].get<Adapter>()};
  if (files.contains("weights")) result.weights = files["weights"].get<std::string>();
  if (files.contains("adapter_weights"))
    result.adapter_weights = files["adapter_weights"].get<std::string>();
  if (files.contains("interleaved_rotary"))
    result.interleaved_rotary = files["interleaved_rotary"].get<bool>();
  result.seed = files["seed"];
  result.was_trained_over_nf4 = files["nf4"];
  result.trained_vocabulary = files["trained_vocabulary"];
  return result;
}

}  // namespace weft
