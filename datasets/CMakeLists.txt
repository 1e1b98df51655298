posweep_library(datasets)
target_link_libraries(posweep_datasets PUBLIC posweep_support PRIVATE PkgConfig::utf8proc)
