use serde_json::json;

use super::{INDEX, NEW, OLD, URL, upgrade_task, with_no_link, with_repository, write_channel};
use crate::kit::{
    Desk, Invoke, Model, Origin, Protocol, Reply, Task, Turn, assert_has, assert_lacks, marker, names, read,
};

/// The far machine is told neither the channel nor the registry's URL.
#[test]
fn a_prefetched_task_passes_with_no_link_from_an_empty_home() {
    let [near, far] = [(); 2].map(|()| Desk::new().with_tools(&["curl"]));
    write_channel(&near, "stored-jdk");
    near.write("site/go/acme.test/lib/@v/v1.0.0.mod", "wrong\n");
    near.write("site/go/acme.test/lib/@v/v1.1.0.mod", "right\n");
    let origin = Origin::http(Reply::files(near.path("site")));
    let address = origin.address;
    let policy = near.policy(&format!(
        "toolchains = ['jdk-99']\nnetwork.registry = [{{ kind = 'go', upstream = '{address}' }}]"
    ));
    let build =
        ". ~/.config/go/env; curl -s $GOPROXY/acme.test/lib/@v/v$(cat version.txt).0.mod > answer.txt";
    let task = upgrade_task(&near)
        .solution("$JAVA_HOME/bin/java | grep stored-jdk && echo 1.1 > version.txt")
        .tests(&format!("{build}; {}", Task::JUDGE));
    near.command(&["store", "prefetch", &task.dir, "--policy", &policy])
        .env("CONDA_CHANNEL_ALIAS", format!("http://{address}"))
        .envs([("GOPROXY", "http://mirror.test/go"), ("GOSUMDB", "off")])
        .run()
        .ok()
        .prints("upgrade: reference: passed")
        .prints("1 of them withheld");
    let pack = near.path("pack");
    near.examroom(&["store", "pack", "--output", &pack]).ok();

    let eval = ["eval", &task.dir, "--agent", "oracle", "--offline", "--policy", &policy];
    with_no_link(&far, &eval).exits(1).complains("jdk-99 is not installed");
    with_no_link(&far, &["store", "unpack", &pack]).ok();
    with_no_link(&far, &eval).ok().prints("1 passed").complains("Installing jdk-99 from the package store");
    assert_eq!(far.latest().result()["reward"], 1.0);
    far.latest().assert_logged(json!({"kind": "http", "host": "mirror.test", "cached": true}));
}

#[test]
fn what_only_the_reference_fetched_is_a_miss_like_any_other_until_it_is_shared() {
    let (desk, origin) = with_repository();
    desk.write("site/m2/test/acme/tool/1/tool-1.jar", "tool");
    let tool = format!("{URL}/test/acme/tool/1/tool-1.jar");
    let task = upgrade_task(&desk).solution(&format!("curl -f {tool} && echo 2.0 > version.txt"));
    desk.examroom(&["store", "prefetch", &task.dir]).ok();
    let downloads = origin.connections();

    let fetch = |url: &str| desk.room(&["--offline"], &format!("curl -si {url}")).ok().stdout;
    let refusal = |url: &str| fetch(url).lines().filter(|line| !line.starts_with("date")).collect::<String>();
    assert_has(&fetch(&format!("{URL}{OLD}")), "wrong");
    assert_has(&fetch(&tool), "test.acme:tool:1 is not in the package store");
    let never_fetched = refusal(&format!("{URL}{NEW}").replace("2.0", "3.0"));
    assert_eq!(refusal(&format!("{URL}{NEW}")), never_fetched.replace("3.0", "2.0"));

    let blind = format!("curl -s {URL}{NEW}; echo 2.0 > version.txt");
    desk.examroom(&["eval", &task.dir, "--offline", "--agent", "command", "--agent-command", &blind]).ok();
    desk.latest().assert_outcome("passed");
    desk.latest().assert_logged(json!({"kind": "http", "room": "agent", "reason": "offline_miss"}));

    desk.examroom(&["store", "prefetch", &task.dir, "--offline", "--share-reference"])
        .ok()
        .prints(" 0 of them");
    assert_has(&fetch(&format!("{URL}{NEW}")), "right");
    assert_eq!(origin.connections(), downloads);
}

