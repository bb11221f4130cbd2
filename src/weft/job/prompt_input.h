#pragma once

#include "weft/data/prompt_file.h"
#include "weft/job/data_input.h"

namespace weft {

/// The prompts of the rows that a command evaluates on or generates for.
struct PromptInput {
  /// Reads, checks and tokenizes all rows, and prints their summary. With `eval_split`, `held_out`
  /// names the rows.
  PromptInput(Settings& settings, const ModelInput& model, Command command,
              const Examples* held_out = nullptr);

  PromptFile prompts;
  bool have_answers = false;            ///< some rows do, so that there is a loss
  std::string first_without_reference;  ///< that row's file and line, if there is one
};

}  // namespace weft
