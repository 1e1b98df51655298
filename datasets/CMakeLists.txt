option(POSWEEP_DOWNLOADS "Download datasets, if libcurl is found" ON)

find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
find_package(LibArchive REQUIRED GLOBAL)

posweep_library(datasets EXCLUDE "http(_absent)?\\.cpp$")
target_link_libraries(posweep_datasets
  PUBLIC posweep_support
  PRIVATE PkgConfig::utf8proc PkgConfig::zstd simdjson::simdjson ZLIB::ZLIB LibArchive::LibArchive)

if(POSWEEP_DOWNLOADS)
  find_package(CURL 7.66 GLOBAL)
endif()
if(POSWEEP_DOWNLOADS AND CURL_FOUND)
  target_sources(posweep_datasets PRIVATE download/http.cpp)
  target_link_libraries(posweep_datasets PRIVATE CURL::libcurl)
else()
  target_sources(posweep_datasets PRIVATE download/http_absent.cpp)
endif()
