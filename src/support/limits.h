#pragma once

#include <cstdint>
#include <string_view>

// All that is refused for its size alone. docs/limits.md states these figures.

namespace isomorph::limits {

struct Limit {
  std::int64_t most;
  std::string_view cause;  ///< With "{}" for `most`.
  std::string_view remedy;

  constexpr bool admits(std::int64_t amount) const { return amount <= most; }

  /// Throws the Error `limit` unless the amount is admitted.
  void check(std::int64_t amount, std::string_view where = {}) const {
    if (!admits(amount)) refuse(where);
  }

  [[noreturn]] void refuse(std::string_view where) const;
};

// ONNX files

inline constexpr Limit file_bytes{std::int64_t{1} << 40, "the file is larger than {} bytes",
                                  "check the path; spread weights over several files of external data"};
inline constexpr Limit list_length{10'000'000, "the file lists more than {} nodes, weights or other entries",
                                   "split the model"};
inline constexpr Limit message_depth{100, "subgraphs or types are nested more than {} deep",
                                     "export the model with fewer levels of If, Loop and Scan"};
inline constexpr Limit function_depth{128, "functions and subgraphs are nested more than {} deep",
                                      "inline some of the functions"};
inline constexpr Limit nodes{10'000'000, "with its functions expanded, the model has more than {} nodes",
                             "split the model, or use a Loop for what repeats"};
/// A body is imported again until the shapes that it carries settle, and so are all the bodies inside it.
inline constexpr Limit repeated_nodes{30'000, "settling the shapes in nested loops and branches repeats over {} nodes",
                                      "nest them less deeply, or keep the shapes that they carry fixed"};
/// The repeats that each node of the model adds to `repeated_nodes`.
inline constexpr std::int64_t repeats_per_node = 100;

// Tensors and sizes

inline constexpr Limit rank{256, "a tensor has more than {} axes", "check the shapes that lead here"};
inline constexpr Limit folded_tensor_bytes{
    std::int64_t{128} << 20, "a constant is computed that has over {} bytes more than its sources explain",
    "store it in the model as a weight, or make it an input"};
inline constexpr Limit folded_total_bytes{
    std::int64_t{2} << 30, "constants are computed that total over {} bytes more than their sources explain",
    "store the results in the model as weights, or make them inputs"};
/// The bytes that each byte of a weight adds to the two limits on folding.
inline constexpr std::int64_t folded_bytes_per_byte = 64;
/// Expressions, unlike graphs, are walked and freed recursively.
inline constexpr Limit expression_depth{4096, "arithmetic on sizes nests more than {} deep",
                                        "fix the sizes that lead here, or bind a part to a new symbol"};

// Programs

/// The passes recurse over nested blocks, though never along one.
inline constexpr Limit block_depth{1000, "branches, loops and functions are nested more than {} deep",
                                   "move the inner ones into functions of the module"};
inline constexpr Limit type_depth{256, "a type nests more than {} deep",
                                  "use a data type, such as List, for long structures"};
inline constexpr Limit type_parts{100'000, "a type has more than {} parts", type_depth.remedy};
inline constexpr Limit call_depth{1'000'000, "the recursion is more than {} calls deep", "check that it ends"};
inline constexpr Limit interpreted_call_depth{300'000, call_depth.cause, call_depth.remedy};
inline constexpr Limit live_values{32'000'000, "the recursion holds more than {} values", call_depth.remedy};

}  // namespace isomorph::limits
