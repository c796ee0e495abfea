//! Find toolchains on the host, or install them with no root.
