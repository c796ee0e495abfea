//! `examroom export --format zip`, `import` and `gc`.

use std::fs;

use crate::kit::{Desk, Task, names, read};

/// Copies `good.zip` to `bad.zip` with Python's own library, after running its argument on `members`.
const FORGE: &str = r#"
import hashlib, json, sys, warnings, zipfile
warnings.simplefilter("ignore")
good = zipfile.ZipFile("good.zip")
assert good.testzip() is None
members = [[name, good.read(name), 0o100644] for name in good.namelist() if name != "manifest.json"]
manifest, sign = json.loads(good.read("manifest.json")), True
exec(sys.argv[1])
if sign:
    files = {name: {"name": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()} for name, data, _ in members}
    manifest["files"] = list(files.values())
with zipfile.ZipFile("bad.zip", "w") as bad:
    for name, data, mode in members + [["manifest.json", json.dumps(manifest), 0o100644]] * bool(manifest):
        info = zipfile.ZipInfo(name)
        info.external_attr, info.compress_type = mode << 16, zipfile.ZIP_DEFLATED
        bad.writestr(info, data)
"#;

#[test]
fn an_archive_imports_whole_on_another_machine_and_no_room_sees_it() {
    let (here, there) = (Desk::new(), Desk::new());
    let task = here.task("task");
    let odd = r#"cd /logs/artifacts; head -c 30000000 /dev/zero > zeros; for name in 'a\\b' '%2e%2e' 'é\377\n'; do echo > "$(printf "x$name" 2> /dev/null)x"; done"#;
    let record = here.attempt(&task.dir, &format!("{}; {odd}", Task::SOLVE));
    assert_eq!(names(record.path.join("artifacts/logs/artifacts")).len(), 4);
    here.attempt(&task.dir, "true");
    let (zip, key) =
        (here.path("runs.zip"), here.write("key.pem", here.examroom(&["audit", "key"]).ok().stdout));
    let export = ["export", "bundles", "--format", "zip", "--output", &zip];
    here.examroom(&export).ok().complains("exported 2 runs");
    here.examroom(&export).exits(2).complains("never overwrites");

    let folder = there.examroom(&["import", &zip]).ok().complains("imported 2 runs").stdout;
    there.host(&format!("diff -r {} {}/trajectories", here.path("project/bundles"), folder.trim())).ok();
    there.examroom(&["audit", "verify", "bundles", "--key", &key]).ok().prints("2 of 2 runs verified");
    there.examroom(&["regrade", "bundles", "--task", &task.dir, "--require-same"]).ok();
    there.examroom(&["import", &zip]).exits(2).complains("is already in");
    there.host("grep -r +right bundles").ok();
    there.room(&[], "grep -r +right bundles").exits(1);
    there
        .examroom(&["gc", "bundles", "--keep", "0"])
        .ok()
        .prints("in 0 runs")
        .complains("not signed by a trusted key");
}

#[test]
fn a_hostile_archive_is_refused_whole() {
    let desk = Desk::new();
    desk.attempt(&desk.task("task").dir, Task::SOLVE);
    desk.examroom(&["export", "bundles", "--format", "zip", "--output", "good.zip"]).ok();
    let import = |change: &str| {
        desk.python(FORGE, &[change]).ok();
        desk.examroom(&["import", "bad.zip", "--out", "new/out"])
    };
    let add = |name: &str| format!("members.append([{name:?}, b'x', 0o100644])");
    for (change, why) in [
        (&*add("runs/../../../escaped"), "no plain path"),
        (&add("runs/%2E%2E/%2E%2E/escaped"), "no plain path"),
        (&add("runs/..%2Fescaped"), "no plain path"),
        (&add(&desk.path("project/new/escaped")), "no plain path"),
        (&add("runs/..\\escaped"), "no plain path"),
        (&add("runs/.Git/config"), "no plain path"),
        ("members.append(['runs/link', b'..', 0o120777])", "is a link"),
        ("members.append(members[0])", "two members have the same name"),
        (&format!("{}; {}", add("runs/a"), add("runs/%61")), "File exists"),
        ("members.append(['runs/bomb', bytes(50_000_000), 0o100644])", "over 200 times its size"),
        ("sign = False; members[-2][1] += b'x'", "not those in the manifest"),
        (&format!("sign = False; {}", add("runs/more")), "does not name each member once"),
        ("sign = manifest = None", "has no manifest.json"),
        ("manifest['format_version'] = 2", "a later examroom"),
        (
            "members += [[f'runs/{n}/' + 'a/' * 999 + 'a', b'', 0o100644] for n in range(30)]",
            "too many folders",
        ),
        ("members = []", "holds no run"),
    ] {
        import(change).exits(2).complains(why);
        assert_eq!(desk.host("find . -path './new/out/*' -o -name escaped").ok().stdout, "", "{change}");
    }
    desk.examroom(&["import", &desk.write("text", "no archive")]).exits(2).complains("is no ZIP file");
    import(&add("runs/more")).ok();
}

