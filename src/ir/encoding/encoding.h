#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/nodes.h"
#include "ir/structural.h"

// The canonical encoding behind equality, hashing, mismatch reports and free variables. docs/ir.md describes it.
//
// Each *unit* (a function, a function type, a data type, the root) has a *code*: a list of records
// `size, tag, payload..., children...`, in which a child is the number of an earlier record, from 1, or 0 if absent.

namespace isomorph {

using Words = std::vector<std::uint32_t>;

/// The hash that any table of terms uses: one value for all while collisions are forced.
std::uint64_t table_hash(const Digest& digest);
Digest digest_of(std::span<const std::uint32_t> words);

/// Distinct codes and tensors, in order of first appearance. Records refer to them by position.
struct EncodingTables {
  std::vector<Words> codes;
  std::vector<Tensor> tensors;

  std::uint32_t intern(Words code);
  std::uint32_t intern(const Tensor& tensor);

 private:
  std::unordered_multimap<std::uint64_t, std::uint32_t> code_positions_;
  std::unordered_multimap<std::uint64_t, std::uint32_t> tensor_positions_;
};

/// A Var, TypeVar or IncompleteType, or else a symbol.
struct Variable {
  Term term;
  Expr symbol;
};

/// Where the words of one code came from.
struct CodeTrace {
  struct Part {
    enum class Sort : std::uint8_t { payload, child, variable_use, code };
    Sort sort;
    std::size_t offset;  ///< In the record's words; the part ends where the next begins.
    std::string label;   ///< Its step in a path, such as `.args[1]`.
    const void* slot;    ///< The field or list item, inside its node.
  };
  struct Record {
    Words words;  ///< From the tag on.
    std::vector<Part> parts;
  };
  std::vector<Record> records{1};
  Words captures;  ///< The record of each.
};

struct Encoding {
  std::uint32_t code;  ///< Terms that were encoded with the same tables are equal exactly when these are.
  std::vector<Variable> free_variables;
};

/// `traces`, if given, gets an entry for each code.
Encoding encode(const Term& term, StructuralOptions options, EncodingTables& tables,
                std::map<std::uint32_t, CodeTrace>* traces = nullptr);

}  // namespace isomorph
