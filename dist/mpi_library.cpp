#include "dist/mpi_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string>
#include <vector>

#include "support/errors.h"
#include "support/process.h"

namespace posweep {
namespace {

/// The MPI libraries to try, in order.
std::vector<std::string> library_names() {
  if (const std::string chosen = variable("POSWEEP_MPI_LIBRARY"); !chosen.empty()) {
    return {chosen};
  }
  // The mpirun of MPICH, and of Intel MPI and MVAPICH which derive from it, sets this one.
  if (!variable("MPI_LOCALRANKID").empty()) {
    return {"libmpi.so.12"};
  }
  const std::string installed = variable("POSWEEP_OPEN_MPI");  // the wheel's launcher knows where
  return {installed.empty() ? "libmpi.so.40" : installed, "libmpi.so.12"};
}

}  // namespace

MpiLibrary load_mpi() {
  std::string name;
  std::string failure;
  void* library = nullptr;
  for (const std::string& candidate : library_names()) {
    name = candidate;
    library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL);  // its plug-ins need its symbols
    if (library != nullptr) {
      break;
    }
    failure = failure.empty() ? ::dlerror() : failure;
  }
  if (library == nullptr) {
    throw InputError(fmt::format(
        "a launcher started several processes, but MPI does not load ({}); install posweep[mpi], "
        "load your site's MPI module, or set POSWEEP_MPI_LIBRARY to its libmpi.so",
        failure));
  }
  const auto find = [&]<typename Type>(Type& target, const char* symbol) {
    void* address = ::dlsym(library, symbol);
    if (address == nullptr) {
      throw InputError(
          fmt::format("{} has no {}, so it is no MPI that posweep can use", name, symbol));
    }
    target = reinterpret_cast<Type>(address);
  };
  // The values that MPICH's binary interface fixes, which Intel, Cray and MVAPICH share.
  MpiLibrary mpi{.world = 0x44000000,
                 .errors_return = 0x54000001,
                 .sum = 0x58000003,
                 .character = 0x4c000101,
                 .int32 = 0x4c000405,
                 .float32 = 0x4c00040a,
                 .float64 = 0x4c00080b,
                 .in_place = ~MpiLibrary::Handle{0},
                 .status_ignore = 1};
  if (::dlsym(library, "ompi_mpi_comm_world") != nullptr) {
    find(mpi.world, "ompi_mpi_comm_world");
    find(mpi.errors_return, "ompi_mpi_errors_return");
    find(mpi.sum, "ompi_mpi_op_sum");
    find(mpi.character, "ompi_mpi_char");
    find(mpi.int32, "ompi_mpi_int");
    find(mpi.float32, "ompi_mpi_float");
    find(mpi.float64, "ompi_mpi_double");
    mpi.in_place = 1;
    mpi.status_ignore = 0;
  }
  find(mpi.init_thread, "MPI_Init_thread");
  find(mpi.finalize, "MPI_Finalize");
  find(mpi.abort, "MPI_Abort");
  find(mpi.error_string, "MPI_Error_string");
  find(mpi.comm_rank, "MPI_Comm_rank");
  find(mpi.comm_size, "MPI_Comm_size");
  find(mpi.comm_set_errhandler, "MPI_Comm_set_errhandler");
  find(mpi.comm_split, "MPI_Comm_split");
  find(mpi.comm_free, "MPI_Comm_free");
  find(mpi.test, "MPI_Test");
  find(mpi.ibarrier, "MPI_Ibarrier");
  find(mpi.ibcast, "MPI_Ibcast");
  find(mpi.iallreduce, "MPI_Iallreduce");
  find(mpi.iallgather, "MPI_Iallgather");
  find(mpi.iallgatherv, "MPI_Iallgatherv");
  return mpi;
}

}  // namespace posweep
