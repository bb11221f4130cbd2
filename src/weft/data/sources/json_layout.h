#pragma once

#include "weft/data/sources/input.h"
#include "weft/data/sources/row_source.h"

// Files that are one JSON object, which is not itself a row. The input starts at that object.

namespace weft::sources {

/// For a table as pandas' `to_json` or `to_dict` writes it: by columns, by index or split. It is
/// held whole. Null for any other file, whose input stays as it was.
std::unique_ptr<RowSource> open_json_table(Input& input);

/// For `{"data": [rows], …}`: moves on to the list's opening bracket. False for any other file.
bool skip_to_wrapped_rows(Input& input);

/// From after that list to the end of the file. Further rows there are an InputError.
void skip_rest_of_wrapper(Input& input);

}  // namespace weft::sources
