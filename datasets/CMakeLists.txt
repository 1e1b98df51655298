option(POSWEEP_DOWNLOADS "Download datasets, if libcurl is found" ON)
option(POSWEEP_PARQUET "Read Parquet files, if Arrow's library is found" ON)

find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
find_package(LibArchive REQUIRED GLOBAL)

posweep_library(datasets EXCLUDE "parquet_module\\.cpp$|http(_absent)?\\.cpp$")
target_link_libraries(posweep_datasets
  PUBLIC posweep_support
  PRIVATE PkgConfig::utf8proc PkgConfig::zstd simdjson::simdjson ZLIB::ZLIB LibArchive::LibArchive
          ${CMAKE_DL_LIBS})

if(POSWEEP_DOWNLOADS)
  find_package(CURL 7.66 GLOBAL)
endif()
if(POSWEEP_DOWNLOADS AND CURL_FOUND)
  target_sources(posweep_datasets PRIVATE download/http.cpp)
  target_link_libraries(posweep_datasets PRIVATE CURL::libcurl)
else()
  target_sources(posweep_datasets PRIVATE download/http_absent.cpp)
endif()

# Arrow brings dozens of shared libraries. In a module of its own, they load only for Parquet files.
if(POSWEEP_PARQUET)
  pkg_check_modules(parquet QUIET IMPORTED_TARGET parquet)
endif()
if(POSWEEP_PARQUET AND parquet_FOUND)
  add_library(posweep_parquet MODULE formats/parquet_module.cpp)
  posweep_configure(posweep_parquet)
  target_link_libraries(posweep_parquet PRIVATE PkgConfig::parquet)
  set_target_properties(posweep_parquet PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS posweep_parquet LIBRARY DESTINATION lib)
  add_dependencies(posweep_datasets posweep_parquet)
  set_source_files_properties(formats/parquet.cpp PROPERTIES
    COMPILE_DEFINITIONS POSWEEP_BUILT_MODULE="${PROJECT_BINARY_DIR}/lib/libposweep_parquet.so")
endif()
