//! What a room sends to its proxy. These parsers are private, so the checks lie beside them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| examroom_proxy::fuzzing::wire(bytes));
