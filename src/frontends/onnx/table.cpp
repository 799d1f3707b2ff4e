#include "frontends/onnx/table.h"

#include <fmt/core.h>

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
  std::string text;
  for (const auto& [domain, operators] : domains()) {
    text += fmt::format("{}## {}\n\n{} operator{}, up to opset {}.\n\n| Operator | Opsets | Limits |\n|---|---|---|\n",
                        text.empty() ? "" : "\n", domain_name(domain), operators.size(),
                        operators.size() == 1 ? "" : "s", *newest_opset(domain));
    for (const auto& [name, meanings] : operators) text += describe_operator(name, meanings);
  }
  return text;
}

}  // namespace isomorph
