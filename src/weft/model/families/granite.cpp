#include "weft/model/families/families.h"

namespace weft::families {

/// Llama, with a multiplier each for the embedding, the attention scores, the branches and the
/// logits.
Architecture granite(const ConfigReader& config) {
  Transformer model = llama_like(config);
  model.embedding_scale = config.positive("embedding_multiplier", 1);
  model.attention.scale = config.positive("attention_multiplier", 1);
  model.residual_scale = config.positive("residual_multiplier", 1);
  model.logit_scale = 1 / config.positive("logits_scaling", 1);
  return model.build();
}

}  // namespace weft::families
