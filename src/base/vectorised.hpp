// Function multiversioning, so that one binary uses AVX2 where the processor has it.
#pragma once

// Compiles a function for several instruction sets, of which the loader picks the best.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define FANFOLD_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define FANFOLD_VECTORISED
#endif