#[test]
fn a_prefetched_404_is_a_404_offline_and_an_agents_is_not_kept() {
    let (desk, _origin) = with_repository();
    let status = |path: &str| format!("curl -so /dev/null -w %{{http_code}} {URL}{path}");
    let (asked_by_agent, later) = (OLD.replace("1.0", "0.1"), OLD.replace("1.0", "3.0"));
    desk.examroom(&["store", "prefetch", "--command", &format!("{}; {}", status(INDEX), status(&later))])
        .ok();
    desk.room(&[], &status(&asked_by_agent)).ok().prints("404");
    desk.room(&["--offline"], &format!("{}; {}", status(INDEX), status(&asked_by_agent)))
        .ok()
        .prints("404403");

    desk.write(&format!("site/m2{later}"), "released since");
    desk.room(&[], &status(&later)).ok().prints("200");
}

#[test]
fn what_came_with_a_credential_is_neither_kept_nor_packed() {
    let (desk, private) = (Desk::new().with_tools(&["curl"]).with_authority(), marker());
    let origin = desk.https("repo.test", Reply::always(&private));
    let desk = desk.with_policy(&origin.registry("https://repo.test/m2"));
    let inject =
        "paths = ['/login']\ninject = { header = 'Authorization', value = '{}', from_env = 'TOKEN' }";
    let (with_key, fetch) =
        (desk.policy(&(origin.rule("repo.test") + inject)), format!("curl -f https://repo.test/m2{OLD}"));
    let packed = || {
        desk.examroom(&["store", "pack", "--output", "../pack"]).ok();
        read(desk.path("pack"))
    };
    let run = ["run", "--policy", &with_key, "--", "sh", "-c", &fetch];
    desk.command(&run).env("TOKEN", marker()).run().ok().prints(&private);
    assert_lacks(&packed(), &private);
    desk.room(&[], &fetch).ok();
    assert_has(&packed(), &private);
}

#[test]
fn offline_reaches_the_model_that_the_operator_names_and_nothing_else() {
    let (desk, origin) = with_repository();
    let script = format!("curl -s {URL}{OLD} http://docs.test/; {}", Task::SOLVE);
    let model = Model::script([Turn::call("shell", json!({"command": script})), Turn::text("done")]);
    let (task, docs) = (desk.task("task"), desk.policy(&origin.rule("docs.test")));
    let mut command = desk.command(&["eval", &task.dir, "--offline", "--policy", &docs, "--agent", "native"]);
    command.args(["--model-provider", Protocol::Chat.name(), "--model-id", "model-x", "--model-base-url"]);
    command.arg(model.url(Protocol::Chat)).run().ok().prints("1 passed");
    for reason in ["offline_miss", "offline"] {
        desk.latest().assert_logged(json!({"kind": "http", "reason": reason}));
    }
    assert_eq!((model.requests().len(), origin.connections()), (2, 0));
}

#[test]
fn a_prefetch_that_may_be_incomplete_fails() {
    let (desk, origin) = with_repository();
    let task = upgrade_task(&desk).solution(Task::SOLVE);
    desk.examroom(&["store", "prefetch", &task.dir]).exits(1).prints("BAD  upgrade: reference: failed");
    desk.examroom(&["store", "prefetch", "--package", "rubygems:rake"]).exits(2).complains("use --command");
    desk.examroom(&["store", "prefetch"]).exits(2);

    let fetch = format!("curl {URL}{NEW}");
    desk.write("blocked/v1/objects", "");
    desk.examroom(&["store", "prefetch", "--command", &fetch, "--store", "../blocked"])
        .exits(1)
        .complains("could not keep http://repo.test");
    let gone = Desk::new().with_tools(&["curl"]).with_policy(&origin.registry(URL));
    with_no_link(&gone, &["store", "prefetch", "--command", &fetch]).exits(1).prints("cannot connect");
}