#[test]
fn gc_keeps_what_verifies_and_regrades_and_hides_no_change() {
    let desk = Desk::new();
    let task = desk.task("task");
    let [edited, old, new] = [(); 3].map(|()| {
        desk.attempt(&task.dir, &format!("{}; echo said; echo > /logs/artifacts/big", Task::SOLVE))
    });
    fs::write(edited.path.join("agent/terminal.log"), "other").unwrap();
    let gc = |flags: &[&str]| desk.examroom(&[&["gc", "bundles"], flags].concat());
    gc(&[]).exits(2);
    gc(&["--older-than", "1h", "--keep", "0"]).ok().prints("in 0 runs");
    gc(&["--keep", "1", "--dry-run"]).ok().prints("Would free").prints("in 1 run.");
    assert!(old.has("agent/terminal.log") && !old.has("pruned.json"));

    gc(&["--keep", "1"]).ok().prints("in 1 run.").complains("agent/terminal.log was edited");
    assert_eq!([&edited, &old, &new].map(|run| run.has("agent/terminal.log")), [true, false, true]);
    assert_eq!(names(old.path.join("agent")), ["exit-code.txt", "patch.diff"]);
    let verify = |run: &crate::kit::Record| desk.examroom(&["audit", "verify", run.path.to_str().unwrap()]);
    verify(&old).ok().prints("`gc` removed");
    desk.examroom(&["regrade", old.path.to_str().unwrap(), "--require-same"]).ok();
    desk.examroom(&["report", "bundles", "--format", "html"]).ok().prints("Trials: 3");

    fs::write(new.path.join("pruned.json"), read(old.path.join("pruned.json"))).unwrap();
    fs::remove_file(new.path.join("agent/terminal.log")).unwrap();
    verify(&new).exits(1).complains("agent/terminal.log was removed").complains("pruned.json was added");
    fs::remove_file(old.path.join("agent/patch.diff")).unwrap();
    verify(&old).exits(1).complains("agent/patch.diff was removed");

    desk.room(&[], "echo said").ok();
    desk.examroom(&["gc", "--older-than", "1ms"]).ok();
    assert!(!desk.latest().has("agent/terminal.log"));
}

#[test]
fn an_import_is_never_taken_for_the_operators_own() {
    let desk = Desk::new();
    desk.attempt(&desk.task("task").dir, "true");
    desk.examroom(&["regrade", "bundles", "--out", "again"]).ok();
    let import = |runs: &str, change: &str| {
        desk.host("rm -f good.zip").ok();
        desk.examroom(&["export", runs, "--format", "zip", "--output", "good.zip"]).ok();
        desk.python(FORGE, &[change]).ok();
        desk.examroom(&["import", "bad.zip"]).ok().stdout.trim().to_owned()
    };
    let promote = "for it in members:\n if it[0].endswith('result.json'): it[1] = json.dumps(json.loads(it[1]) | {'status': 'passed', 'reward': 1}).encode()";
    import("bundles", promote);
    let forged = import("again", promote);
    let passes = || {
        desk.examroom(&["report", "bundles", "--format", "csv"]).ok().stdout.matches(",passed,True,").count()
    };
    assert_eq!(passes(), 0);
    desk.examroom(&["gc", "bundles", "--keep", "1"]).ok().prints("in 0 runs");
    fs::rename(forged, desk.path("project/bundles/vouched")).unwrap();
    assert_eq!(passes(), 1);

    desk.room(&["--out", &desk.path("own")], "echo > planted").ok();
    let lifted = import(&desk.path("own"), "for it in members: it[0] = it[0].replace('runs/own/', 'runs/')");
    desk.examroom(&["apply", &format!("{lifted}/trajectories")]).exits(2).complains("--workspace");
    desk.examroom(&["apply", &desk.path("own")]).ok();
}
