#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft {

/// Distinguishes jobs that have no id from a launcher or from WEFT_JOB_ID. It holds three hashes:
/// of the output folder's name, of the input paths, and of the other settings. Hosts of one job may
/// differ in one hash: they may keep their files elsewhere, or have a typo that the job should
/// report.
struct JobSignature {
  std::array<uint64_t, 3> hashes{};  ///< zeros if the settings could not be read

  bool is_known() const { return hashes != JobSignature{}.hashes; }

  bool matches(const JobSignature& other) const {
    int differences = 0;
    for (size_t index = 0; index < hashes.size(); ++index)
      differences += hashes.at(index) != other.hashes.at(index) ? 1 : 0;
    return differences <= 1;
  }
};

/// This process's signature. It is set before the rendezvous.
inline JobSignature own_job_signature;

}  // namespace weft
