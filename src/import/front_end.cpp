#include "import/front_end.h"

#include <fmt/core.h>

#include <algorithm>

#include "import/foresight.h"
#include "import/module_outline.h"

namespace isomorph {
namespace {

std::vector<FrontEnd>& registry() {
  static std::vector<FrontEnd> front_ends;
  return front_ends;
}

const FrontEnd& find_front_end(const std::function<bool(const FrontEnd&)>& fits) {
  const auto found = std::ranges::find_if(registry(), fits);
  ensure(found != registry().end(), "a front end is not linked");
  return *found;
}

std::string placed(const std::string& where, const std::string& path) {
  if (where.empty() || where == path) return path;
  return path.empty() ? where : fmt::format("{} in {}", where, path);
}

}  // namespace

bool register_front_end(const FrontEnd& front_end) {
  registry().push_back(front_end);
  return true;
}

const FrontEnd& front_end_named(std::string_view format) {
  return find_front_end([&](const FrontEnd& each) { return each.format == format; });
}

const FrontEnd& front_end_for(std::span<const std::byte> start) {
  const std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
  for (const FrontEnd& each : registry()) {
    if (each.recognises != nullptr && each.recognises(text)) return each;
  }
  return find_front_end([](const FrontEnd& each) { return each.recognises == nullptr; });
}

ImportedModel try_import(const ModelSource& source, const ImportFacts& facts) {
  const FrontEnd& front_end = source.front_end();
  ImportedModel model = front_end.import(source.read(), facts);
  if (front_end.outline == nullptr && model.module) label_nodes_and_choose_outputs(model, facts.outputs);
  return model;
}

ImportedModel import_model(const ModelSource& source, const ImportFacts& facts) {
  ImportedModel model = try_import(source, facts);
  refuse_blockers(model.blockers, source);
  return model;
}

void refuse_blockers(const std::vector<Blocker>& blockers, const ModelSource& source) {
  if (blockers.empty()) return;
  const std::vector<Diagnostic> messages = messages_for(blockers);
  Diagnostic all = messages.front();
  if (messages.size() > 1) {
    all.cause = fmt::format("{} things block the import", messages.size());
    all.where.clear();
    for (const Diagnostic& message : messages) {
      all.cause += fmt::format("\n    {}{}{}", message.where, message.where.empty() ? "" : ": ", message.cause);
      if (all.remedy.find(message.remedy) == std::string::npos) all.remedy += "\n          " + message.remedy;
    }
  }
  all.where = placed(all.where, source.path());
  fail(all);
}

ModelDescription describe_model(const ModelSource& source) {
  return source.front_end().describe(source.read_skeleton());
}

Outline outline_of(const ModelSource& source, const ImportFacts& facts) {
  const FrontEnd& front_end = source.front_end();
  if (front_end.outline != nullptr) return front_end.outline(source.read(), facts.outputs);
  return outline_of_module(front_end.import(source.read(), facts));
}

}  // namespace isomorph
