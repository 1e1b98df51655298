#pragma once

#include <cstdint>

namespace posweep {

/// The part of MPI that we use, found at run time, so that one process needs no MPI and one build
/// serves any site's. An MPI has Open MPI's binary interface, where a handle is a pointer, or
/// MPICH's, where it is an int. On x86-64 a Handle that starts at 0 can stand for either.
struct MpiLibrary {
  using Handle = std::uintptr_t;

  static constexpr int kThreadSerialized = 2;
  static constexpr int kLongestError = 1024;

  Handle world, errors_return, sum, character, int32, float32, float64;
  Handle in_place, status_ignore;

  int (*init_thread)(int*, char***, int, int*);
  int (*finalize)();
  int (*abort)(Handle, int);
  int (*error_string)(int, char*, int*);
  int (*comm_rank)(Handle, int*);
  int (*comm_size)(Handle, int*);
  int (*comm_set_errhandler)(Handle, Handle);
  int (*comm_split)(Handle, int, int, Handle*);
  int (*comm_free)(Handle*);
  int (*test)(Handle*, int*, Handle);
  int (*ibarrier)(Handle, Handle*);
  int (*ibcast)(void*, int, Handle, int, Handle, Handle*);
  int (*iallreduce)(Handle, void*, int, Handle, Handle, Handle, Handle*);
  int (*iallgather)(const void*, int, Handle, void*, int, Handle, Handle, Handle*);
  int (*iallgatherv)(const void*, int, Handle, void*, const int*, const int*, Handle, Handle,
                     Handle*);
};

/// Loads $POSWEEP_MPI_LIBRARY, or else the library that suits the launcher. Throws an InputError.
MpiLibrary load_mpi();

}  // namespace posweep
