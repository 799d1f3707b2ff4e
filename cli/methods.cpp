#include "methods.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <array>
#include <span>

namespace isomorph::cli {
namespace {

/// A pattern in a method's name, and what it means. \1 and so on stand for its groups.
struct Meaning {
  const char* pattern;
  const char* text;
};

constexpr auto kinds = std::to_array<Meaning>({
    {"^direct", "A convolution or a matrix product that reads its input where it lies."},
    {"^staged",
     "A convolution or a matrix product that first copies each band of its input into the cache, with any padding and "
     "the steps that are fused before it."},
    {"^winograd", "A convolution by Winograd's transforms, which need fewer multiplications than its plain sums."},
    {"^depthwise", "A convolution that takes each channel, or each narrow group of them, by itself."},
    {"^recurrence", "All the steps of a recurrent layer, with its states in the cache."},
    {"^copy$", "Copies a tensor to or from the layout that suits the kernel beside it."},
    {"^attention", "Attention's scores, softmax and values in one pass, with no tensor of scores in memory."},
    {"^magnitudes", "Measures queries, keys or values, to tell whether attention may skip the keys that a mask hides."},
    {R"(^(\d+)-bit)", R"(A product whose weights stay in blocks of \1-bit codes, and are unpacked as it multiplies.)"},
    {"^append in place", "Writes new rows after those that a tensor holds, which are not copied."},
});

constexpr auto choices = std::to_array<Meaning>({
    {R"(\+ pointwise)", "The pointwise convolution after it takes its results straight from the cache."},
    {R"(^winograd (\d+)x(\d+))", R"(Each transform gives a patch of \1 by \2 results.)"},
    {R"(.* (\d+)x(\d+))", R"(A tile of \1 rows by \2 vectors of sums stays in registers.)"},
    {R"(\d+x\d+x(\d+))", R"(\1 steps of a sum share each vector.)"},
    {R"((\w+) into (\w+))", R"(Factors of type \1 are summed in \2.)"},
    {"cut at borders", "It leaves out the taps that meet only padding."},
    {R"(-bit blocks \S+ (\w+))", R"(A block is summed in \1.)"},
});

std::string explain(std::string_view method, std::span<const Meaning> meanings) {
  std::string all;
  for (const auto& [pattern, text] : meanings) {
    if (std::string one; RE2::Extract(method, pattern, text, &one)) all += (all.empty() ? "" : " ") + one;
  }
  return all;
}

}  // namespace

std::string explain_kind(std::string_view method, bool is_builtin) {
  if (is_builtin) return "A routine of the runtime, for an operation that has no formula for one element.";
  const std::string known = explain(method, kinds);
  return !known.empty() ? known
                        : fmt::format("Generated loops that compute {}, and whatever is fused with it.", method);
}

std::string explain_choices(std::string_view method) { return explain(method, choices); }

std::string_view peak_note(std::string_view method) {
  if (method.starts_with("winograd")) return "Winograd multiplies less than the plain arithmetic that is counted";
  if (method.ends_with("cut at borders")) return "a dilated convolution skips its padding, which is counted";
  if (method.starts_with("attention")) return "attention skips masked tiles, which are counted";
  const bool is_narrow = method.find(" into ") != std::string_view::npos ||
                         (method.find("-bit blocks") != std::string_view::npos && !method.ends_with("f32"));
  return is_narrow ? "the peak is that of f32, and one instruction multiplies more integer or bf16 factors" : "";
}

}  // namespace isomorph::cli
