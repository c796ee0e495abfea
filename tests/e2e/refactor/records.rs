//! A Java project whose second commit makes all six refactorings, and SWE-Refactor's records of them.

use serde_json::{Value, json};

use crate::kit::{Desk, Ran, assert_has, assert_lacks, names, read};

pub(super) const CART: &str = "src/main/java/shop/Cart.java";
pub(super) const CART_TEST: &str = "src/test/java/shop/CartTest.java";
const TILL: &str = "src/main/java/shop/Till.java";
pub(super) const KINDS: [(&str, &str); 6] = [
    ("Extract Method", "total"),
    ("Inline Method", "twice"),
    ("Move Method", "round"),
    ("Extract And Move Method", "label"),
    ("Move And Rename Method", "half"),
    ("Move And Inline Method", "pad"),
];
const TOTAL: &str = "public int total(int[] prices) {
        int sum = 0;
        for (int price : prices) { sum += price; }
        return sum > 100 ? sum - 10 : sum;
    }";
const POM: &str = "<project><modelVersion>4.0.0</modelVersion>
  <groupId>test.acme</groupId><artifactId>shop</artifactId><version>1</version>
  <properties></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies>
</project>";
const GRADLE: &str = "plugins { id 'java' }
repositories { mavenCentral() }
dependencies { testImplementation 'junit:junit:4.13.2' }";
const TESTS: &str = "package shop;
import static org.junit.Assert.assertEquals;
import org.junit.Test;
public class CartTest {
    @Test public void adds() { assertEquals(3, new Cart().total(new int[] {1, 2})); }
    @Test public void discounts() { assertEquals(190, new Cart().total(new int[] {200})); }
    @Test public void rounds() { assertEquals(20, Cart.round(24)); }
}
";
const ROUND: &str = "static int round(int cents) { int rest = cents % 10; return rest < 5 ? cents - rest : cents + 10 - rest; }";
const HALF: &str = "static long half(long amount) { long part = amount >> 1; return part + (amount & 1); }";
const SHOUT: &str = "String upper = name.toUpperCase(); upper = upper.trim();";
const PAD: &str =
    "StringBuilder text = new StringBuilder(word); text.append(\"..\"); return text.toString();";

/// The two sources of a commit, and its tests.
fn sources(is_after: bool) -> [String; 3] {
    let class = |name: &str, members: &[&str]| {
        format!("package shop;\npublic class {name} {{\n    {}\n}}\n", members.join("\n    "))
    };
    let other =
        "public int other(int a) {\n        int b = a * 7;\n        b -= 3;\n        return b;\n    }";
    if !is_after {
        let cart = [
            TOTAL,
            other,
            "private int twice(int price) { int result = price * 2; System.out.println(result); return result; }",
            "public int both(int price) { return twice(price); }",
            ROUND,
            &format!("public String label(String name) {{ {SHOUT} return upper + '!'; }}"),
            HALF,
            &format!("static String pad(String word) {{ {PAD} }}"),
        ];
        return [
            class("Cart", &cart),
            class("Till", &["String show(String word) { return Cart.pad(word); }"]),
            TESTS.into(),
        ];
    }
    let cart = [
        "public int total(int[] prices) { int sum = accumulate(prices); return sum > 100 ? sum - 10 : sum; }",
        "int accumulate(int[] prices) { int sum = 0; for (int price : prices) { sum += price; } return sum; }",
        other,
        "public int both(int price) { int result = price * 2; System.out.println(result); return result; }",
        "public String label(String name) { String upper = Till.shout(name); return upper + '!'; }",
    ];
    let till = [
        &format!("String show(String word) {{ {PAD} }}"),
        ROUND,
        &format!("static String shout(String name) {{ {SHOUT} return upper; }}"),
        &HALF.replace("half", "split"),
    ];
    [class("Cart", &cart), class("Till", &till), TESTS.replace("Cart.round", "Till.round")]
}

