//! Files of prices.

use examroom_models::{Prices, Usage};

const TABLE: &str = "version = 1\n[models.'a/b']\ninput = 4\noutput = 20.0\ncached = 1\n";

#[test]
fn each_sort_of_token_has_its_price_and_a_saved_table_reads_the_same() {
    let prices = Prices::parse("p", &format!("\u{feff}{}", TABLE.replace('\n', "\r\n"))).unwrap();
    let usage =
        Usage { input: 700, output: 50, cached: Some(400), cache_write: Some(200), ..Usage::default() };
    assert_eq!(prices.of("a/b").unwrap().cost(&usage), (100 * 4 + 400 + 200 * 5 + 50 * 20) as f64 / 1e6);
    assert_eq!(Prices::parse("p", &serde_json::to_string(&prices).unwrap()), Ok(prices));
}

#[test]
fn a_mistake_is_named() {
    for (old, new, complaint) in [
        ("cached", "cache", "did you mean `cached`"),
        ("= 4", "= -4", "zero or more"),
        ("= 4", "= nan", "zero or more"),
        ("= 4", "= '$4'", "p:3:9"),
        ("output = 20.0", "", "`output`"),
        ("version = 1", "version = 2", "version = 1"),
        (TABLE, r#"{"data": []}"#, "no model's prices"),
    ] {
        let error = Prices::parse("p", &TABLE.replace(old, new)).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
