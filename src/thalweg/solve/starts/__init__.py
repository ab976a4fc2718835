"""Many starts of one problem: in threads and SIMD lanes, and then merged into distinct minima."""
