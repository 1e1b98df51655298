posweep_test(support posweep_support)
