//! `examroom init` drafts a policy that works as it stands.

use crate::kit::{Desk, assert_has, assert_lacks, marker, read};

#[test]
fn the_draft_runs_the_projects_tools_and_hides_its_secrets() {
    let (desk, secret) = (Desk::new().with_toolchains().with_shared_store(), marker());
    let pom = "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
        <parent><groupId>org.apache</groupId><artifactId>apache</artifactId><version>21</version></parent>
        <properties><maven.compiler.target>1.8</maven.compiler.target></properties></project>";
    desk.write("project/pom.xml", pom);
    desk.write("project/web/package.json", r#"{"scripts": {"test": "node -p 40+2"}}"#);
    desk.write("project/tools/requirements.txt", "");
    desk.write("project/.env", &secret);

    desk.examroom(&["init"]).ok().complains("examroom run --policy ./examroom.toml -- COMMAND");
    let work = "mvn -B -V validate; cd web; npm test; python3 -c 'print(\"py\" * 2)'; cat ../.env";
    let ran = desk.room(&["--policy", "./examroom.toml"], work).ok();
    let ran = ran.prints("Java version: 1.8").prints("BUILD SUCCESS").prints("\n42\n").prints("pypy");
    assert_lacks(&ran.stdout, &secret);
    assert_eq!(desk.latest().patch(), "");

    // A policy that merely lies in the project is not used.
    desk.room(&[], "cat .env").ok().prints(&secret);
}

#[test]
fn a_file_is_replaced_only_on_request() {
    let desk = Desk::new();
    let file = desk.write("project/examroom.toml", "mine");
    desk.examroom(&["init"]).exits(2).complains("--force");
    desk.examroom(&["init", "--output", "-"]).ok().prints("No build file was found");
    desk.examroom(&["init", "missing"]).exits(2).complains("cannot read the project's folder");
    desk.examroom(&["init", "--output", "missing/policy.toml"]).exits(2).complains("no folder that exists");
    assert_eq!(read(&file), "mine");

    desk.examroom(&["init", "--force"]).ok();
    assert_has(&read(&file), "version = 1");
    desk.room(&["--policy", &file], "echo works").ok().prints("works");
}
