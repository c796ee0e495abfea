//! Turning a trial's calls back into conversations.
//!
//! Each request repeats its whole conversation. The last reply in it tells which one that is, and what follows
//! that reply is new.

mod atif;
mod items;

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde_json::Value;

use self::items::{Input, hash};
use crate::json::text;
use crate::{Metered, Reply, Request};

/// The most bytes that are kept of a trial's steps. Later ones are only counted.
const MAX_KEPT: usize = 64 << 20;
/// What a step weighs beside its words.
const STEP_BYTES: usize = 512;
const MAX_FAILED: usize = 4096;

#[derive(Default)]
pub(crate) struct History {
    pub(crate) own_ids: HashSet<String>,
    steps: Vec<Step>,
    conversations: Vec<Conversation>,
    /// The step of each reply, by its marks.
    replies: HashMap<u64, usize>,
    /// The step of each tool call that has no result yet, by its id.
    open_calls: HashMap<String, usize>,
    failed: HashSet<u64>,
    /// Those of the first request that had any.
    tools: Option<Value>,
    kept: usize,
    /// Requests that went on from the latest reply with fewer of the earlier ones.
    shortenings: u64,
    provider_compactions: u64,
}

/// What is new in a request.
pub(crate) struct Question {
    time: Timestamp,
    /// The step that it goes on from.
    after: Option<usize>,
    inputs: Vec<Input>,
    /// How many of the model's turns it repeats, unless the provider keeps them.
    turns: Option<usize>,
    toolset: Option<u64>,
    digest: u64,
}

struct Conversation {
    toolset: Option<u64>,
    first: usize,
    last: usize,
    turns: Option<usize>,
}

struct Step {
    time: Timestamp,
    conversation: usize,
    said: Said,
}

enum Said {
    Told(Input),
    Reply(Box<Turn>),
}

struct Turn {
    reply: Reply,
    metered: Metered,
    results: Vec<(String, String)>,
}

impl History {
    /// Results are noted at once, since the request may be the one that a budget refuses.
    pub(crate) fn ask(&mut self, request: &Request) -> Question {
        let (body, all) = (&request.body, items::all(&request.body));
        let latest = all.iter().rposition(items::is_from_model);
        let previous = body["previous_response_id"].as_str().map(hash);
        let mark = latest.map(|index| items::mark(&all[index])).or(previous);
        let after = mark.and_then(|mark| self.replies.get(&mark).copied());
        let new = &all[latest.filter(|_| after.is_some()).map_or(0, |index| index + 1)..];
        let system = after.is_none().then(|| items::system(body)).flatten();
        let mut inputs: Vec<_> = system.into_iter().chain(new.iter().flat_map(items::inputs)).collect();
        // Lengths and the last input tell a retry well enough, and a long conversation is slow to hash.
        let lengths: Vec<_> = inputs.iter().map(|input| input.words().len()).collect();
        let digest = hash(&(&request.model, mark, lengths, inputs.last()));
        inputs.retain_mut(|input| !self.take_result(input));

        let toolset = items::toolset(body);
        if self.tools.is_none() && toolset.is_some() {
            self.tools = Some(items::tools(body).clone());
        }
        let turns = previous.is_none().then(|| all.iter().filter(|item| items::is_from_model(item)).count());
        Question { time: Timestamp::now(), after, inputs, turns, toolset, digest }
    }

    pub(crate) fn is_retry(&mut self, question: &Question) -> bool {
        self.failed.remove(&question.digest)
    }

    pub(crate) fn fail(&mut self, question: &Question) {
        if self.failed.len() < MAX_FAILED {
            self.failed.insert(question.digest);
        }
    }

    pub(crate) fn answer(&mut self, question: Question, asked_for: &str, reply: &Reply, metered: Metered) {
        self.provider_compactions += u64::from(reply.is_compaction);
        let calls =
            reply.tool_calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        let told = question.inputs.iter().map(|input| input.words().len() + STEP_BYTES);
        if !self.keeps(calls.chain(told).sum::<usize>() + reply.text.len() + reply.reasoning.len()) {
            return;
        }
        let index = self.steps.len() + question.inputs.len();
        let conversation = self.follow(&question, index);
        let told = |input| Step { time: question.time, conversation, said: Said::Told(input) };
        self.steps.extend(question.inputs.into_iter().map(told));

        let ids = reply.tool_calls.iter().map(|call| call.id.as_str());
        self.open_calls.extend(ids.clone().map(|id| (id.to_owned(), index)));
        let marks = ids.chain(reply.replay.iter().map(|item| text(&item["id"]))).chain(reply.id.as_deref());
        let marks = marks.filter(|id| !id.is_empty()).chain([reply.text.trim()]);
        let marks = marks
            .map(hash)
            .chain(reply.replay.iter().rfind(|item| items::is_from_model(item)).map(items::mark));
        self.replies.extend(marks.map(|mark| (mark, index)));

        let model = reply.model.clone().or(Some(asked_for.into()));
        let turn = Turn {
            reply: Reply { model, replay: Vec::new(), ..reply.clone() },
            metered,
            results: Vec::new(),
        };
        self.steps.push(Step { time: Timestamp::now(), conversation, said: Said::Reply(Box::new(turn)) });
    }

    /// A provider's compaction shows in the next request too, so the two counts are not added.
    pub(crate) fn compactions(&self) -> u64 {
        let mut equipped = self.conversations.iter().filter(|conversation| conversation.toolset.is_some());
        let mut restarts = 0;
        if let Some(mut main) = equipped.next() {
            // The same agent begins anew, and never returns to what went before.
            for next in equipped {
                if next.toolset == main.toolset && next.first > main.last {
                    (main, restarts) = (next, restarts + 1);
                }
            }
        }
        self.provider_compactions.max(self.shortenings + restarts)
    }

    /// The conversation that the reply at `index` belongs to.
    fn follow(&mut self, question: &Question, index: usize) -> usize {
        let Question { after, turns, toolset, .. } = *question;
        let Some(after) = after else {
            self.conversations.push(Conversation { toolset, first: index, last: index, turns });
            return self.conversations.len() - 1;
        };
        let number = self.steps[after].conversation;
        let conversation = &mut self.conversations[number];
        let is_shorter = turns.zip(conversation.turns).is_some_and(|(now, before)| now <= before);
        self.shortenings += u64::from(is_shorter && after == conversation.last);
        *conversation =
            Conversation { toolset: toolset.or(conversation.toolset), last: index, turns, ..*conversation };
        number
    }

    /// Puts a result beside its call. True if the input needs no step of its own.
    fn take_result(&mut self, input: &mut Input) -> bool {
        let Input::Result(id, words) = input else { return false };
        if let Some(index) = self.open_calls.remove(id)
            && self.keeps(words.len())
            && let Said::Reply(turn) = &mut self.steps[index].said
        {
            turn.results.push((id.clone(), std::mem::take(words)));
        }
        self.replies.contains_key(&hash(id.as_str()))
    }

    fn keeps(&mut self, bytes: usize) -> bool {
        self.kept = self.kept.saturating_add(bytes + STEP_BYTES);
        self.kept <= MAX_KEPT
    }
}

impl Input {
    fn words(&self) -> &str {
        let (Self::System(words) | Self::User(words) | Self::Result(_, words)) = self;
        words
    }
}