#[test]
fn a_bad_pack_is_refused_under_a_memory_cap_and_the_store_can_be_seen_and_pruned() {
    let (desk, _origin) = with_repository();
    desk.room(&[], &format!("curl {URL}{OLD} {URL}{NEW}")).ok();
    desk.examroom(&["store", "pack", "--output", "../pack"]).ok().prints("Packed 2 files (12 B)");
    desk.examroom(&["store", "pack", "--output", "../pack", "--store", "../misspelt"]).exits(2);
    desk.room(&["--offline", "--store", "../misspelt"], "true").ok().complains("there is no store in");
    desk.host(
        "cd ..; head -c -1 pack > cut; sed s/right/RIGHT/ pack > edited; gzip < pack > squeezed; mkfifo pipe
         head -c 1024 pack > hollow; truncate -s 1G hollow; tail -c 2048 pack >> hollow",
    )
    .ok();
    let unpack = |file: &str| {
        let capped = ["sh", "-c", "ulimit -d 65536; exec \"$@\"", "sh"];
        desk.command_under(&capped, &["store", "unpack", &desk.path(file), "--store", "../far"]).run()
    };
    for (file, why) in [
        ("cut", "truncated"),
        ("edited", "damaged"),
        ("hollow", "damaged"),
        ("squeezed", "if it was compressed"),
        ("pipe", "not a regular file"),
        ("missing", "No such file"),
    ] {
        unpack(file).exits(2).complains(why).complains("The store is unchanged");
        assert_eq!(
            (names(desk.path("far/v1")), names(desk.path("far/v1/partial"))),
            (vec!["partial".into()], vec![])
        );
    }
    unpack("pack").ok().prints("Unpacked 2 files");
    desk.examroom(&["store", "status", "--list", "--store", "../far"]).ok().prints(NEW);
    desk.examroom(&["store", "prune", "--max-size", "7B", "--store", "../far"]).ok().prints("Removed 1 file");
    desk.examroom(&["store", "status", "--json", "--store", "../far"]).ok().prints(r#""bytes":6"#);
}

#[test]
fn a_task_is_not_cloned_from_the_network_offline() {
    let (desk, forge) = (Desk::new(), Origin::http(Reply::always("")));
    let repo = format!("http://{}/acme/widgets", forge.address);
    let write = ["java", "task", "--repo", &repo, "--base", "a", "--golden", "b", "--out", "../task"];
    desk.examroom(&[&write[..], &["--offline"]].concat()).exits(2).complains("a repository on this machine");
    assert_eq!(forge.connections(), 0);
    desk.examroom(&write).exits(2);
    assert_ne!(forge.connections(), 0);
}

#[test]
fn a_conda_channels_token_is_neither_kept_nor_remembered() {
    let (desk, token) = (Desk::new().with_tools(&["curl"]), marker());
    let origin = Origin::http(Reply::always("package"));
    let rule = format!("network.registry = [{{ kind = 'conda', upstream = '{}' }}]", origin.address);
    let desk = desk.with_policy(&rule);
    let packed_after_using = |alias: &str| {
        let file = format!("{alias}/conda-forge/noarch/a-1-0.conda");
        let mut run = desk.command(&["run", "--", "curl", "-f", &file]);
        run.env("CONDA_CHANNEL_ALIAS", alias).run().ok().prints("package");
        desk.examroom(&["store", "pack", "--output", "../pack"]).ok();
        read(desk.path("pack"))
    };
    assert_lacks(&packed_after_using(&format!("http://conda.test/t/{token}")), &token);
    assert_has(&packed_after_using(&format!("http://conda.test/public/{token}")), &token);
}
