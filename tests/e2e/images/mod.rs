//! `examroom image`.

mod commands;
