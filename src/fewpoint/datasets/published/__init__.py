"""The public data sets behind the benchmarks, in the layouts that they are published in."""
