#pragma once

#include "weft/mesh/axes.h"
#include "weft/settings/settings.h"

// Like SettingInfo::assign, these throw an InputError that says only what was expected.

namespace weft {

/// From a list, or from text such as "1,-1,1,1" or Python's "(1, -1, 1, 1)".
MeshSizes parse_mesh_sizes(const Json& value);
MeshSizes sizes_of(const MeshShape& mesh);
/// A list of four sizes, or with ep the text that names them.
Json mesh_to_json(const MeshSizes& sizes);

/// From a list of `[regex, spec]`, from a mapping of regexes to specs, or from YAML text of either.
PartitionRules parse_partition_rules(const Json& value);

}  // namespace weft
