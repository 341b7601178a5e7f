/* What GCC and Clang spell in one way, and MSVC in another. All else is C11. */
#pragma once

#ifdef _MSC_VER
#define unlikely(condition) (!!(condition))
#define NOT_INLINED __declspec(noinline)
#else
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define NOT_INLINED __attribute__((noinline))
#endif
