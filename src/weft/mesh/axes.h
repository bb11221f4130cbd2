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

/// In the order of the `mesh` setting.
enum class Axis { dp, fsdp, tp, sp };
using Axes = std::vector<Axis>;

inline constexpr std::array all_axes{Axis::dp, Axis::fsdp, Axis::tp, Axis::sp};

std::string_view name_of(Axis axis);

/// Also accepts "mp", EasyDeL's older name for tp.
std::optional<Axis> axis_named(std::string_view name);

/// The number of ranks along each axis. tp varies fastest, then sp, fsdp and dp, so that the axes
/// with the most traffic stay inside a host.
class MeshShape {
 public:
  MeshShape() = default;
  explicit MeshShape(const std::array<int, 4>& sizes) : sizes_(sizes) {}

  int size(Axis axis) const { return sizes_[static_cast<int>(axis)]; }
  int size(const Axes& axes) const;
  int ranks() const;

  /// The difference in rank between two neighbours along the axis.
  int stride(Axis axis) const;

  /// Such as "1,2,2,1".
  std::string to_string() const;

 private:
  std::array<int, 4> sizes_{1, 1, 1, 1};
};

/// Ranks along these axes work on different rows of the batch.
inline const Axes data_axes{Axis::dp, Axis::fsdp};
/// Ranks along these axes work on the same rows, and have consecutive numbers.
inline const Axes row_sharing_axes{Axis::tp, Axis::sp};

/// Turns the `mesh` setting (four sizes, one of which may be -1) into a mesh of `ranks` ranks. If
/// the sizes do not fit, throws an InputError that suggests another mesh.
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

  /// This rank's share of `whole`, after each axis in turn has split it into nearly equal parts.
  Range share_of(Range whole, const Axes& axes) const;
};

}  // namespace weft
