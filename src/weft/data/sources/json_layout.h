#pragma once

#include "weft/data/sources/input.h"
#include "weft/data/sources/row_source.h"

// Files that consist of one JSON object that is not itself a row. `input` must start at the object.

namespace weft::sources {

/// Opens a table from pandas' `to_json` or `to_dict`, with the orient columns, index or split. The
/// whole table is held in memory. For any other file, returns null and leaves `input` unchanged.
std::unique_ptr<RowSource> open_json_table(Input& input);

/// For `{"data": [rows], …}`: skips to the list's opening bracket. False for any other file.
bool skip_to_wrapped_rows(Input& input);

/// Skips from the end of that list to the end of the file. More rows there are an InputError.
void skip_rest_of_wrapper(Input& input);

}  // namespace weft::sources
