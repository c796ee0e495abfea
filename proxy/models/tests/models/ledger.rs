//! Budgets, and conversations told from their requests.

use examroom_models::{Budget, Ending, Failure, FailureKind, Hold, Ledger, Reply, Spent, ToolCall, Usage};
use examroom_policies::Protocol::{OpenaiChat, OpenaiResponses};
use serde_json::{Value, json};

use super::request;

/// A call by an agent with this one tool, which repeats the calls with the ids in `history`.
fn turn(ledger: &mut Ledger, tool: &str, history: &[&str], next: &str) {
    let mut messages = vec![json!({"role": "user", "content": "Go"})];
    for id in history {
        messages.push(json!({"role": "assistant", "tool_calls": [{"id": id}]}));
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": format!("after {id}")}));
    }
    let body = json!({"messages": messages, "tools": [{"type": "function", "function": {"name": tool}}]});
    let ticket = ledger.admit(&request(OpenaiChat, body), 0).unwrap();
    let tool_calls = vec![ToolCall { id: next.into(), name: tool.into(), arguments: "not JSON".into() }];
    ledger.settle(
        ticket,
        &Ending::Answered(Reply { tool_calls, usage: Some(Usage::default()), ..Reply::default() }),
    );
}

#[test]
fn a_sub_agent_is_not_a_compaction() {
    let ledger = &mut Ledger::default();
    turn(ledger, "shell", &[], "a");
    turn(ledger, "shell", &[], "helper");
    turn(ledger, "shell", &["a"], "b");
    turn(ledger, "shell", &["a", "b"], "c");
    turn(ledger, "read", &[], "other");
    assert_eq!(ledger.totals().compactions, 0);
    turn(ledger, "shell", &["c"], "d");
    assert_eq!(ledger.totals().compactions, 1);
    turn(ledger, "shell", &[], "e");
    assert_eq!(ledger.totals().compactions, 2);

    let trajectory = ledger.trajectory("agent", "1").unwrap();
    let replies = trajectory["steps"].as_array().unwrap().iter().filter(|step| step["source"] == "agent");
    let conversations: Value = replies.map(|step| step["extra"]["conversation"].clone()).collect();
    assert_eq!(conversations, json!([1, 2, 1, 1, 3, 1, 4]));
    assert_eq!(
        trajectory["steps"][1]["observation"]["results"],
        json!([{"source_call_id": "a", "content": "after a"}])
    );
    assert_eq!(trajectory["steps"][1]["tool_calls"][0]["arguments"], json!({"input": "not JSON"}));
}

#[test]
fn a_call_that_is_abandoned_is_not_free() {
    let mut ledger = Ledger::new(Budget { tokens: Some(1000), ..Budget::default() }, false);
    let asked = request(OpenaiChat, json!({}));
    let ticket = ledger.admit(&asked, 2000).unwrap();
    assert_eq!(ledger.admit(&asked, 2).err(), Some(Hold::Wait));
    ledger.settle(ticket, &Ending::Abandoned(Reply { text: "x".into(), ..Reply::default() }));
    assert_eq!(ledger.admit(&asked, 2).err(), Some(Hold::Spent(Spent::Tokens)));
    assert_eq!((ledger.totals().sums.input_tokens, ledger.totals().observed.input_tokens), (None, None));
    assert_eq!(ledger.trajectory("agent", "1").unwrap()["steps"][0]["message"], "x");
}

#[test]
fn many_replies_in_one_request_must_fit_the_budget() {
    let admits = |choices: u64| {
        let mut ledger = Ledger::new(Budget { tokens: Some(1000), ..Budget::default() }, false);
        ledger.admit(&request(OpenaiChat, json!({"n": choices, "max_tokens": 400})), 0).is_ok()
    };
    assert_eq!([0, 3, 4, u64::MAX].map(admits), [true, true, false, false]);
}

#[test]
fn a_subscription_has_an_estimate_and_no_cost() {
    let mut ledger = Ledger::new(Budget::default(), true);
    let ticket = ledger.admit(&request(OpenaiChat, json!({})), 0).unwrap();
    let usage = Some(Usage { cost_usd: Some(0.25), ..Usage::default() });
    ledger.settle(ticket, &Ending::Answered(Reply { usage, ..Reply::default() }));
    let sums = ledger.totals().sums;
    assert_eq!((sums.cost_usd, sums.api_equivalent_usd), (None, Some(0.25)));
}

fn with_tokens(tokens: u64) -> Ledger {
    Ledger::new(Budget { tokens: Some(tokens), ..Budget::default() }, false)
}

#[test]
fn a_reply_that_is_too_large_to_count_is_not_free() {
    for (kind, admits) in [(FailureKind::Oversized, false), (FailureKind::BrokenStream, true)] {
        let (mut ledger, asked) = (with_tokens(1000), request(OpenaiChat, json!({"max_tokens": 1000})));
        let ticket = ledger.admit(&asked, 0).unwrap();
        ledger.settle(ticket, &Ending::Failed(Failure::new(kind, ""), Some(Reply::default())));
        assert_eq!(ledger.admit(&asked, 0).is_ok(), admits);
    }
}

#[test]
fn calls_with_no_limit_on_output_cannot_pass_the_budget_together() {
    for (limits, at_once) in [
        (json!({"max_tokens": 50_000}), 4),
        (json!({}), 2),
        (json!({"max_tokens": 0}), 2),
        (json!({"max_tokens": -1, "max_completion_tokens": 1}), 2),
    ] {
        let (mut ledger, asked) = (with_tokens(200_000), request(OpenaiChat, limits));
        assert_eq!((0..9).filter(|_| ledger.admit(&asked, 0).is_ok()).count(), at_once);
    }
}

#[test]
fn a_conversation_that_the_provider_keeps_counts_as_input() {
    for (body, admits) in [(json!({}), true), (json!({"previous_response_id": "r"}), false)] {
        let mut ledger = with_tokens(1000);
        let ticket = ledger.admit(&request(OpenaiResponses, json!({})), 0).unwrap();
        let usage = Some(Usage { input: 600, ..Usage::default() });
        ledger.settle(ticket, &Ending::Answered(Reply { usage, ..Reply::default() }));
        assert_eq!(ledger.admit(&request(OpenaiResponses, body), 0).is_ok(), admits);
    }
}
