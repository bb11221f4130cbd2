#pragma once

#include "weft/model/architecture.h"
#include "weft/model/stored_tensor.h"

namespace weft {

/// EasyDeL's names for a tensor: "model/layers/0/self_attn/q_proj/kernel" and, for a Llama, also
/// "transformer/h/0/attention/wq/kernel" as it was in 2023. Under these names a linear's weight is
/// the transpose of Hugging Face's: [in, out], but [out, in] in the blocks of a GPT-2.
std::vector<std::string> easydel_names(const StoredTensor& tensor, const Architecture& model);

/// Whether an old EasyDeL file may store this model's q and k with RoPE's pairs interleaved.
bool may_be_interleaved(const Architecture& model);

}  // namespace weft
