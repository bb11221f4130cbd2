#pragma once

#include "weft/data/row_shape.h"

// Fields that datasets use to exclude an answer from the loss ("loss marks").

namespace weft {

/// Replaces a message's loss marks, such as "loss": false, with a `weight` of 0. An ambiguous mark
/// is an InputError.
void read_loss_marks(Json& message);

/// Throws an InputError if a content part is excluded from the loss: weft masks only whole
/// messages.
void refuse_marked_part(const Json& part);

/// Whether a row's `label` could be a good-or-bad rating, as for KTO, rather than a class label.
bool may_be_rating(const Json& label);

/// A boolean, or a table's word for one.
bool is_true_or_false(const Json& value);

/// Whether the row's `label` rates its answer as good.
bool read_rating(const Json& row, const RowShape& shape);

/// The row's `label`, as a name, an integer, or a number that is not whole.
Json read_class(const Json& row, const RowShape& shape);

/// An InputError if the row's `label` rates its answer as bad.
void refuse_bad_answer(const Json& row, const RowShape& shape);

}  // namespace weft
