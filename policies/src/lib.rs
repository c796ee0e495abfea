//! The policy language: parse, merge, decide, explain.
