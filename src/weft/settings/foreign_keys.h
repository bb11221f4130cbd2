#pragma once

#include "weft/settings/entries.h"

// Other tools' keys that weft recognizes but has no setting for.

namespace weft {

enum class Verdict {
  needless,  ///< weft does that job in another way
  idle,      ///< weft does not do it, and the trained weights are the same
  lacking,   ///< weft does not do it, so `train` refuses
  lacking_for_all,
};

struct ForeignKeys {
  Verdict verdict;
  std::string_view keys;  ///< separated by spaces; a final * stands for any ending
  std::string_view reason;
  /// Values that match what weft does anyway, and so need no note. If this list is not empty, an
  /// empty value is neutral too.
  std::string_view neutral;

  bool has(std::string_view key) const;
};
using ForeignTable = std::span<const ForeignKeys>;

/// Those of transformers, TRL and EasyDeL, which any file may have.
ForeignTable common_foreign_keys();

Names keys_in(ForeignTable table);

/// The error message if the command cannot honour the entry, and that would change its result.
std::optional<std::string> refusal_of(const Entry& entry, ForeignTable table, Command command);

/// Says why the entries that are not refused are not used.
Names notes_on_foreign_keys(const std::vector<Entry>& entries, ForeignTable table, Command command);

}  // namespace weft