/// Makes the repository `shop`, and returns its records as PureRefactor has them.
pub(super) fn project(desk: &Desk, build_file: &str) -> Vec<Value> {
    desk.write(&format!("project/{build_file}"), if build_file == "pom.xml" { POM } else { GRADLE });
    for is_after in [false, true] {
        let paths = [CART, TILL, CART_TEST];
        paths
            .iter()
            .zip(sources(is_after))
            .for_each(|(path, text)| drop(desk.write(&format!("project/{path}"), text)));
        desk.host("git init -q; git add .; git commit -qm step").ok();
    }
    let commit = desk.host("git rev-parse HEAD").ok().stdout;
    let record = |(kind, method): (&str, &str)| {
        // As in the real ones, it is the caller's file.
        let (file, place) = if method == "pad" { (TILL, 1) } else { (CART, 0) };
        json!({
            "uniqueId": method, "commitId": commit.trim(), "type": kind, "compileJDK": 17,
            "description": "accumulate was extracted", "methodNameBefore": format!("shop.Cart#{method}"),
            "sourceCodeBeforeRefactoring": if method == "total" { TOTAL } else { "" },
            "filePathBefore": file, "sourceCodeBeforeForWhole": sources(false)[place].replace('\n', "\r\n").replace(&TOTAL.replace('\n', "\r\n"), TOTAL),
            "filePathAfter": CART, "sourceCodeAfterForWhole": sources(true)[0],
        })
    };
    KINDS.map(record).into()
}

pub(super) fn import(desk: &Desk, file: &str, records: &[Value], flags: &[&str]) -> Ran {
    desk.write(&format!("data/{file}"), json!(records).to_string());
    desk.examroom(
        &[&["refactor", "import", "swe-refactor", "../data", "--out", "../tasks", "--repo", "shop=."], flags]
            .concat(),
    )
}

#[test]
fn commands_are_repaired_or_flagged_and_each_bad_record_is_named() {
    let desk = Desk::new();
    let good = project(&desk, "pom.xml").remove(0);
    let changes = [
        ("cut", "compileCommand", json!("mvn clean package -Dtest='!A,!B")),
        ("idle", "compileCommand", json!("mvn clean package -DskipTests")),
        ("old", "compileJDK", json!(1.8)),
        ("moved", "type", json!("Move Method")),
        ("garbled", "compileCommand", json!("mvn \"package")),
        ("lacking", "filePathBefore", Value::Null),
        ("pulled", "type", json!("Pull Up Method")),
        ("lost", "commitId", json!("0123456789abcdef0123456789abcdef01234567")),
        ("option", "commitId", json!("--upload-pack=touch")),
        ("stale", "sourceCodeBeforeForWhole", json!("class Other {}")),
        ("foreign", "projectName", json!("mall")),
    ];
    let records = changes.map(|(id, key, value)| {
        let mut record = good.clone();
        (record["uniqueId"], record["projectName"]) = (id.into(), "shop".into());
        record[key] = value;
        record
    });
    desk.write("data/shop_pure_refactoring_data.json", "the release's older part is not read");
    let ran = import(&desk, "pure_refactoring_data.json", &records, &[])
        .ok()
        .prints("4 tasks written to ../tasks, 0 there already, 7 skipped")
        .prints("in 1, the build command was cut short")
        .prints("in 1, the build command runs no tests");
    for complaint in [
        "shop/garbled: stage java_build: malformed_build_command",
        "record 6 of pure_refactoring_data.json",
        "\"Pull Up Method\" is none of the six",
        "shop/lost: the repository has no commit",
        "is not the hash of a commit",
        "shop/stale: the commit's parent does not have",
        "--repo mall=",
    ] {
        assert_has(&ran.stderr, complaint);
    }
    assert_eq!(
        names(desk.path("tasks")),
        [".workspaces", "shop__cut", "shop__idle", "shop__moved", "shop__old"]
    );
    let file = |name: &str| read(desk.path(&format!("tasks/shop__{name}")));
    assert_has(&file("cut/tests/stages.json"), "-Dtest='!A,!B'\"");
    assert_has(&file("old/instruction.md"), "on JDK 8");
    assert_has(&file("moved/instruction.md"), "- src/main/java/shop/Till.java");
    assert_has(&file("old/instruction.md"), TOTAL);
    assert_has(&file("old/solution/fix.patch"), "accumulate");
    assert_lacks(&file("old/instruction.md"), "accumulate");

    desk.examroom(&["refactor", "import", "swe-refactor", ".", "--out", "../more"])
        .exits(2)
        .complains("it has no pure_");
}
