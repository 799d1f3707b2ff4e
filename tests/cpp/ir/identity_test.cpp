#include <gtest/gtest.h>

#include <functional>

#include "ir/adt.h"
#include "ir/op.h"
#include "ir/structural.h"
#include "ir/text.h"
#include "ir/types.h"

namespace isomorph {
namespace {

const OpDef* const operator_for_tests = register_op({.name = "mix"});

std::string digest_of_text(const std::string& definitions) {
  return StructuralKey(parse("isomorph 1 " + definitions)).digest().hex();
}

// These hold under every compiler and standard library. A change to them needs a new `encoding_version`.
TEST(Identity, HashesOfClosedTermsAreFrozen) {
  EXPECT_EQ(StructuralKey(TensorType{DType::f32, {2, 3}}).hash(), 10967380308303790580U);
  EXPECT_EQ(digest_of_text(R"(def f(x: f32[n, m]) -> f32[n * m + 1, min(n, m) / 2] {
    return mix(#1=mix(x, f32[2]{1.5, nan}), #1, string("text"), axes=[1, -0.0, true, "s", i8, none, n]) })"),
            "96466bac26f88f39b71113b01d47cd4a");
  EXPECT_EQ(digest_of_text(R"(type List[A] { Cons(A, List[A]), Nil }
    def f[A, S: shape_var](xs: List[A], g: fn[B]<n>(B, f32[n]) where [identity(B -> A)] -> ref[A]) with (d={$expr(xs): 1, "k": 2}) {
      go = fn(ys) { return partial match ys { Cons((y, _), rest) => { return (write(g(y), read(ref(y))), go(rest)).1 } } }
      return if go(xs) { return Nil() } else { return closure(@f, [3], xs) } })"),
            "9b7003b8205b4e35cb8785bb1c34fb52");
  EXPECT_EQ(digest_of_text(R"(with (a=1) def f(s: sequence[f32, f32[?]], o: optional[map[i64, f32]], x: object) {
    checked<k in [1, 9]> i: index[k] = x
    return loop (bool(true), i) as <t> (go: bool[], trip: index[t]) { return (go, trip) } })"),
            "e7925e5d727194b5502e65a8d020764f");
}

TEST(Identity, KeysWithDifferentOptionsAreUnequal) {
  const Term type = ObjectType{};
  EXPECT_TRUE(StructuralKey(type) == StructuralKey(type));
  EXPECT_FALSE(StructuralKey(type) == StructuralKey(type, {.map_free_vars = true}));
  EXPECT_FALSE(StructuralKey(type) == StructuralKey(type, {.skip_tensor_content = true}));
}

void expect_chains_work(int length, const std::function<Term(Term)>& link) {
  const auto chain = [&](Term end) {
    for (int i = 0; i < length; ++i) end = link(std::move(end));
    return end;
  };
  const Term term = chain(GlobalVar{"end"});
  const StructuralKey key(term);
  EXPECT_TRUE(key == StructuralKey(chain(GlobalVar{"end"})));
  EXPECT_NE(key.hash(), StructuralKey(chain(GlobalVar{"other"})).hash());
  EXPECT_GT(print(term).size(), static_cast<std::size_t>(length));
}

TEST(Identity, AMillionNestedCallsNeedNoStack) {
  expect_chains_work(1'000'000, [](Term rest) { return Call{operator_term(operator_for_tests), {std::move(rest)}}; });
}

TEST(Identity, OtherDeepChainsNeedNoStack) {
  constexpr int length = 100'000;
  expect_chains_work(length, [](Term rest) { return Let{{{Var{}, Tuple{}}}, std::move(rest)}; });
  expect_chains_work(length, [](Term rest) { return Function{{Var{}}, std::move(rest)}; });
  expect_chains_work(length, [](Term rest) { return Function{{Var{"x", std::move(rest)}}}; });
  expect_chains_work(length, [](const Term& rest) { return TupleType{{rest, rest}}; });
  expect_chains_work(length, [](Term rest) { return Boxed{{std::move(rest)}}; });
}

}  // namespace
}  // namespace isomorph
