posweep_test(datasets posweep_datasets LibArchive::LibArchive PkgConfig::zstd)
