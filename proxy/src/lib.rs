//! A room's only exit: names, TLS, HTTP rules, the package store and the audit log.
