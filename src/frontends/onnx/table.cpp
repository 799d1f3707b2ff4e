#include "frontends/onnx/table.h"

#include <fmt/core.h>

#include <map>

namespace isomorph {

namespace {

struct Meaning {
  OnnxTable::Importer importer;
  std::string_view limits;
};

/// By first opset.
using Meanings = std::map<std::int64_t, Meaning>;
using Operators = std::map<std::string_view, Meanings>;

std::map<std::string_view, Operators>& domains() {
  static std::map<std::string_view, Operators> table;
  return table;
}

const Meanings* meanings_of(const NodeProto& node) {
  const auto domain = domains().find(node.domain);
  if (domain == domains().end()) return nullptr;
  const auto found = domain->second.find(node.op_type);
  return found == domain->second.end() ? nullptr : &found->second;
}

std::string describe_operator(std::string_view name, const Meanings& meanings) {
  std::string opsets;
  std::string limits;
  for (const auto& [since, meaning] : meanings) {
    opsets += fmt::format("{}{}", opsets.empty() ? "" : ", ", since);
    if (limits.find(meaning.limits) == std::string::npos) limits += fmt::format("{} ", meaning.limits);
  }
  return fmt::format("| {} | {} | {}|\n", name, opsets, limits);
}

constexpr std::string_view introduction = R"(# ONNX operators

<!-- Generated from the import table: `isomorph inspect --operators > docs/operators.md`. -->

The tables list every operator that isomorph imports. *Opsets* gives the version from which it is imported, then each
later one in which its meaning or its operands changed. `isomorph inspect model.onnx` lists whatever blocks a model.

- An operator, attribute, trailing input or element type that isomorph does not know is an error.
- An opset that is newer than its table says is an error. With `newer_opsets=True` (`--newer-opsets`) it is read as the
  newest known one, with a warning. The same holds for a newer IR version, if the file has a field that is new.
- Opsets before 7 are imported where they mean the same as opset 7.
- Element types are bool, string, integers of 2 to 64 bits, float64, float32, float16, bfloat16 and the 8-, 6- and
  4-bit floats. Complex tensors are refused.
- Functions defined in the model are expanded where they are called. Nodes that no output depends on are left out.
- Sizes, slice bounds, pads and repeat counts may be computed at run time. An input that decides the program's
  structure, such as a list of axes or Resize's scales, compiles the model once for each value that it is given.
- An index, a position or a sequence's length that is out of range is an error in each call whose outputs depend on it.
  A negative one counts from the end only where the operator's text says so.

## Where the text is not followed

Operators follow ONNX's text, also where ONNX Runtime does not. These are the exceptions, and the gaps that matter.
All follow ONNX Runtime, against which exporters are tested, unless they say otherwise.

| Operator | What isomorph does |
|---|---|
| AveragePool, LpPool, MaxPool | In every opset, `ceil_mode` drops a last window that starts in the padding. An input that is short of one window by less than a stride gives one window, not none |
| AveragePool | `count_include_pad` does not count what `ceil_mode` adds beyond the padding |
| Cast | Very large and very small floats become text with an exponent |
| ConvTranspose | Before opset 11 too, an odd cell of padding is cut from the end for `SAME_UPPER`, and else from the start |
| GRU, LSTM, RNN | A row whose `sequence_lens` is 0 ends with states of zero |
| LSTM | `clip` bounds the gates, but not the cell state on its way to the last activation |
| Loop | The body's condition ends the loop even if the input `cond` is left out |
| Loop, Scan | The text gives no shape to a scan output of no trips. Its sizes are those that the body declares, else those that can be inferred, else 0 |
| MelWeightMatrix | The last band ends one step below `upper_edge_hertz`, as in ONNX's tests |
| NonMaxSuppression | A box whose score equals `score_threshold` is removed |
| Resize | Sizes and the positions of nearest elements are worked out in float32. `roi` does not change the size that `scales` gives. An axis with a scale of 1 is kept as it is, unless it is cropped |
| Resize | The text does not say how integers are interpolated. They are rounded, as in ONNX's reference; ONNX Runtime truncates |
| RoiAlign | `mode="max"` takes the largest of the weighted neighbours, not of their sums, as in ONNX's tests |
| Where | Unlike in ONNX Runtime, the eight nodes in which PyTorch exports `atan2` give that function: see [Numerics](numerics.md#spectra-and-phases) |
)";

}  // namespace

void OnnxTable::add(std::string_view op_type, Since since, Importer importer, std::string_view limits) {
  const bool is_new = domains()[domain_][op_type].emplace(since.opset, Meaning{std::move(importer), limits}).second;
  ensure(is_new, op_type);
}

bool register_onnx(void (*add_operators)(OnnxTable&), std::string_view domain) {
  OnnxTable table(domain);
  add_operators(table);
  return true;
}

std::optional<std::int64_t> newest_opset(std::string_view domain) {
  if (domain.empty()) return 29;
  if (domain == "ai.onnx.ml") return 5;
  return domains().contains(domain) ? std::optional(1) : std::nullopt;
}

std::string_view domain_name(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

std::string full_name(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

const OnnxTable::Importer* find_importer(const NodeProto& node, std::int64_t opset) {
  const Meanings* meanings = meanings_of(node);
  if (meanings == nullptr) return nullptr;
  const auto later = meanings->upper_bound(opset);
  return later == meanings->begin() ? nullptr : &std::prev(later)->second.importer;
}

std::optional<std::int64_t> first_opset(const NodeProto& node) {
  const Meanings* meanings = meanings_of(node);
  return meanings == nullptr ? std::nullopt : std::optional(meanings->begin()->first);
}

std::string describe_onnx_operators() {
  std::string text(introduction);
  for (const auto& [domain, operators] : domains()) {
    text += fmt::format("\n## {}\n\n{} operator{}, up to opset {}.\n\n| Operator | Opsets | Limits |\n|---|---|---|\n",
                        domain_name(domain), operators.size(), operators.size() == 1 ? "" : "s", *newest_opset(domain));
    for (const auto& [name, meanings] : operators) text += describe_operator(name, meanings);
  }
  return text;
}

}  // namespace isomorph
