//! Copy, compare, patch and remove file trees that may be hostile.
