#pragma once

#include "weft/data/sources/repository.h"

// Handles files that may hold data, but that the rules for folders would skip. A Hub dataset is
// defined by what the `datasets` library loads, so there such files only get a warning. Nobody has
// checked a local folder that way, so there they are an InputError.

namespace weft::sources {

/// The `files` that are in the dataset's main formats. On the Hub that is the most common format,
/// since the same rows are often published in several. In a local folder it is every format with
/// columns, or plain text if there is none.
std::vector<std::string> of_main_formats(const Repository& repository,
                                         const std::vector<std::string>& files);

/// Throws if a folder has data in other formats. `taken` are the files that will be read, and
/// `others` the remaining files that belong to no split. Notes such as LICENSE.txt are allowed, and
/// so is a workbook next to a CSV of the same name.
void refuse_other_formats(const Repository& repository, const std::vector<std::string>& taken,
                          const std::vector<std::string>& others);

/// The names in `unsplit` contain no split name such as "train", while `example` does.
[[noreturn]] void refuse_partial_splits(const Repository& repository, const std::string& example,
                                        const std::vector<std::string>& unsplit);

void warn_of_left_out(const Repository& repository, const std::vector<std::string>& files,
                      std::string_view why);

/// Such as LICENSE.txt or requirements.txt.
bool is_note(const std::string& file);

/// "a, b and 3 more"
std::string listed(const std::vector<std::string>& names, size_t most);

}  // namespace weft::sources
