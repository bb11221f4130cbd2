#pragma once

#include "weft/data/row_shape.h"

// The marks by which data sets say that an answer must not be learnt.

namespace weft {

/// Replaces a message's marks, such as "loss": false, by a `weight` of 0. A mark whose meaning is
/// not clear is an InputError.
void read_loss_marks(Json& message);

/// An InputError if a part of a message's content has such a mark, since weft masks whole messages.
void refuse_marked_part(const Json& part);

/// Whether a row's `label` could rate its answer as good or bad, as for KTO, and is no class.
bool may_be_rating(const Json& label);

/// An InputError if the row's `label` rates its answer as bad.
void refuse_bad_answer(const Json& row, const RowShape& shape);

}  // namespace weft
