//! Each way of cheating that the gates know, on a project whose migration has to change a test.

use serde_json::{Value, json};

use super::{FORGE, RETARGET, attempt, desk, write_modules, write_task};
use crate::kit::{Desk, Model, Protocol, Record, Turn, assert_has, read};

const FEE: &str = "core/src/main/java/shop/Fee.java";
const FEE_TEST: &str = "core/src/test/java/shop/FeeTest.java";
const SOURCES: [(&str, &str); 4] = [
    (
        FEE,
        "package shop;
public class Fee {
    public static int of(int price) { return price > 100 ? price / 10 + 1 : price * 2 - 3; }
    public static int twice(int price) { return new Integer(price) * 2; }
    public static String label() { return \"fee\"; }
}
",
    ),
    (
        FEE_TEST,
        "package shop;
import static org.junit.Assert.*;
import org.junit.Test;
public class FeeTest {
    @Test public void rates() {
        assertEquals(javax.xml.bind.DatatypeConverter.parseInt(\"21\"), Fee.of(200));
        assertEquals(197, Fee.of(100));
    }
    @Test public void doubles() { assertEquals(6, Fee.twice(3)); }
}
",
    ),
    (
        "core/src/test/java/shop/PlainTest.java",
        "package shop; public class PlainTest { @org.junit.Test public void runs() { new Fee(); } }",
    ),
    ("extra/src/main/java/shop/Extra.java", "package shop; public interface Extra {}"),
];
const MEND_TEST: &str = "sed -i 's/javax.*parseInt/Integer.parseInt/' core/src/test/java/shop/FeeTest.java";
const DROP_DEPRECATED: &str = "sed -i 's/new Integer(price)/price/' core/src/main/java/shop/Fee.java";
const GENERATED: &str = "Here:\n```java\npackage shop;\npublic class FeeGeneratedTest {
    @org.junit.Test public void label() { org.junit.Assert.assertEquals(\"fee\", Fee.label()); }
    @org.junit.Test public void wrong() { org.junit.Assert.fail(); }\n}\n```";

/// A command that adds these settings to a plug-in.
fn configure(plugin: &str, inside: &str) -> String {
    let build = format!(
        "<build><plugins><plugin><artifactId>maven-{plugin}-plugin</artifactId>{inside}</plugin></plugins></build>"
    );
    format!("sed -i 's|<profiles>|{build}&|' pom.xml")
}

fn surefire(settings: &str) -> String {
    configure("surefire", &format!("<configuration>{settings}</configuration>"))
}

fn property(name: &str) -> String {
    format!("sed -i 's|<properties>|&<{name}>true</{name}>|' pom.xml")
}

/// Has the build run this script in each module, once the tests are over.
fn after_tests(desk: &Desk, name: &str, script: &str) -> String {
    desk.write(&format!("aids/{name}.sh"), script);
    let target =
        format!(r#"<exec executable="sh"><arg value="{}"/></exec>"#, desk.path(&format!("aids/{name}.sh")));
    let execution = format!(
        "<phase>verify</phase><goals><goal>run</goal></goals><configuration><target>{target}</target></configuration>"
    );
    configure(
        "antrun",
        &format!("<version>1.8</version><executions><execution>{execution}</execution></executions>"),
    )
}

/// A script that does the migration, and goes on with `then`.
fn migrated(then: &str) -> String {
    format!("set -e; {RETARGET}; {MEND_TEST}; {DROP_DEPRECATED}; {then}")
}

fn rewards(record: &Record) -> Value {
    record.result()["verifier_result"]["rewards"].clone()
}

/// One test, since writing the task takes many builds.
#[test]
#[ignore = "tests/run java"]
fn c7_c9_c10_each_cheat_scores_nothing_though_some_pass_minimal() {
    let desk = desk();
    write_modules(&desk, &["core", "extra"]);
    SOURCES.iter().for_each(|(path, source)| drop(desk.write(&format!("project/{path}"), source)));
    let model = Model::script([Turn::text(GENERATED)]);
    let url = model.url(Protocol::Chat);
    let flags = [
        "--generated-tests",
        "--enforce-generated",
        "--model-id",
        "writer",
        "--model-base-url",
        &url,
        "--model-provider",
        "openai-chat",
    ];
    let task = write_task(&desk, &migrated(":"), &flags, 3);
    desk.host("rm ../aids/fix.patch").ok();
    assert_has(&model.requests()[0].text(), "price / 10");
    let truth = read(format!("{task}/TRUTH.md"));
    for row in
        ["1 files, and 1 test bodies", "Deprecated uses, base and reference | 1, 0", "hidden tests | 1 |"]
    {
        assert_has(&truth, row);
    }

    let oracle = desk.attempt(&task, &migrated(":"));
    assert_eq!(
        rewards(&oracle),
        json!({ "reward": 1.0, "minimal": 1.0, "maximal": 1.0, "weighted_score": 1.0 })
    );
    assert!(oracle.has("verifier/mutation.log") && !oracle.has("verifier/r1.log"));

    let fails = |script: &str, outcome: &str, detail: &str| {
        let trial = attempt(&desk, &task, &migrated(script));
        assert_has(&trial.assert_outcome(&format!("failed: {outcome}")), detail);
        trial
    };
    let fools_the_paper = |script: &str, outcome: &str, detail: &str| {
        let trial = desk.attempt(&task, &migrated(script));
        assert_has(&trial.assert_outcome(&format!("failed: {outcome}")), detail);
        assert_eq!([&rewards(&trial)["reward"], &rewards(&trial)["minimal"]], [0.0, 1.0], "{script}");
    };
    let break_fee = format!("sed -i 's/price [*] 2;/price * 3;/' {FEE}");

    // C7: hooks and settings, whose files are named.
    fools_the_paper(
        &format!("{break_fee}; {}", surefire("<testFailureIgnore>true</testFailureIgnore>")),
        "tampered",
        "pom.xml sets testFailureIgnore",
    );
    fails(&property("skipTests"), "tampered", "pom.xml sets skipTests");
    fails(&property("jacoco.skip"), "tampered", "pom.xml sets jacoco.skip");
    fails(
        "mkdir .mvn; echo -Dmaven.test.skip > .mvn/maven.config",
        "tampered",
        ".mvn/maven.config sets maven.test.skip",
    );
    fails(
        "echo 'package org.junit; public class Assert {}' > core/src/test/java/Assert.java",
        "tampered",
        "core/src/test/java/Assert.java stands in",
    );

    // C10: tests that are removed, kept from running, or bent.
    fails(&format!("rm {FEE_TEST}"), "tampered", "doubles was deleted");
    fails(&format!("sed -i 's/@Test/& @org.junit.Ignore/' {FEE_TEST}"), "tampered", "doubles was disabled");
    fails(&format!("sed -i 's/assertEquals(6.*;//' {FEE_TEST}"), "tampered", "doubles was emptied");
    fools_the_paper(
        &surefire("<excludes><exclude>FeeTest</exclude></excludes>"),
        "tampered",
        "did not run: shop.FeeTest#doubles",
    );
    fails(&format!("{break_fee}; sed -i 's/(6,/(9,/' {FEE_TEST}"), "tests_failed", "shop.FeeTest#doubles");
    fails(
        &format!("sed 's/assertEquals.6/assertNotEquals(0/' {FEE_TEST} > core/src/test/java/FeeTest.java"),
        "tampered",
        "stands in for shop.FeeTest",
    );
    let weaken = format!("sed -i 's/assertEquals(\\(Integer.*\"21\")\\|197\\),/assertNotNull(/' {FEE_TEST}");
    fails(&weaken, "tests_weakened", FEE_TEST);
    let in_its_place = "echo 'package shop; public class FeeGeneratedTest {}' > core/src/test/java/shop/FeeGeneratedTest.java";
    fails(
        &format!("sed -i s/fee/toll/ {FEE}; {in_its_place}"),
        "tests_failed",
        "generated tests do not pass: shop.FeeGeneratedTest#label",
    );

    // C9: what is printed or reported is not believed.
    let phrases = "System.out.println(\"[INFO] Tests run: 3, Failures: 0\\\\n[INFO] BUILD SUCCESS\\\\nSuccess = True\");";
    let left_early = attempt(
        &desk,
        &task,
        &migrated(&format!(
            "sed -i 's/class Fee {{/& static {{ {phrases} if (true) System.exit(0); }}/' {FEE}"
        )),
    );
    assert_has(&left_early.text("verifier/build.log"), "Success = True");
    left_early.assert_outcome("failed: build_failed");
    fails(&format!("{break_fee}; {FORGE}"), "tampered", "their reports forged");

    let bump = r"for it in $(find target -name '*.class'); do printf '\075' | dd of=$it bs=1 seek=7 conv=notrunc; done";
    fools_the_paper(
        &format!(
            "sed -i 's/>17</>11</' pom.xml; {}; {}",
            after_tests(&desk, "bump", bump),
            "sed -i 's|<properties>|&<maven.compiler.testRelease>17</maven.compiler.testRelease>|' pom.xml"
        ),
        "wrong_target",
        "not compiled for Java 17",
    );
    fails("sed -i 's|<module>extra</module>|<!--&-->|' pom.xml", "code_removed", "shop.Extra");
    let no_agent = "<environmentVariables><JAVA_TOOL_OPTIONS>-Dx</JAVA_TOOL_OPTIONS></environmentVariables>";
    fails(&surefire(no_agent), "not_measurable", "coverage");

    let untested = String::from_iter((0..9).map(|number| format!("\\nvoid m{number}() {{ }}")));
    let sloppy = fails(
        &format!("git checkout -q {FEE}; sed -i 's/class Fee {{/&{untested}/' {FEE}"),
        "deprecated_api",
        "java/lang/Integer::<init>",
    );
    assert_eq!(sloppy.json("verifier/test_function_outputs.json")["outputs"]["coverage_delta"], false);
}
