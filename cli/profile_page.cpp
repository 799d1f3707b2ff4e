#include "profile_page.h"

#include <re2/re2.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "output_files.h"
#include "report.h"

namespace isomorph::cli {
namespace {

constexpr std::string_view page =
#include "page.inc"
    ;
constexpr std::string_view data_mark = "{{profile}}";

/// Adds the inputs, the outputs, each kernel's shapes, and the edges. Those number inputs, kernels and outputs in a
/// row.
void add_graph(Json& report, const std::vector<const void*>& kernel_sites, const DataFlow& flow) {
  std::vector<const void*> sites;
  const auto add_node = [&](Json& entry, const void* site) {
    const DataFlow::Node node = flow.node_at(site);
    entry.update({{"reads", node.reads}, {"weights", node.weights}, {"writes", node.writes}});
    sites.push_back(site);
  };
  const auto add_ports = [&](Json& list, const std::vector<ValueInfo>& ports) {
    list = Json::array();
    for (const ValueInfo& port : ports) add_node(list.emplace_back(Json{{"name", port.name}}), &port);
  };
  add_ports(report["inputs"], flow.signature().inputs);
  for (std::size_t i = 0; i < kernel_sites.size(); ++i) add_node(report["kernels"][i], kernel_sites[i]);
  add_ports(report["outputs"], flow.signature().outputs);

  std::unordered_map<const void*, std::size_t> numbers;
  for (const void* site : sites) numbers.emplace(site, numbers.size());
  std::set<std::pair<std::size_t, std::size_t>> edges;
  for (const void* site : sites) {
    for (const void* source : flow.node_at(site).sources) {
      if (numbers.contains(source)) edges.emplace(numbers[source], numbers[site]);
    }
  }
  report["edges"] = edges;
}

/// JSON that no name can break out of: only "<" means anything inside a script element.
std::string script_text(const Json& value) {
  std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  RE2::GlobalReplace(&text, "<", R"(\\u003c)");
  return text;
}

}  // namespace

void write_profile_page(const std::string& path, const std::string& model_path, Json report,
                        const std::vector<const void*>& sites, const DataFlow& flow) {
  report["model"] = std::filesystem::path(model_path).filename().string();
  add_graph(report, sites, flow);
  const std::string text = std::string(page).replace(page.find(data_mark), data_mark.size(), script_text(report));
  write_file(path, text);
}

}  // namespace isomorph::cli
