//! What the profiler has found, as tables and as a trace.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

/// The kind of an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Activity {
    /// An op, an expression or a kernel has run.
    Launch,
    /// Elements have been copied to or from the host.
    Transfer,
    /// The code of a launch has been compiled or loaded.
    Compilation,
}

impl Activity {
    fn name(self) -> &'static str {
        ["launch", "transfer", "compilation"][self as usize]
    }
}

/// One thing that a device has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its kind.
    pub activity: Activity,
    /// The op or kernel, `eval`, `upload` or `download`.
    pub name: &'static str,
    /// The [`tag`](crate::tag()) that was in force.
    pub tag: Option<Arc<str>>,
    /// The thread that asked for it, counted from 0.
    pub thread: usize,
    /// When it began, from the profiler's start.
    pub start: Duration,
    /// How long it took.
    pub time: Duration,
    /// The size of its operands and results.
    pub bytes: usize,
}

/// The events of one kind and name, added up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Total {
    /// Their kind.
    pub activity: Activity,
    /// Their name or tag.
    pub name: String,
    /// How many there are.
    pub calls: usize,
    /// How long they took.
    pub time: Duration,
    /// The size of their operands and results.
    pub bytes: usize,
}

/// What a device has done while it was profiled. `Display` gives tables.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The device's description.
    pub device: String,
    /// In the order in which they began.
    pub events: Vec<Event>,
    /// How long the profiler ran.
    pub elapsed: Duration,
    /// The most [bytes in use](crate::backend::MemoryStats::in_use) at the start or after any event.
    pub peak_memory: usize,
}

impl Profile {
    /// Launches, transfers and then compilations, each with the longest first.
    pub fn by_op(&self) -> Vec<Total> {
        self.totals(|event| event.name)
    }

    /// The same by tag. That of the events without one is empty.
    pub fn by_tag(&self) -> Vec<Total> {
        self.totals(|event| event.tag.as_deref().unwrap_or_default())
    }

    fn totals(&self, name_of: impl Fn(&Event) -> &str) -> Vec<Total> {
        let mut totals = BTreeMap::new();
        for event @ &Event { activity, .. } in &self.events {
            let name = name_of(event);
            let none = || Total { activity, name: name.into(), calls: 0, time: Duration::ZERO, bytes: 0 };
            let total = totals.entry((activity, name)).or_insert_with(none);
            (total.calls, total.time, total.bytes) =
                (total.calls + 1, total.time + event.time, total.bytes + event.bytes);
        }
        let mut totals: Vec<Total> = totals.into_values().collect();
        totals.sort_by_key(|total| (total.activity, std::cmp::Reverse(total.time)));
        totals
    }

    /// The events as JSON in Chrome's trace format, for Perfetto or `chrome://tracing`.
    pub fn chrome_trace(&self) -> String {
        let name = Json(&self.device);
        let mut text =
            format!(r#"{{"traceEvents":[{{"ph":"M","pid":0,"name":"process_name","args":{{"name":{name}}}}}"#);
        for Event { activity, name, tag, thread, start, time, bytes } in &self.events {
            let [start, time] = [start, time].map(|span| span.as_secs_f64() * 1e6);
            let (name, kind, tag) = (Json(name), activity.name(), Json(tag.as_deref().unwrap_or_default()));
            // The host compiles while the device works, so that has a track of its own.
            let track = 2 * thread + usize::from(*activity == Activity::Compilation);
            _ = write!(text, ",\n{{\"ph\":\"X\",\"pid\":0,\"tid\":{track},\"name\":{name},\"cat\":\"{kind}\",");
            _ = write!(text, r#""ts":{start:.3},"dur":{time:.3},"args":{{"tag":{tag},"bytes":{bytes}}}}}"#);
        }
        text + "]}\n"
    }
}

/// Displays as a string of JSON.
struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' | ..' ' => write!(f, "\\u{:04x}", character as u32)?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('"')
    }
}

fn table(f: &mut fmt::Formatter<'_>, heading: &str, totals: &[Total]) -> fmt::Result {
    let name = |total: &Total| match (total.activity, total.name.escape_debug().to_string()) {
        (activity, name) if name.is_empty() => format!("({})", activity.name()),
        (Activity::Launch, name) => name,
        (activity, name) => format!("{name} ({})", activity.name()),
    };
    let width = totals.iter().map(|total| name(total).chars().count()).fold(heading.len(), usize::max);
    writeln!(f, "\n{heading:width$} {:>9} {:>11} {:>11} {:>8}", "calls", "total ms", "µs each", "GB/s")?;
    for total @ Total { calls, time, bytes, .. } in totals {
        let (seconds, name) = (time.as_secs_f64(), name(total));
        write!(f, "{name:width$} {calls:>9} {:>11.3} {:>11.1}", seconds * 1e3, seconds * 1e6 / *calls as f64)?;
        if *bytes > 0 && seconds > 0.0 {
            write!(f, " {:>8.1}", *bytes as f64 / seconds / 1e9)?;
        }
        writeln!(f)?;
    }
    Ok(())
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}: {:.2?}, and at most {:.1} MB in use",
            self.device,
            self.elapsed,
            self.peak_memory as f64 / 1e6
        )?;
        table(f, "op", &self.by_op())?;
        if self.events.iter().any(|event| event.tag.is_some()) { table(f, "tag", &self.by_tag()) } else { Ok(()) }
    }
}
