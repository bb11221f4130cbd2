#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/range.h"

namespace weft {

/// The first four are in the order of the `mesh` setting.
enum class Axis { dp, fsdp, tp, sp, ep };
using Axes = std::vector<Axis>;

inline constexpr std::array all_axes{Axis::dp, Axis::fsdp, Axis::tp, Axis::sp, Axis::ep};
/// In the order of the ranks, so that the axes with the most traffic stay inside a host.
inline constexpr std::array outermost_first{Axis::dp, Axis::fsdp, Axis::ep, Axis::sp, Axis::tp};

std::string_view name_of(Axis axis);

/// Also accepts "mp", EasyDeL's older name for tp.
std::optional<Axis> axis_named(std::string_view name);

/// The number of ranks along each axis.
class MeshShape {
 public:
  MeshShape() = default;
  /// The sizes of dp, fsdp, tp and sp.
  explicit MeshShape(const std::array<int, 4>& sizes)
      : sizes_{sizes[0], sizes[1], sizes[2], sizes[3], 1} {}

  MeshShape with(Axis axis, int size) const;

  int size(Axis axis) const { return sizes_[static_cast<int>(axis)]; }
  int size(const Axes& axes) const;
  int ranks() const;

  /// The difference in rank between two neighbours along the axis.
  int stride(Axis axis) const;

  /// Those of `axes` that have several ranks, outermost first.
  Axes in_use(const Axes& axes) const;

  /// As `mesh_text` writes it.
  std::string to_string() const;

 private:
  std::array<int, all_axes.size()> sizes_{1, 1, 1, 1, 1};
};

/// The `mesh` setting for the sizes of `all_axes`: "1,2,2,1", or with ep by name, as "fsdp=2,ep=4".
std::string mesh_text(std::span<const int64_t> sizes);

/// Ranks along these axes work on different rows of the batch.
inline const Axes data_axes{Axis::dp, Axis::fsdp, Axis::ep};
/// Ranks along these axes work on different tokens.
inline const Axes token_axes{Axis::dp, Axis::fsdp, Axis::ep, Axis::sp};
/// Ranks along these axes send each other activations, and have consecutive numbers.
inline const Axes activation_axes{Axis::ep, Axis::sp, Axis::tp};

/// The axes along which weights travel under the built-in partition rules: those that shard dense
/// weights, those that shard experts, and those that replicate both.
inline const std::array weight_group_axes{Axes{Axis::fsdp, Axis::ep, Axis::sp},
                                          Axes{Axis::fsdp, Axis::sp}, Axes{Axis::dp}};

/// Turns the `mesh` setting (a size for each axis, one of which may be -1) into a mesh of `ranks`
/// ranks. If the sizes do not fit, throws an InputError that suggests another mesh.
MeshShape resolve_mesh(std::span<const int64_t> sizes, int ranks);

/// Like `resolve_mesh`, for XLA devices.
MeshShape resolve_device_mesh(std::span<const int64_t> sizes, int devices);

/// A rank's position in a mesh.
struct MeshCoordinate {
  MeshShape shape;
  int rank = 0;

  int index(Axis axis) const { return rank / shape.stride(axis) % shape.size(axis); }

  /// The flattened index over several axes; the first axis varies slowest.
  int index(const Axes& axes) const;

  /// The ranks that differ from this one only along `axes`, including itself, ordered by `index`.
  std::vector<MeshCoordinate> along(const Axes& axes) const;

  /// The numbers of those ranks, in ascending order.
  std::vector<int> ranks_along(const Axes& axes) const;

  /// This rank's share of `whole`, after each axis in turn has split it into nearly equal parts.
  Range share_of(Range whole, const Axes& axes) const;
};

}  // namespace weft
