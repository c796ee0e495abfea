//! A small change in a large tree, from the copy to the patch.

use crate::desk::{Desk, race, run};

const CHANGE: &str = "for n in $(seq 0 49); do echo changed >> d$n/d1/f1; done
                      for n in $(seq 0 9); do echo new > d$n/d2/new; done; rm d[0-9]/d3/f3";

pub(crate) fn measure(desk: &Desk) {
    for n in 0..20_000u64 {
        let line = |line: u64| {
            format!(
                "line {line} has the value {:016x}\n",
                (n << 8 | line).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            )
        };
        desk.write(
            &format!("project/d{}/d{}/f{}", n / 400, n / 20 % 20, n % 20),
            &String::from_iter((0..100).map(line)),
        );
    }
    let commit = "git -c user.name=bench -c user.email=bench@localhost -c gc.auto=0 commit -qm base";
    run(desk.shell(&format!("git init -q; git add .; {commit}; git gc -q")));

    // Neither pays for writing out what the other left.
    let settled = |command| {
        run(desk.program(&["sync"]));
        command
    };
    let copy = |round| {
        let diff = "git add -A; git diff --cached > ../patch";
        settled(desk.shell(&format!("cp -a . ../copy{round}; cd ../copy{round}; {CHANGE}; {diff}")))
    };
    let room = |_| settled(desk.examroom(&["run", "--", "sh", "-ec", CHANGE]));
    race("70 changes in 20,000 files", 7, &[("`cp -a` and `git diff`", &copy), ("examroom", &room)]);
    for patch in [run(desk.shell("cat ../patch")), run(desk.examroom(&["diff"]))] {
        assert_eq!(patch.matches("diff --git").count(), 70);
    }
}
