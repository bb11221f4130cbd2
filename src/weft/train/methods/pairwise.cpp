#include "weft/train/methods/pairwise.h"

#include "weft/base/error.h"
#include "weft/report/progress.h"

namespace weft::methods {

void PairwiseMethod::refuse_sft_settings() const {
  if (settings().loss_type == "nll") {
    reject(
        "loss_type is nll, and the data are preference pairs.\nPass --objective sft to learn their "
        "chosen answers.");
  }
  if (settings().label_smoothing_factor > 0 || settings().z_loss > 0) {
    reject("{} is for the next-token loss, and the data are preference pairs.\nSet it to 0.",
           settings().z_loss > 0 ? "z_loss" : "label_smoothing_factor");
  }
}

void PairwiseMethod::summarize_loss(const std::string& description) const {
  const bool has_dropout = job().command == Command::train && job().model.adapter.dropout > 0;
  summarize("loss", description + (has_dropout ? "; LoRA's dropout is off, as in TRL" : ""));
}

}  // namespace weft::methods
