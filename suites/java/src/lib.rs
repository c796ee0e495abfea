//! The Java 8 to 17 migration suite.
