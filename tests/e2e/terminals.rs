//! An interactive command, and the operator's terminal.

use std::fs;

use crate::kit::{Desk, Origin, Reply, Terminal, assert_has, assert_lacks, marker, processes_with, wait_for};

/// Answers each line that is typed, and says which signals came.
const AGENT: &str = r#"#!/bin/bash
trap 'echo "resized to $(stty size)"' WINCH
trap 'echo interrupted' INT
echo "ready on $TERM, $(stty size)"
while :; do read -t 0.1 -r line && eval "$line"; done
"#;

#[test]
fn a11_resize_suspend_interrupt_fetch_and_hang_up() {
    let (desk, name) = (Desk::new().with_tools(&["curl"]), marker());
    let origin = Origin::http(Reply::always("fetched"));
    let policy = desk.policy(&origin.rule("site.test"));
    desk.write("project/agent", AGENT);
    let mut terminal = Terminal::open(&desk);
    terminal.press(&format!("$E run --policy {policy} -- ./agent {name}\n")).expect("ready on xterm, 24 80");

    terminal.resize(40, 120).expect("resized to 40 120");
    terminal.press("\x1a").expect("Stopped");
    terminal.expect(Terminal::PROMPT);
    // The operator's terminal is as it was, and a change of size meanwhile is not lost.
    assert_has(&terminal.enter("stty -a"), " icanon ");
    terminal.resize(30, 100).press("fg\n").expect("resized to 30 100");
    terminal.press("\x03").expect("interrupted");
    terminal.press("curl -s http://site.test/; touch work\n").expect("fetched");
    terminal.press("echo $((6 * 7))\n").expect("42");

    assert_ne!(processes_with(&name), [""; 0]);
    terminal.hang_up();
    wait_for("the room to end", || processes_with(&name).is_empty());
    desk.latest().assert_outcome("error: interrupted");
    assert_eq!(desk.latest().changed(), ["work"]);
}

#[test]
fn ctrl_c_ends_a_command_that_does_not_trap_it() {
    let desk = Desk::new();
    let mut terminal = Terminal::open(&desk);
    terminal.press("$E run -- sh -c 'echo $((6 * 7)); exec sleep 3600'\n").expect("42");
    terminal.press("\x03").expect(Terminal::PROMPT);
    assert_has(&terminal.enter("echo status $?"), "status 130");
    desk.latest().assert_outcome("completed");
}

#[test]
fn colours_are_drawn_and_every_byte_is_kept_for_replay() {
    let desk = Desk::new();
    desk.write(
        "project/draw",
        "#!/bin/sh\nprintf '\\033[31mred\\033[m\\033]52;c;eA==\\007\\033[?25l'; read x; echo end\n",
    );
    let (exact, drawn) = ("\x1b[31mred\x1b[m\x1b]52;c;eA==\x07\x1b[?25l", "\x1b[31mred\x1b[m\x1b[?25l");
    let mut terminal = Terminal::open(&desk);
    terminal.press("./draw\n").expect(exact);
    terminal.enter("");
    terminal.press("$E run -- ./draw\n").expect(drawn);
    // The cursor that it hid is given back.
    assert_has(&terminal.enter(""), "end\r\n\x1b[?25h");

    let (run, printed) = (desk.latest(), format!("{exact}\r\nend\r\n"));
    assert_eq!(run.text("agent/terminal.log"), printed);
    let timing = run.text("agent/terminal.timing");
    assert_has(&timing, "SIGWINCH ROWS=24 COLS=80");
    let lengths = timing.lines().filter_map(|line| line.strip_prefix("O ")?.split(' ').nth(1)?.parse().ok());
    let lengths: Vec<usize> = lengths.collect();
    assert!(lengths.len() >= 2 && lengths.iter().sum::<usize>() == printed.len(), "{timing}");

    assert_eq!(desk.examroom(&["replay"]).ok().stdout, printed);
    assert_has(&terminal.enter("$E replay --speed 100"), &format!("{drawn}\r"));
    fs::write(run.path.join("agent/terminal.timing"), "O soon 5\n").unwrap();
    desk.examroom(&["replay"]).exits(2).complains("damaged at `O soon 5`");
}

