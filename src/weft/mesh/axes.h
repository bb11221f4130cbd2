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

/// EasyDeL's older "mp" is tp.
std::optional<Axis> axis_named(std::string_view name);

/// How many ranks lie along each axis. Neighbouring ranks differ in tp, then sp, fsdp and dp, so
/// that the axes with the most traffic stay inside a host.
class MeshShape {
 public:
  MeshShape() = default;
  explicit MeshShape(const std::array<int, 4>& sizes) : sizes_(sizes) {}

  int size(Axis axis) const { return sizes_[static_cast<int>(axis)]; }
  int size(const Axes& axes) const;
  int ranks() const;

  /// How far apart two ranks are that are neighbours along the axis.
  int stride(Axis axis) const;

  /// Such as "1,2,2,1".
  std::string to_string() const;

 private:
  std::array<int, 4> sizes_{1, 1, 1, 1};
};

/// Each rank along these takes other rows.
inline const Axes data_axes{Axis::dp, Axis::fsdp};
/// The ranks along these work on the same rows, and are neighbours.
inline const Axes row_sharing_axes{Axis::tp, Axis::sp};

/// Turns the `mesh` setting, four sizes of which one may be -1, into a mesh of so many ranks.
/// Throws an InputError that suggests another setting where that cannot be done.
MeshShape resolve_mesh(std::span<const int64_t> sizes, int ranks);

/// The same for the XLA devices that there are.
MeshShape resolve_device_mesh(std::span<const int64_t> sizes, int devices);

/// Where a rank stands in a mesh.
struct MeshCoordinate {
  MeshShape shape;
  int rank = 0;

  int index(Axis axis) const { return rank / shape.stride(axis) % shape.size(axis); }

  /// Along several axes at once, the first of which counts most.
  int index(const Axes& axes) const;

  /// The ranks that differ from this one along those axes alone, in the order of `index`.
  std::vector<MeshCoordinate> along(const Axes& axes) const;

  /// This rank's share of `whole`, which each of the axes in turn cuts into nearly equal parts.
  Range share_of(Range whole, const Axes& axes) const;
};

}  // namespace weft
