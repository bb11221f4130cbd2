#include "weft/data/row_report.h"

namespace weft {

// NOLINTBEGIN
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowCounts, rows, bad, without_targets, too_long, chats_in_parts,
                                   split, cut, lost_targets)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowReport::BadRow, file, line, fault)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowReport, counts, kinds, uses, has_chats, has_text_files,
                                   has_renamed_columns, unused_columns, remarks, units, first_bad)
// NOLINTEND

Json RowReport::to_json() const { return *this; }

RowReport RowReport::from_json(const Json& report) { return report.get<RowReport>(); }

}  // namespace weft
