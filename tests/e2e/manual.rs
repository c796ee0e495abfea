//! Completions and man pages.

use crate::kit::{Desk, Invoke, assert_has, names, read};

#[test]
fn bash_completes_the_commands_and_a_suites_flags() {
    let desk = Desk::new();
    let script = desk.write("completions", desk.examroom(&["completions", "bash"]).ok().stdout);
    let complete = |words: &str| {
        let ask = "COMP_WORDS=(examroom \"$@\"); COMP_CWORD=$#; _examroom examroom \"${@: -1}\"; echo \"${COMPREPLY[@]}\"";
        desk.program("bash")
            .args(["-c", &format!("source {script}; {ask}"), "bash"])
            .args(words.split(' '))
            .run()
            .ok()
            .stdout
    };
    assert_eq!(complete("vi"), "view\n");
    assert_eq!(complete("java task --gold"), "--golden\n");
    desk.examroom(&["completions", "zsh"]).ok().prints("#compdef examroom");
    desk.examroom(&["completions", "fish"]).ok().prints("older-than");
}

#[test]
fn each_command_has_a_man_page() {
    let desk = Desk::new();
    desk.examroom(&["man"]).ok().prints(".TH examroom 1");
    desk.examroom(&["man", "--out", "man1"]).ok();
    let (pages, help) = (names(desk.path("project/man1")), desk.examroom(&["--help"]).ok().stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands = Vec::from_iter(
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()),
    );
    assert!(commands.len() > 25, "{commands:?}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert!(pages.contains(&format!("examroom-{command}.1")), "{command} in {pages:?}");
    }
    assert_has(&read(desk.path("project/man1/examroom-audit-verify.1")), "PEM file");
}
