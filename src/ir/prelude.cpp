#include "ir/prelude.h"

#include "ir/adt.h"
#include "ir/text.h"

namespace isomorph {
namespace {

constexpr std::string_view prelude_text = R"(isomorph 1

type List[A] { Cons(A, List[A]), Nil }
type Option[A] { Some(A), None }

def id[A](x: A) -> A { return x }

def compose[A, B, C](f: fn(B) -> C, g: fn(A) -> B) -> fn(A) -> C {
  return fn(x: A) -> C { return f(g(x)) }
}

def hd[A](xs: List[A]) -> A { return partial match xs { Cons(x, _) => { return x } } }

def tl[A](xs: List[A]) -> List[A] { return partial match xs { Cons(_, rest) => { return rest } } }

def foldl[A, B](f: fn(A, B) -> A, total: A, xs: List[B]) -> A {
  return match xs {
    Cons(x, rest) => { return @foldl(f, f(total, x), rest) }
    Nil() => { return total }
  }
}

def foldr[A, B](f: fn(A, B) -> B, total: B, xs: List[A]) -> B {
  return match xs {
    Cons(x, rest) => { return f(x, @foldr(f, total, rest)) }
    Nil() => { return total }
  }
}

def map[A, B](f: fn(A) -> B, xs: List[A]) -> List[B] {
  return match xs {
    Cons(x, rest) => { return Cons(f(x), @map(f, rest)) }
    Nil() => { return Nil() }
  }
}

def filter[A](keep: fn(A) -> bool[], xs: List[A]) -> List[A] {
  return match xs {
    Cons(x, rest) => { return if keep(x) { return Cons(x, @filter(keep, rest)) } else { return @filter(keep, rest) } }
    Nil() => { return Nil() }
  }
}

def zip[A, B](xs: List[A], ys: List[B]) -> List[(A, B)] {
  return match (xs, ys) {
    (Cons(x, more_xs), Cons(y, more_ys)) => { return Cons((x, y), @zip(more_xs, more_ys)) }
    _ => { return Nil() }
  }
}

def rev[A](xs: List[A]) -> List[A] {
  return @foldl(fn(done: List[A], x: A) -> List[A] { return Cons(x, done) }, Nil(), xs)
}

def concat[A](xs: List[A], ys: List[A]) -> List[A] {
  return @foldr(fn(x: A, done: List[A]) -> List[A] { return Cons(x, done) }, ys, xs)
}

def length[A](xs: List[A]) -> i32[] {
  return @foldl(fn(count: i32[], x: A) -> i32[] { return add(count, i32(1)) }, i32(0), xs)
}

def nth[A](xs: List[A], n: i32[]) -> A {
  return if equal(n, i32(0)) { return @hd(xs) } else { return @nth(@tl(xs), subtract(n, i32(1))) }
}
)";

}  // namespace

Term with_prelude(const Term& module) {
  Module result = as_module(module);
  Module prelude = as_module(parse(prelude_text, "prelude"));
  result.types.merge(prelude.types);
  result.functions.merge(prelude.functions);
  return result;
}

}  // namespace isomorph
