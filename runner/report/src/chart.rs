//! The SVG summary: pass rates, cost against score, and gates by task.

use examroom_suite::markup_text;

use crate::attempt::cut;
use crate::board::{Board, pass_rate};

const WIDTH: f64 = 960.0;
/// The plots lie between these.
const LEFT: f64 = 300.0;
const RIGHT: f64 = 756.0;
const ROW: f64 = 26.0;
const PLOT_HEIGHT: f64 = 200.0;
const MAX_ROWS: usize = 60;
const STYLE: &str = "svg{--ink:#1c2330;--soft:#5b6575;--line:#dde1e8;--paper:#fff;--mark:#2458c6;\
    --good:#d5f0dc;--bad:#fbdcd9;--mixed:#fcefc7;font:13px system-ui,sans-serif}\
    @media(prefers-color-scheme:dark){svg{--ink:#e6e9ef;--soft:#9aa4b5;--line:#333b49;--paper:#12161d;--mark:#7aa7ff;\
    --good:#1b4a2b;--bad:#5e2521;--mixed:#55430f}}\
    text{fill:var(--ink,#1c2330)}text.soft{fill:var(--soft,#5b6575)}text.title{font-size:16px;font-weight:600}\
    line{stroke:var(--line,#dde1e8)}line.span{stroke:var(--mark,#2458c6);stroke-width:2}circle{fill:var(--mark,#2458c6)}\
    line.lead{stroke:var(--soft,#5b6575);stroke-dasharray:2 3}rect{fill:var(--paper,#fff)}rect.good{fill:var(--good,#d5f0dc)}rect.bad{fill:var(--bad,#fbdcd9)}\
    rect.mixed{fill:var(--mixed,#fcefc7)}";

/// A drawing that grows downwards.
#[derive(Default)]
struct Canvas {
    body: String,
    y: f64,
}

