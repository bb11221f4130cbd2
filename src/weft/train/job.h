#pragma once

#include "weft/data/examples.h"
#include "weft/model/decoder.h"
#include "weft/settings/settings.h"

namespace weft {

/// All that a rank needs to train or evaluate. One process on each host prepares it for the others.
struct Job {
  Command command;
  Settings settings;  ///< with the defaults that depend on the model resolved
  Json config;
  std::optional<Path> weights;    ///< their folder; none to start from scratch, or to resume
  int64_t stored_vocabulary = 0;  ///< theirs, which new tokens may have outgrown
  Examples train;
  Examples eval;
};

/// Sets this process up to compute, and makes room for this rank's pieces of the model.
std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh, int threads);

/// Also loads or draws them.
std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, int threads);

}  // namespace weft
