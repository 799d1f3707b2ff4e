#include "frontends/onnx/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "frontends/onnx/front_end.h"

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

struct LeftOut {
  std::string_view domain;
  std::string_view op_type;  ///< Empty for all those of the domain that are not imported.
  Omission why;
};

constexpr Omission search_loop{"it is a whole loop of text generation",
                               "export the decoder alone, and call it once for each token with a state"};
constexpr Omission training{"it serves only training", "export the model for inference"};
constexpr Omission extension{"it belongs to onnxruntime-extensions, which holds tokenisers and decoders of media",
                             "export the model without these steps, and do them before or after the call"};

constexpr auto left_out = std::to_array<LeftOut>({
    {"",
     "ImageDecoder",
     {"it needs a decoder for each format of image", "decode the image before the call, and feed its pixels"}},
    {"ai.onnx.contrib", "", extension},
    {"ai.onnx.preview.training", "Gradient", training},
    {"ai.onnx.training", "", training},
    {"com.microsoft", "BeamSearch", search_loop},
    {"com.microsoft", "GreedySearch", search_loop},
    {"com.microsoft", "Sampling", search_loop},
    {"com.microsoft", "WhisperBeamSearch", search_loop},
    {"com.microsoft.extensions", "", extension},
    {"com.microsoft.nchwc",
     "",
     {"its NCHWc layout is private to ONNX Runtime, and to the CPU on which the file was optimised",
      "use the original file, or save the optimised model with ORT_ENABLE_EXTENDED or a lower level"}},
});

std::string describe_omissions() {
  std::string text = "\n## Left out\n\n| Domain | Operator | Reason | Remedy |\n|---|---|---|---|\n";
  for (const auto& [domain, op_type, why] : left_out) {
    text += fmt::format("| {} | {} | {} | {} |\n", domain_name(domain), op_type.empty() ? "all" : op_type, why.reason,
                        why.remedy);
  }
  return text;
}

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

OnnxTable::Importer as_standard(std::string_view op_type, std::int64_t opset) {
  // Files register in no fixed order, so the look-up waits for a node.
  return [=](const OnnxNode& node) { return (*find_importer({.op_type = op_type}, opset))(node); };
}

std::optional<Omission> omission_of(const NodeProto& node) {
  const auto* found = std::ranges::find_if(left_out, [&](const LeftOut& entry) {
    return entry.domain == node.domain && (entry.op_type.empty() || entry.op_type == node.op_type);
  });
  return found == left_out.end() ? std::nullopt : std::optional(found->why);
}

std::string describe_onnx_operators() {
  std::string text;
  for (const auto& [domain, operators] : domains()) {
    text += fmt::format("{}## {}\n\n{} operator{}, up to opset {}.\n\n| Operator | Opsets | Limits |\n|---|---|---|\n",
                        text.empty() ? "" : "\n", domain_name(domain), operators.size(),
                        operators.size() == 1 ? "" : "s", *newest_opset(domain));
    for (const auto& [name, meanings] : operators) text += describe_operator(name, meanings);
  }
  return text + describe_omissions();
}

}  // namespace isomorph
