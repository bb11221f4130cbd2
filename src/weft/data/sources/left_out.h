#pragma once

#include "weft/data/sources/repository.h"

// Files that may hold data, and that the rules for folders would not take. A data set on the Hub is
// what the `datasets` library makes of it, so there they get a warning. In a folder, where nobody
// has checked that, they are an InputError.

namespace weft::sources {

/// Those of the `files` that are in the data's formats. On the Hub that is the commonest one, since
/// the same rows often stand in several. In a folder it is all that have columns, or else text.
std::vector<std::string> of_main_formats(const Repository& repository,
                                         const std::vector<std::string>& files);

/// For a folder whose rows are in the files `taken`. `others` are all that are not, and no split
/// has. Notes such as LICENSE.txt pass, and so does a workbook beside the CSV of its name.
void refuse_other_formats(const Repository& repository, const std::vector<std::string>& taken,
                          const std::vector<std::string>& others);

/// `unsplit` have no split's word in their names, and `example` has one.
[[noreturn]] void refuse_partial_splits(const Repository& repository, const std::string& example,
                                        const std::vector<std::string>& unsplit);

void warn_of_left_out(const Repository& repository, const std::vector<std::string>& files,
                      std::string_view why);

/// Such as LICENSE.txt or requirements.txt.
bool is_note(const std::string& file);

/// "a, b and 3 more"
std::string listed(const std::vector<std::string>& names, size_t most);

}  // namespace weft::sources
