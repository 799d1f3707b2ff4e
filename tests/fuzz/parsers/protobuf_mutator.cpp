// Changes one field of a protobuf message, and keeps the lengths around it right. Changing bytes blindly would break
// nearly every file before the importer saw it.

#include <algorithm>
#include <cstdint>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>
#include <random>
#include <string>
#include <vector>

#include "mutation.h"

namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  std::uint32_t number;
  Wire wire;
  std::string value;  ///< As it is stored, but for its length.
};

/// None if `message` is something else, such as a name.
std::vector<Field> fields_of(const std::string& message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      if (field.wire == Wire::length_delimited) {
        field.value = reader.get_string();
      } else {
        const char* start = reader.data().data();
        reader.skip();
        field.value.assign(start, reader.data().data());
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, value);
  return bytes;
}

std::string message_of(const std::vector<Field>& fields) {
  std::string message;
  for (const Field& field : fields) {
    message += varint((field.number << 3) | static_cast<std::uint32_t>(field.wire));
    if (field.wire == Wire::length_delimited) message += varint(field.value.size());
    message += field.value;
  }
  return message;
}

void mutate_bytes(std::string& bytes, std::size_t growth) {
  const std::size_t size = bytes.size();
  bytes.resize(size + growth);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
}

void mutate_value(Field& field, Random& random) {
  const std::size_t size = field.value.size();
  if (field.wire == Wire::varint) {
    field.value = varint(telling_integer(random));
  } else if (size >= 8 && size % 8 == 0 && random() % 2 == 0) {
    // Perhaps the raw data of an int64 tensor.
    const std::int64_t integer = telling_integer(random);
    field.value.replace(random() % (size / 8) * 8, 8, reinterpret_cast<const char*>(&integer), 8);
  } else if (size == 0 || (field.wire == Wire::length_delimited && random() % 2 == 0)) {
    mutate_bytes(field.value, 16);
  } else {
    mutate_bytes(field.value, 0);
    field.value.resize(size);
  }
}

/// Seldom a name, as changing one only disconnects the graph. A long message has more in it to change.
std::vector<Field>::iterator pick(std::vector<Field>& fields, Random& random) {
  std::vector<double> weights;
  for (const Field& field : fields) {
    const bool is_name = field.wire == Wire::length_delimited &&
                         std::ranges::none_of(field.value, [](char letter) { return letter < ' '; });
    weights.push_back(is_name ? 1 : std::min<double>(field.value.size() + 8, 200));
  }
  return fields.begin() + std::discrete_distribution(weights.begin(), weights.end())(random);
}

std::string mutated(std::vector<Field> fields, Random& random) {
  const auto field = pick(fields, random);
  const auto inner = field->wire == Wire::length_delimited ? fields_of(field->value) : std::vector<Field>();
  switch (random() % 40) {
    case 0: fields.erase(field); break;
    case 1: fields.insert(field, Field(*field)); break;
    case 2: std::iter_swap(field, pick(fields, random)); break;
    case 3: mutate_value(*field, random); break;
    default: inner.empty() ? mutate_value(*field, random) : void(field->value = mutated(inner, random));
  }
  return message_of(fields);
}

/// Adds a field of `donor`, from any depth, at the same place in `fields`.
std::string crossed(std::vector<Field> fields, std::vector<Field> donor, Random& random) {
  const Field& gift = *pick(donor, random);
  std::vector<Field*> alike;
  for (Field& field : fields) {
    if (field.number == gift.number && field.wire == gift.wire) alike.push_back(&field);
  }
  if (alike.empty() || random() % 8 == 0) {
    fields.push_back(gift);
    return message_of(fields);
  }
  Field& field = *alike[random() % alike.size()];
  const auto ours = fields_of(field.value);
  const auto theirs = fields_of(gift.value);
  const bool descends = gift.wire == Wire::length_delimited && !ours.empty() && !theirs.empty() && random() % 4 != 0;
  field.value = descends ? crossed(ours, theirs, random) : gift.value;
  return message_of(fields);
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  Random random(seed);
  const std::vector<Field> fields = fields_of({data, size});
  if (fields.empty() || random() % 16 == 0) return LLVMFuzzerMutate(data, size, most);
  return mutated(fields, random).copy(data, most);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const char* first, std::size_t first_size, const char* second,
                                                 std::size_t second_size, char* result, std::size_t most,
                                                 unsigned seed) {
  Random random(seed);
  if (random() % 8 != 0) return 0;  // libFuzzer asks every other time, which would leave few models whole.
  const std::vector<Field> donor = fields_of({second, second_size});
  return donor.empty() ? 0 : crossed(fields_of({first, first_size}), donor, random).copy(result, most);
}
