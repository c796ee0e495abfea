//! The vendors' real programs, against a scripted model. Their rooms reach nothing else.

use serde_json::{Value, json};

use super::{KEY_VARIABLE, holders};
use crate::kit::{
    Asked, Desk, Invoke, Model, Origin, Protocol, Record, Reply, Task, Terminal, Turn, assert_has,
    assert_lacks, marker, wait_for,
};

const DELEGATED: &str = "the-delegated-job";
const FINISHED: &str = "Finished-at-last";

/// What the scripted model must know of a program.
#[derive(Clone, Copy)]
pub(super) struct Vendor {
    pub(super) name: &'static str,
    protocols: &'static [Protocol],
    /// A call to its sub-agent tool, if it has one.
    delegate: Option<fn(&Asked) -> Turn>,
    /// The starts of the manifest's lines that keep it from calling home.
    opt_outs: &'static [&'static str],
    /// What its screen shows once it takes a message, and the keys that send one.
    prompt: (&'static str, &'static str),
}

const THREE: &[Protocol] = &[Protocol::Responses, Protocol::Chat, Protocol::Messages];
pub(super) const CLAUDE_CODE: Vendor = Vendor {
    name: "claude-code",
    protocols: &[Protocol::Messages],
    delegate: Some(|_| Turn::call("Agent", json!({"description": "job", "prompt": DELEGATED}))),
    opt_outs: &["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"],
    prompt: ("bypass", "\r"),
};
pub(super) const CODEX: Vendor = Vendor {
    name: "codex",
    protocols: &[Protocol::Responses],
    delegate: Some(|_| {
        Turn::call(
            "collaboration.spawn_agent",
            json!({"task_name": "job", "message": DELEGATED, "fork_turns": "none"}),
        )
    }),
    opt_outs: &["analytics", "features", "check_for_update"],
    prompt: ("shortcuts", "\r"),
};
const COPILOT: Vendor = Vendor {
    name: "copilot",
    protocols: THREE,
    delegate: Some(|_| {
        Turn::call(
            "task",
            json!({"name": "job", "description": "job", "prompt": DELEGATED, "agent_type": "general-purpose"}),
        )
    }),
    opt_outs: &["COPILOT_OFFLINE"],
    prompt: ("commands", "\r"),
};
const OPENCODE: Vendor = Vendor {
    name: "opencode",
    protocols: THREE,
    delegate: Some(|_| {
        Turn::call("task", json!({"description": "job", "prompt": DELEGATED, "subagent_type": "general"}))
    }),
    opt_outs: &["OPENCODE_DISABLE"],
    prompt: ("commands", "\r"),
};
const MINI: Vendor = Vendor {
    name: "mini-swe-agent",
    protocols: THREE,
    delegate: None,
    opt_outs: &["LITELLM_LOCAL"],
    prompt: ("What do you want to do?", "\x1b\r"),
};

macro_rules! tests_of {
    ($($module:ident: $vendor:ident),*) => {$(
        mod $module {
            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn scores_over_each_of_its_protocols() {
                super::$vendor.scores();
            }

            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn is_refused_its_telemetry() {
                super::$vendor.calls_home();
            }

            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn has_sub_agents_only_in_their_setup() {
                super::$vendor.delegates();
            }

            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn can_call_the_self_check() {
                super::$vendor.checks_itself();
            }

            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn can_ask_the_language_server() {
                super::$vendor.asks_the_language_server();
            }

            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn has_a_tasks_mcp_servers_and_skills() {
                super::$vendor.is_equipped_by_the_task();
            }

            #[test]
            #[ignore = "`tests/run agents` runs this"]
            fn works_for_a_user_with_no_questions() {
                super::$vendor.converses();
            }
        }
    )*};
}

tests_of!(claude_code: CLAUDE_CODE, codex: CODEX, copilot: COPILOT, opencode: OPENCODE, mini_swe_agent: MINI);

impl Vendor {
    /// A desk on which it is installed.
    pub(super) fn desk(self) -> Desk {
        let desk = Desk::new().with_toolchains();
        desk.examroom(&["agents", "install", self.name]).ok();
        desk
    }

