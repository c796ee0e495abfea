//! What every user and every back end must get right.

use super::{assert_gates, desk, port, small_task};

#[test]
fn a_port_is_watched_and_its_database_is_read_and_put_back() {
    let desk = desk();
    let cases = [
        (port(&desk, "reference", ""), "", ""),
        (
            port(&desk, "importer", "import rest_framework"),
            "native_target",
            "the server loaded rest_framework",
        ),
    ];
    assert_gates(&desk, &small_task(&desk), "--candidate", &cases);
}
