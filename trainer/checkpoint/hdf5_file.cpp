#include "trainer/checkpoint/hdf5_file.h"

#include <fmt/format.h>
#include <hdf5.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

namespace posweep {
namespace {

constexpr hsize_t kChunkValues = hsize_t{1} << 18U;

struct Cause {
  std::string text = "unknown cause";
  bool of_system = false;
};

/// The innermost entry of HDF5's error stack; for a failed system call, the system's own words.
Cause innermost_cause() {
  Cause cause;
  const auto take_first = [](unsigned depth, const H5E_error2_t* error, void* into) -> herr_t {
    if (depth == 0 && error->desc != nullptr) {
      *static_cast<Cause*>(into) = {error->desc, error->maj_num == H5E_RESOURCE};
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &cause);
  constexpr std::string_view kSystem = "error message = '";
  if (const auto start = cause.text.find(kSystem); start != std::string::npos) {
    const std::string rest = cause.text.substr(start + kSystem.size());
    return {rest.substr(0, rest.find('\'')), true};
  }
  return cause;
}

}  // namespace

class Hdf5File::Handle {
 public:
  Handle(const Hdf5File& file, hid_t id, const std::string& what) : id_(file.checked(id, what)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (id_ >= 0) {
      H5Idec_ref(id_);
    }
  }

  hid_t operator*() const { return id_; }
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

std::int64_t Hdf5File::checked(std::int64_t result, const std::string& what) const {
  if (result >= 0) {
    return result;
  }
  const Cause cause = innermost_cause();
  if (mode_ == Mode::read && !cause.of_system) {
    throw DamagedFile(fmt::format("{} is damaged ({}: {})", path_.string(), what, cause.text));
  }
  throw std::runtime_error(fmt::format("cannot {} {}: {}", mode_ == Mode::read ? "read" : "write",
                                       path_.string(), cause.text));
}

Hdf5File::Hdf5File(std::filesystem::path path, Mode mode) : path_(std::move(path)), mode_(mode) {
  H5dont_atexit();  // its clean-up can crash on a file whose writing failed
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Handle access(*this, H5Pcreate(H5P_FILE_ACCESS), "opening");
  checked(H5Pset_file_locking(*access, false, true), "opening");
  // The 1.10 format is the first whose indexes have checksums.
  checked(H5Pset_libver_bounds(*access, H5F_LIBVER_V110,
                               mode == Mode::read ? H5F_LIBVER_LATEST : H5F_LIBVER_V110),
          "opening");
  file_ =
      checked(mode == Mode::read ? H5Fopen(path_.c_str(), H5F_ACC_RDONLY, *access)
                                 : H5Fcreate(path_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access),
              "opening");
}

Hdf5File::~Hdf5File() {
  if (file_ >= 0) {
    H5Fclose(file_);
  }
}

void Hdf5File::close() { checked(H5Fclose(std::exchange(file_, -1)), "closing"); }

void Hdf5File::write_attribute(const std::string& group, const std::string& name, std::int64_t type,
                               const void* value) {
  const Handle space(*this, H5Screate(H5S_SCALAR), name);
  const Handle attribute(*this,
                         H5Acreate_by_name(file_, group.c_str(), name.c_str(), type, *space,
                                           H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                         name);
  checked(H5Awrite(*attribute, type, value), name);
}

/// Writes a fixed-length string, since HDF5 keeps variable-length ones in a heap with no checksum.
void Hdf5File::write_text(const std::string& name, const std::string& text,
                          const std::string& group) {
  const Handle type(*this, H5Tcopy(H5T_C_S1), name);
  checked(H5Tset_size(*type, text.size() + 1), name);
  checked(H5Tset_cset(*type, H5T_CSET_UTF8), name);
  write_attribute(group, name, *type, text.c_str());
}

void Hdf5File::write_integer(const std::string& name, std::int64_t value) {
  write_attribute("/", name, H5T_NATIVE_INT64, &value);
}

std::string Hdf5File::read_text(const std::string& name) const {
  const Handle attribute(*this, H5Aopen(file_, name.c_str(), H5P_DEFAULT), name);
  const Handle type(*this, H5Aget_type(*attribute), name);
  check_scalar(*attribute, H5Tget_class(*type) == H5T_STRING, name);
  if (H5Tis_variable_str(*type) > 0) {  // as h5py writes it
    char* held = nullptr;
    checked(H5Aread(*attribute, *type, static_cast<void*>(&held)), name);
    const std::unique_ptr<char, herr_t (*)(void*)> owner(held, H5free_memory);
    return held == nullptr ? "" : held;
  }
  std::string text(H5Tget_size(*type), '\0');
  checked(H5Aread(*attribute, *type, text.data()), name);
  return text.substr(0, text.find('\0'));
}

std::int64_t Hdf5File::read_integer(const std::string& name) const {
  const Handle attribute(*this, H5Aopen(file_, name.c_str(), H5P_DEFAULT), name);
  const Handle type(*this, H5Aget_type(*attribute), name);
  check_scalar(*attribute, H5Tget_class(*type) == H5T_INTEGER, name);
  std::int64_t value = 0;
  checked(H5Aread(*attribute, H5T_NATIVE_INT64, &value), name);
  return value;
}

void Hdf5File::check_scalar(std::int64_t attribute, bool of_right_type,
                            const std::string& name) const {
  const Handle space(*this, H5Aget_space(attribute), name);
  if (!of_right_type || H5Sget_simple_extent_npoints(*space) != 1) {
    throw DamagedFile(fmt::format("{}: the attribute {} has the wrong type", path_.string(), name));
  }
}

void Hdf5File::write(const std::string& name, const std::vector<std::int64_t>& shape,
                     const float* values) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  const int rank = static_cast<int>(sizes.size());
  const Handle space(*this, H5Screate_simple(rank, sizes.data(), nullptr), name);
  // Split the rows into near-equal chunks, since a partly filled last chunk is stored at full size.
  std::vector<hsize_t> chunk = sizes;
  const hsize_t chunks = (H5Sget_simple_extent_npoints(*space) / kChunkValues) + 1;
  chunk.at(0) = (sizes.at(0) + chunks - 1) / chunks;

  const Handle links(*this, H5Pcreate(H5P_LINK_CREATE), name);
  checked(H5Pset_create_intermediate_group(*links, 1), name);
  const Handle storage(*this, H5Pcreate(H5P_DATASET_CREATE), name);
  checked(H5Pset_chunk(*storage, rank, chunk.data()), name);
  checked(H5Pset_fletcher32(*storage), name);
  Handle dataset(
      *this, H5Dcreate2(file_, name.c_str(), H5T_IEEE_F32LE, *space, *links, *storage, H5P_DEFAULT),
      name);
  checked(H5Dwrite(*dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), name);
  checked(H5Dclose(dataset.release()), name);  // writes the chunks that it still holds
}

void Hdf5File::read(const std::string& name, const std::vector<std::int64_t>& shape,
                    float* values) const {
  const Handle dataset(*this, H5Dopen2(file_, name.c_str(), H5P_DEFAULT), name);
  const Handle space(*this, H5Dget_space(*dataset), name);
  std::vector<hsize_t> sizes(checked(H5Sget_simple_extent_ndims(*space), name));
  checked(H5Sget_simple_extent_dims(*space, sizes.data(), nullptr), name);
  if (sizes != std::vector<hsize_t>(shape.begin(), shape.end())) {
    throw DamagedFile(
        fmt::format("{}: {} has another shape than the model's", path_.string(), name));
  }
  checked(H5Dread(*dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), name);
}

}  // namespace posweep
