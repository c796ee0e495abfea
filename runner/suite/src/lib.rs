//! The interface between the runner and a benchmark suite.
