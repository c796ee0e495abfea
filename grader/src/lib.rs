//! A task and a frozen patch in, a verdict out.
