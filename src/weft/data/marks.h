#pragma once

#include "weft/data/row_shape.h"

// The marks by which data sets say that an answer must not be learnt.

namespace weft {

/// Replaces a message's marks, such as "loss": false, by a `weight` of 0. A mark whose meaning is
/// not clear is an InputError.
void read_loss_marks(Json& message);

/// Whether a row's `label` could rate its answer as good or bad, as for KTO. Numbers do so only
/// beside a prompt and a completion, since elsewhere they are mostly classes.
bool may_be_rating(const Json& label, RowKind kind);

/// An InputError if the row's `label` rates its answer as bad.
void refuse_bad_answer(const Json& row, const RowShape& shape);

}  // namespace weft