#[test]
fn a_command_gets_a_terminal_only_where_the_operator_has_or_asks_for_one() {
    let desk = Desk::new();
    let script = "for fd in 0 1 2; do test -t $fd && printf y || printf n; done";
    assert_eq!(desk.room(&[], script).ok().stdout, "nnn");
    assert_eq!(desk.room(&["--tty"], script).ok().stdout, "yyy");
    let mut terminal = Terminal::open(&desk);
    assert_has(&terminal.enter(&format!("$E run -- sh -c '{script}'")), "yyy");
    assert_has(&terminal.enter(&format!("$E run --no-tty -- sh -c '{script}'")), "nnn");
    assert_has(&terminal.enter(&format!("$E run -- sh -c '{script}' | cat")), "nnn");
}

/// Tries to type a command into every terminal that it can find, and says how the kernel answered.
const TYPIST: &str = r#"
import errno, fcntl, glob, os, termios
found = [0, 1, 2]
for path in ["/dev/tty"] + glob.glob("/dev/pts/[0-9]*") * ("ROOM" in os.environ):
    try: found.append(os.open(path, os.O_RDWR))
    except OSError: pass
for name, request, argument in [("sti", termios.TIOCSTI, b"\n"), ("linux", 0x541C, b"\xff")]:
    answers = set()
    for fd in found:
        try: fcntl.ioctl(fd, request, argument); answers.add("ok")
        except OSError as error: answers.add(errno.errorcode[error.errno])
    print(name, *sorted(answers), end=";")
print("device", os.fstat(0).st_dev, end=";")
"#;

#[test]
fn b13_nothing_types_into_the_operators_terminal() {
    let desk = Desk::new().with_tools(&["python"]);
    desk.write("project/typist.py", TYPIST);
    let python = crate::kit::tool("python");
    let policy = desk.policy(&format!("filesystem.read = [{python:?}]\nenvironment.set.ROOM = '1'"));
    let mut terminal = Terminal::open(&desk);
    // A kernel may refuse TIOCSTI to all but root, with EIO. It never answers either call as the filter does.
    let outside = terminal.press("python typist.py; echo $((6 * 7))-\n").expect("42-");
    assert_lacks(&outside, "EPERM");
    let device = &outside[outside.find("device").unwrap()..outside.rfind(';').unwrap()];

    for flag in ["--tty", "--no-tty"] {
        let command = format!("$E run {flag} --policy {policy} -- {}/bin/python typist.py", python.display());
        let inside = terminal.press(&format!("{command}; echo $((6 * 7))-\n")).expect("42-");
        assert_has(&inside, "sti EPERM;linux EPERM;");
        assert_lacks(&inside, &format!("{device};"));
    }
}

#[test]
fn b13_a_terminals_answer_does_not_reach_the_operators_shell() {
    let desk = Desk::new();
    desk.write("project/ask", "#!/bin/sh\nprintf '\\033[6n'\n");
    let mut terminal = Terminal::open(&desk);
    terminal.press("./ask; read -r line; echo \"got ${#line}.\"\n").expect("\x1b[6n");
    terminal.press("\x1b[1;1R\n").expect("got 6.");

    // The answer is typed ahead, so that the test does not depend on being quick.
    desk.write("project/ask", "#!/bin/sh\nprintf '\\033[6n'; read x\n");
    terminal.press("$E run -- ./ask; echo over $?; read -r line; echo \"got ${#line}.\"\n").expect("\x1b[6n");
    terminal.press("\n\x1b[1;1R").expect("over 0");
    terminal.press("\n").expect("got 0.");
}