impl Board<'_> {
    /// One picture, which loads nothing.
    pub fn svg(&self) -> String {
        self.draw(true)
    }

    pub(crate) fn draw(&self, with_gates: bool) -> String {
        let mut canvas = Canvas::default();
        self.rates(&mut canvas);
        self.costs(&mut canvas);
        if with_gates {
            self.gate_table(&mut canvas);
            for note in self.labels.iter().filter_map(|(_, note)| note.as_ref()) {
                canvas.remark(&cut(note, 130));
            }
            self.left_out().iter().for_each(|note| canvas.remark(note));
        }
        let Canvas { body, y } = canvas;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\">\
             <title>Summary of trials</title><style>{STYLE}</style>\n<rect width=\"{WIDTH}\" height=\"{height}\"/>\n{body}</svg>\n",
            height = y + ROW,
        )
    }

    fn rates(&self, canvas: &mut Canvas) {
        canvas.title("Pass rate", "pass@1 as a mean over tasks, with Wilson's 95% interval");
        let (top, x) = (canvas.y + 8.0, |rate: f64| LEFT + rate * (RIGHT - LEFT));
        let bottom = top + self.summary.agents.len() as f64 * ROW + 6.0;
        for rate in [0.0, 0.25, 0.5, 0.75, 1.0] {
            canvas.line("", [x(rate), top], [x(rate), bottom]);
            canvas.text("soft", "middle", [x(rate), bottom + 16.0], &percent(rate));
        }
        for (arm, agent) in self.summary.agents.iter().enumerate() {
            let y = top + (arm as f64 + 0.6) * ROW;
            canvas.text("", "end", [LEFT - 14.0, y + 4.0], &cut(&self.name(arm), 34));
            let figure = pass_rate(agent).map_or("no graded trial".into(), |(rate, [low, high])| {
                canvas.line("span", [x(low), y], [x(high), y]);
                canvas.dot([x(rate), y]);
                format!("{} ({:.0}–{}), n = {}", percent(rate), low * 100.0, percent(high), agent.tasks)
            });
            canvas.text("", "start", [RIGHT + 14.0, y + 4.0], &figure);
        }
        canvas.y = bottom + 20.0;
    }

    fn costs(&self, canvas: &mut Canvas) {
        let point = |arm| Some((arm, self.mean_cost(arm)?, pass_rate(&self.summary.agents[arm])?.0));
        let mut points = Vec::from_iter((0..self.labels.len()).filter_map(point));
        canvas.title("Cost against score", "the mean cost of a graded trial, and pass@1");
        if !points.is_empty() {
            let most = points.iter().map(|(_, cost, _)| *cost).fold(1e-6, f64::max);
            let unit = 10f64.powf((most / 4.0).log10().floor());
            let most = (most / 4.0 / unit).ceil() * unit * 4.0;
            let (bottom, digits) =
                (canvas.y + 22.0 + PLOT_HEIGHT, (-unit.log10().round()).clamp(0.0, 8.0) as usize);
            let at =
                |cost: f64, rate: f64| [LEFT + cost / most * (RIGHT - LEFT), bottom - rate * PLOT_HEIGHT];
            for part in [0.0, 0.25, 0.5, 0.75, 1.0] {
                let [x, y] = at(part * most, part);
                canvas.line("", [LEFT, y], [RIGHT, y]);
                canvas.text("soft", "end", [LEFT - 14.0, y + 4.0], &percent(part));
                canvas.text("soft", "middle", [x, bottom + 20.0], &format!("${:.digits$}", part * most));
            }
            // The names stand in a column, in the order of their points, so that none covers another.
            points.sort_by(|one, other| other.2.total_cmp(&one.2));
            let mut free = 0.0_f64;
            for (arm, cost, rate) in &points {
                let place = at(*cost, *rate);
                free = place[1].max(free + 16.0);
                canvas.line("lead", place, [RIGHT + 10.0, free]);
                canvas.dot(place);
                canvas.text("", "start", [RIGHT + 14.0, free + 4.0], &cut(&self.name(*arm), 20));
            }
            canvas.y = free.max(bottom) + 24.0;
        }
        let unknown =
            (0..self.labels.len()).filter(|arm| point(*arm).is_none()).map(|arm| cut(&self.name(arm), 18));
        if let Some(names) = examroom_suite::some_of(unknown) {
            canvas.remark(&format!("Cost was not reported for {names}."));
        }
    }

    fn gate_table(&self, canvas: &mut Canvas) {
        let (names, table) = self.gates();
        canvas.title("Gates by task", "the trials that passed, of those that were checked");
        let (start, width) = (LEFT + 20.0, 44.0);
        canvas.y += 90.0;
        for (name, column) in ["verdict"].into_iter().chain(names.iter().map(String::as_str)).zip(0..) {
            let (x, y) = (start + (f64::from(column) + 0.4) * width, canvas.y);
            canvas.body += &format!("<g transform=\"translate({x:.1} {y:.1}) rotate(-40)\">");
            canvas.text("soft", "start", [0.0, 0.0], &cut(name, 18));
            canvas.body += "</g>\n";
        }
        let mut heading = None;
        for ((task, arm), shares) in table.iter().take(MAX_ROWS) {
            if heading.replace(task) != Some(task) {
                canvas.y += ROW;
                canvas.text("", "start", [24.0, canvas.y], &cut(task, 120));
            }
            canvas.y += ROW;
            let y = canvas.y;
            canvas.text("soft", "end", [start - 10.0, y], &cut(&self.name(*arm), 34));
            for (share, column) in shares.iter().zip(0..) {
                let (x, (class, text)) = (start + f64::from(column) * width, share.look());
                canvas.body += &format!(
                    "<rect class=\"{class}\" x=\"{x}\" y=\"{:.1}\" width=\"41\" height=\"23\" rx=\"3\"/>",
                    y - 16.0
                );
                canvas.text("", "middle", [x + 20.5, y], &text);
            }
        }
        if table.len() > MAX_ROWS {
            canvas.remark(&format!("And {} more rows, which the HTML report has.", table.len() - MAX_ROWS));
        }
    }
}

impl Canvas {
    fn title(&mut self, title: &str, meaning: &str) {
        self.y += 40.0;
        self.text("title", "start", [24.0, self.y], title);
        self.text("soft", "start", [LEFT, self.y], meaning);
    }

    fn remark(&mut self, text: &str) {
        self.y += ROW;
        self.text("soft", "start", [24.0, self.y], text);
    }

    fn text(&mut self, class: &str, anchor: &str, [x, y]: [f64; 2], hostile: &str) {
        let text = markup_text(hostile);
        self.body += &format!(
            "<text class=\"{class}\" text-anchor=\"{anchor}\" x=\"{x:.1}\" y=\"{y:.1}\">{text}</text>\n"
        );
    }

    fn line(&mut self, class: &str, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2]) {
        self.body += &format!(
            "<line class=\"{class}\" x1=\"{x1:.1}\" y1=\"{y1:.1}\" x2=\"{x2:.1}\" y2=\"{y2:.1}\"/>\n"
        );
    }

    fn dot(&mut self, [x, y]: [f64; 2]) {
        self.body += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"5\"/>\n");
    }
}

pub(crate) fn percent(rate: f64) -> String {
    format!("{:.0}%", rate * 100.0)
}