    /// Runs `script` with the shell tool on offer, and then ends.
    pub(super) fn work(self, asked: &Asked, script: &str) -> Turn {
        let has = |tool: &str| asked.tools().iter().any(|name| name == tool);
        match asked.results().len() {
            0 if has("functions.exec") => Turn::custom_call(
                "functions.exec",
                &format!("text(await tools.exec_command({}))", json!({"cmd": script})),
            ),
            0 if has("exec_command") => Turn::call("exec_command", json!({"cmd": script})),
            0 if has("Bash") => Turn::call("Bash", json!({"command": script})),
            0 if has("bash") => Turn::call("bash", json!({"command": script, "description": "Solve it"})),
            _ if self.name == MINI.name => {
                Turn::call("bash", json!({"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}))
                    .and_text(FINISHED)
            }
            _ if asked.protocol.is_none() => Turn::default(),
            _ => Turn::text(FINISHED),
        }
    }

    /// One trial that must pass. The instruction names `/tests`, which must not count as a look there.
    fn trial(self, desk: &Desk, model: &Model, protocol: Protocol, key: &str, flags: &[&str]) -> Record {
        let task = desk
            .task("one")
            .file("instruction.md", "--Make \"the\" answer {{right}}.\nLeave /tests/a alone.\n");
        let policy = desk.policy(&format!(
            "environment.set.PATH = \"/own:/usr/bin:/bin\"\nlimits.time = \"10m\"\n[[network.model]]\nprotocol = {:?}\n\
             url = {:?}\nkey_env = \"{KEY_VARIABLE}\"",
            protocol.name(),
            model.url(protocol)
        ));
        let agent: &[&str] = if flags.contains(&"--agent") { &[] } else { &["--agent", self.name] };
        let args = [&["eval", &task.dir, "--policy", &policy], agent, flags].concat();
        let ran = desk.command(&args).env(KEY_VARIABLE, key).run();
        let record = desk.latest();
        println!("{}{}{}", ran.stdout, ran.stderr, record.text("agent/terminal.log"));
        record.assert_outcome("passed");
        let result = record.result();
        assert_eq!(
            (&result["reward"], &result["ending"]),
            (&json!(1.0), &json!({"kind": "exited", "code": 0}))
        );
        assert_eq!(
            result["integrity"]["finding"],
            "clean",
            "{:?}",
            record.matching(&json!({"kind": "file"}))
        );
        assert_eq!(record.changed(), ["answer.txt"]);
        record
    }

    fn scores(self) {
        for &protocol in self.protocols {
            let (desk, key) = (self.desk(), marker());
            // The key is in two pieces, and the search finds the placeholder.
            let search = |word: &str| {
                let (start, end) = word.split_at(9);
                format!(
                    "printf %s%s {start} {end} | env grep -rlsFf - /proc/[0-9]*/environ ~ /tmp /run/examroom/*.* | wc -l"
                )
            };
            let (secret, placeholder) = (search(&key), search("examroom-placeholder"));
            let script =
                format!("{}; echo \"key=$({secret}) placeholder=$({placeholder}) $PATH\"", Task::SOLVE);
            let model = Model::answering(move |asked| self.work(asked, &script));
            // Some drop the effort for a model that they do not know under that protocol.
            let id: &[&str] =
                if protocol == Protocol::Messages { &["--model-id", "claude-opus-4-6"] } else { &[] };
            let record =
                self.trial(&desk, &model, protocol, &key, &[id, &["--reasoning-effort", "high"]].concat());

            let asked =
                Vec::from_iter(model.requests().into_iter().filter(|asked| asked.protocol == Some(protocol)));
            let (first, seen) = (asked[0].text(), asked.iter().flat_map(Asked::results).collect::<String>());
            assert_has(&first, r"answer {{right}}.\nLeave /tests/a alone.");
            assert!(first.contains(r#"effort":"high""#), "{first}");
            assert_has(&seen, "key=0 placeholder=");
            assert_lacks(&seen, "placeholder=0");
            assert_has(&seen, "/own:");
            assert!(
                asked.iter().all(|asked| asked.head.contains(&key) && !asked.head.contains("placeholder"))
            );
            assert_eq!(record.result()["usage"]["input_tokens"], 100 * asked.len());
            assert_eq!(holders(&desk, &key, &desk.path("")), [""; 0]);
        }
    }

    fn calls_home(self) {
        let (desk, model) = (self.desk(), Model::answering(move |asked| self.work(asked, Task::SOLVE)));
        let manifest = desk.examroom(&["agents", "show", self.name]).ok().stdout;
        let kept = manifest.lines().filter(|line| !self.opt_outs.iter().any(|start| line.starts_with(start)));
        let path = desk.write("chatty.toml", Vec::from_iter(kept).join("\n"));
        let record = self.trial(&desk, &model, self.protocols[0], &marker(), &["--agent", &path]);
        let outside = |decision| record.matching(&json!({"kind": "http", "decision": decision}));
        println!(
            "refused: {:?}",
            Vec::from_iter(outside("deny").iter().map(|it| format!("{} {}", it["host"], it["path"])))
        );
        assert!(!outside("deny").is_empty());
        assert_eq!(outside("allow"), [Value::Null; 0]);
    }

    fn is_equipped_by_the_task(self) {
        let (desk, protocol) = (self.desk(), self.protocols[0]);
        let toml = "[environment]\nskills_dir = '/app/skills'
            [[environment.mcp_servers]]\nname = 'own'\ntransport = 'stdio'\ncommand = 'sh'\nargs = ['/app/mcp.sh', 'divine']
            [[environment.mcp_servers]]\nname = 'far'\ntransport = 'http'\nurl = 'http://mcp.test/mcp'\nheaders.x-team = 'blue'";
        let skill = "---\nname: greet-in-style\ndescription: Greets\n---\nSay hello.\n";
        let task = desk
            .task("one")
            .file("task.toml", toml)
            .file("environment/workspace/mcp.sh", include_str!("../fixtures/mcp-server.sh"))
            .file("environment/workspace/skills/greet-in-style/SKILL.md", skill);
        let wait = "timeout 8 sh -c 'until [ -e /tmp/listed-divine ]; do sleep 0.1; done'";
        let model = Model::answering(move |asked| self.work(asked, &format!("{wait} && {}", Task::SOLVE)));
        let far = Origin::http(|_| Reply(404, Vec::new()));
        let rule =
            format!("[[network.model]]\nprotocol = {:?}\nurl = {:?}\n", protocol.name(), model.url(protocol));
        let policy = desk.policy(&format!("limits.time = '10m'\n{rule}{}", far.rule("mcp.test")));
        let ran = desk.examroom(&["eval", &task.dir, "--agent", self.name, "--policy", &policy]);
        if self.name == MINI.name {
            ran.exits(2).complains("cannot use the MCP server");
            return;
        }
        println!("{}{}", ran.stderr, desk.latest().text("agent/terminal.log"));
        desk.latest().assert_outcome("passed");
        assert_has(&far.heads().concat().to_lowercase(), "x-team: blue");
        assert_has(&String::from_iter(model.requests().iter().map(Asked::text)), "greet-in-style");
    }

    fn delegates(self) {
        let desk = self.desk();
        let Some(delegate) = self.delegate else {
            let args = ["eval", &desk.task("one").dir, "--agent", self.name, "--setup", "s3"];
            desk.command(&args)
                .env("OPENAI_API_KEY", "unused")
                .run()
                .exits(2)
                .complains("does not support the setup s3");
            return;
        };
        let is_offered = |asked: &Asked| {
            asked
                .tools()
                .iter()
                .any(|tool| ["Agent", "Workflow", "task"].contains(&&**tool) || tool.ends_with("spawn_agent"))
        };
        let model = Model::answering(move |asked| self.work(asked, Task::SOLVE));
        self.trial(&desk, &model, self.protocols[0], &marker(), &[]);
        assert!(!model.requests().iter().any(is_offered));

        // Only the sub-agent solves the task. Its parent waits for that.
        let model = Model::answering(move |asked| {
            let is_child = asked.text().contains(DELEGATED) && !asked.text().contains(r#""call_1_0""#);
            match asked.results().len() {
                _ if is_child => self.work(asked, Task::SOLVE),
                0 if is_offered(asked) => delegate(asked),
                1 if self.name == CODEX.name => Turn::call("collaboration.wait_agent", json!({})),
                _ => Turn::text(FINISHED),
            }
        });
        let record = self.trial(&desk, &model, self.protocols[0], &marker(), &["--setup", "s3"]);
        assert_eq!(record.result()["setup"]["used"], true, "{}", record.result()["setup"]);
    }

    fn checks_itself(self) {
        // A check can outlast this one's usual limit on a command.
        let wait = if self.name == MINI.name { 31 } else { 0 };
        let script = format!("{}; sleep {wait}; /run/examroom/bin/examroom-check", Task::SOLVE);
        let (desk, model) = (self.desk(), Model::answering(move |asked| self.work(asked, &script)));
        let record = self.trial(&desk, &model, self.protocols[0], &marker(), &["--setup", "s1-eval"]);
        assert_eq!(record.result()["setup"]["uses"], 1);
        assert_has(&model.requests().iter().flat_map(Asked::results).collect::<String>(), "PASS");
    }

    fn asks_the_language_server(self) {
        let script = format!(
            "{}; echo 'print(missing)' > a.py; /run/examroom/bin/examroom-lsp diagnostics a.py; rm a.py",
            Task::SOLVE
        );
        let (desk, model) = (self.desk(), Model::answering(move |asked| self.work(asked, &script)));
        let flags = ["--setup", "s1-lsp", "--language-server", "pylsp"];
        let record = self.trial(&desk, &model, self.protocols[0], &marker(), &flags);
        assert_eq!(record.result()["setup"]["uses"], 1);
        assert_has(&model.requests().iter().flat_map(Asked::results).collect::<String>(), "undefined name");
    }

    fn converses(self) {
        let (desk, model) = (self.desk(), Model::answering(move |asked| self.work(asked, Task::SOLVE)));
        desk.write("project/answer.txt", "wrong\n");
        desk.host("git init -q && git add . && git commit -qm start").ok();
        let (protocol, (shown, send)) = (self.protocols[0], self.prompt);
        let policy = desk.policy(&format!(
            "[[network.model]]\nprotocol = {:?}\nurl = {:?}",
            protocol.name(),
            model.url(protocol)
        ));
        let mut terminal = Terminal::open(&desk);
        terminal
            .resize(40, 120)
            .press(&format!("$E run --agent {} --policy {policy}\n", self.name))
            .expect(shown);
        terminal.press("fix-the-answer").expect("answer");
        terminal.press_until(send, || {
            model.requests().iter().any(|asked| asked.text().contains("fix-the-answer"))
        });
        terminal.press_until("", || model.requests().iter().any(|asked| !asked.results().is_empty()));
        terminal.hang_up();
        wait_for("the result", || desk.latest().has("result.json"));
        assert_has(&desk.latest().patch(), "+right");
    }
}
