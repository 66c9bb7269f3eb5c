//! Replaying a recorded step.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::buffers::{Buffers, CELL_BYTES, Life};
use super::counter::{Period, Reading};
use super::recording::{Action, Op, Script, Slot, Use, refuse_in_step};
use super::schedule::{Ancestors, Hazards, early_stages, spread_periods, stages};
use super::state::{State, each_array, each_counter};
use super::trial::{Outline, Trial, successors};
use crate::backend::{Command, Graph, Linker, Outcome, PendingFaults, Stage};
use crate::lock::lock;
use crate::storage::Storage;
use crate::watch::{current_tag, tag_as};
use crate::{Device, Error, ErrorKind, Faults, Result};

/// The most steps in a graph, which every cycle of phases divides. It has fewer if they are over these many stages or
/// launches, or if their table is over these many cells: the 64 KB that a GPU takes without a wait.
const MOST_STEPS: usize = 240;
const MOST_STAGES: usize = 1 << 10;
const MOST_LAUNCHES: usize = 1 << 15;
const MOST_CELLS: usize = 1 << 11;
/// When a plan has this many graphs, it forgets them all, and keeps to fewer kinds from then on.
const MOST_GRAPHS: usize = 64;

/// What a fault that surfaces after a run is blamed on.
const NAME: &str = "a step of a plan";

/// The counters at the start of the next step, and what each gains in a step.
struct Clock {
    counts: Vec<u64>,
    strides: Vec<u64>,
}

impl Clock {
    fn read(&self, Reading { counter, offset }: Reading, ahead: u64) -> u64 {
        self.counts[counter].wrapping_add(self.strides[counter].wrapping_mul(ahead)).wrapping_add(offset)
    }
}

pub(super) struct Player {
    pub device: Device,
    outline: Outline,
    script: Script,
    stages: Vec<Vec<usize>>,
    /// The bytes of the operands of each stage.
    stage_bytes: Vec<usize>,
    /// Whether a graph has each stage once for all its steps.
    are_early: Vec<bool>,
    has_host_function: bool,
    /// By the phase of the first step, how many steps there are, and which periods end in each.
    graphs: HashMap<Vec<u8>, Box<dyn Graph>>,
    linker: Option<Box<dyn Linker>>,
    graph_steps: usize,
    /// Whether its periods end in too many patterns for a graph of each.
    is_irregular: bool,
    /// Whether a step has begun and not ended.
    is_torn: bool,
    /// For each phase that has been played without a graph, the launch of each op that has one.
    commands: Vec<Vec<Option<Box<dyn Command>>>>,
    buffers: Buffers,
    clock: Clock,
    /// The slots that are in the table.
    varying: Vec<usize>,
    /// Room for the table, and for the key of a graph.
    words: Vec<u64>,
    key: Vec<u8>,
    /// Room for whether each op runs in a step.
    due: Vec<bool>,
    /// Stands for the whole state in the matter of faults.
    ledger: Storage,
}

/// The bytes of a graph's key before the periods.
const HEAD: usize = 2;

fn is_due(op: &Op, ending: &[u8]) -> bool {
    op.periods.is_empty() || op.periods.iter().any(|&period| ending[period] != 0)
}

impl Player {
    pub fn new(Trial { device, outline, mut script, ends, strides, .. }: Trial) -> Result<Self> {
        let next = successors(&ends, script.slots.len());
        let kept: Vec<bool> = next.iter().enumerate().map(|(slot, &next)| slot < ends.len() || slot != next).collect();
        spread_periods(&mut script, &kept);
        let stages = stages(&script.ops);
        let stage_bytes = stages.iter().map(|stage| stage.iter().map(|&op| script.ops[op].bytes()).sum()).collect();
        let varying: Vec<usize> = (0..next.len()).filter(|&at| matches!(script.slots[at], Slot::Varying(_))).collect();
        let has_host_function = script.ops.iter().any(|op| op.command().is_none());
        let linker = if has_host_function { None } else { device.backend.linker(&device)? };
        let limits = [(MOST_STAGES, stages.len()), (MOST_LAUNCHES, script.ops.len()), (MOST_CELLS, varying.len())];
        let most = limits.into_iter().map(|(most, each)| most / each.max(1)).fold(MOST_STEPS, usize::min).max(1);
        let rows = if linker.is_some() { most } else { 1 };
        let are_early = if rows > 1 { early_stages(&script, &stages, &kept) } else { vec![false; stages.len()] };
        let mut lives = Vec::from_iter(kept.iter().map(|&is_kept| if is_kept { Life::Kept } else { Life::Brief }));
        for (stage, _) in stages.iter().zip(&are_early).filter(|(_, is_early)| **is_early) {
            stage.iter().flat_map(|&op| &script.ops[op].outputs).for_each(|own| lives[own.slot] = Life::Early);
        }
        let buffers = Buffers::new(&device, &script, &stages, (&next, &lives), rows)?;
        Ok(Self {
            graphs: HashMap::default(),
            is_irregular: false,
            is_torn: false,
            graph_steps: if rows < buffers.phases() { rows } else { rows - rows % buffers.phases() },
            commands: (0..buffers.phases()).map(|_| Vec::new()).collect(),
            clock: Clock { counts: vec![0; strides.len()], strides },
            words: Vec::with_capacity(rows * varying.len() * CELL_BYTES / 8),
            key: Vec::with_capacity(HEAD + rows * script.periods.len()),
            due: Vec::with_capacity(script.ops.len()),
            ledger: Storage::allocate(&device, 0)?,
            device,
            outline,
            script,
            stages,
            stage_bytes,
            are_early,
            has_host_function,
            linker,
            buffers,
            varying,
        })
    }

    /// The number of the next step.
    pub fn step(&mut self) -> &mut u64 {
        &mut self.clock.counts[0]
    }

    /// How many launches a step has in which all periods end.
    pub fn launches(&mut self) -> Result<usize> {
        self.key = [vec![0, 1], vec![1; self.script.periods.len()]].concat();
        match self.linker {
            Some(_) => self.link().map(|graph| graph.launches()),
            None if self.device.is_host() => Ok(self.stages.len()),
            None => Ok(self.script.ops.len()),
        }
    }

    /// Makes the state that of the buffers and the clock.
    pub fn take_back(&mut self, state: &mut dyn State) -> Result<()> {
        self.outline.check(state, &self.device)?;
        self.buffers.take_back(state, &self.outline, &mut || {
            self.graphs.clear();
            self.commands.iter_mut().for_each(Vec::clear);
        })?;
        each_counter(state, |at, counter| {
            self.clock.counts.get_mut(at).into_iter().for_each(|own| *own = counter.value)
        });
        Ok(())
    }

    pub fn run(&mut self, state: &mut dyn State, steps: u64) -> Result<()> {
        refuse_in_step("a step cannot run another plan: call that plan's step in it")?;
        self.take_back(state)?;
        let Some(last) = steps.checked_sub(1) else { return Ok(()) };
        // What is known to fail does so before anything has changed.
        self.words.clear();
        self.fill_row(last)?;
        if self.has_host_function {
            self.device.permit_round_trip("a part of the plan runs only there")?;
        }
        self.ledger.forget_faults();
        let mut doubts = Ok(());
        each_array(state, |_, raw| doubts = doubts.clone().and(self.ledger.inherit(raw.storage())));
        // A host has nothing to wait for, and on a GPU the doubts pass on to the results.
        doubts.and_then(|()| if self.device.is_host() { self.ledger.verify() } else { Ok(()) })?;
        self.buffers.forget_faults();

        let played = catch_unwind(AssertUnwindSafe(|| self.play(steps)));
        let error = match &played {
            Ok(played) => played.clone().err(),
            Err(_) => Some(Error::new(ErrorKind::Recording, "a function of the step has panicked")),
        };
        let faults = self.linker.as_mut().map_or(Ok(()), |linker| settle(&self.ledger, linker.take_faults()?));
        if let Some(error) = error.filter(|_| std::mem::take(&mut self.is_torn)).or(faults.clone().err()) {
            self.ledger.forget_faults();
            self.ledger.depend_on(NAME, Arc::new(Broken(error)))?;
        }
        each_counter(state, |at, counter| counter.value = self.clock.counts.get(at).copied().unwrap_or(counter.value));
        let lent = self.buffers.lend(state, &self.outline, &self.ledger);
        played.unwrap_or_else(|panic| resume_unwind(panic)).and(faults).and(lent)
    }

    fn play(&mut self, mut steps: u64) -> Result<()> {
        while steps > 0 {
            let is_inspected = self.device.is_inspected();
            let links = self.linker.is_some() && !is_inspected;
            let len = self.choose_steps(steps, if links { self.graph_steps } else { 1 })?;
            if links {
                self.run_graph()?;
            } else {
                let number = *self.step();
                self.is_torn = true;
                self.run_step(is_inspected).map_err(|error| error.during(format_args!("step {number}")))?;
            }
            let Clock { counts, strides } = &mut self.clock;
            for (count, stride) in counts.iter_mut().zip(strides) {
                *count = count.wrapping_add(stride.wrapping_mul(len as u64));
            }
            self.buffers.phase = (self.buffers.phase + len) % self.buffers.phases();
            (steps, self.is_torn) = (steps - len as u64, false);
        }
        Ok(())
    }

    /// Decides how many of the steps that are left come next, and fills in their key and their table.
    fn choose_steps(&mut self, left: u64, most: usize) -> Result<usize> {
        let (periods, mut len) = (&self.script.periods, left.min(most as u64) as usize);
        self.key.clear();
        self.key.extend([self.buffers.phase as u8, 0]);
        for ahead in 0..len as u64 {
            let ends = |period: &Period| u8::from(Period::ends(period.len, self.clock.read(period.reading, ahead)));
            self.key.extend(periods.iter().map(ends));
        }
        let rows = self.key[HEAD..].chunks(periods.len().max(1));
        let mut endings = rows.map(|ends| ends.iter().filter(|&&ends| ends != 0).count());
        if self.is_irregular {
            // A step that ends a period goes alone, and the others in powers of two.
            len = 1 << endings.position(|count| count > 0).unwrap_or(len).max(1).ilog2();
        } else if (len as u64) < left {
            // If a graph ends with the periods, the next one is likely to be the same.
            len = endings.enumerate().max_by_key(|&(_, count)| count).map_or(len, |(at, _)| at + 1);
        }
        self.key.truncate(HEAD + len * periods.len());
        self.key[1] = len as u8;
        self.words.clear();
        (0..len as u64).try_for_each(|ahead| self.fill_row(ahead)).map(|()| len)
    }

    fn fill_row(&mut self, ahead: u64) -> Result<()> {
        for &slot in &self.varying {
            let Slot::Varying(varying) = &self.script.slots[slot] else { continue };
            self.words.extend([(varying.bits)(self.clock.read(varying.reading, ahead))?; CELL_BYTES / 8]);
        }
        Ok(())
    }

    fn run_graph(&mut self) -> Result<()> {
        if !self.graphs.contains_key(&self.key) {
            if self.graphs.len() == MOST_GRAPHS {
                self.graphs.clear();
                self.is_irregular = true;
            }
            let graph = self.link()?;
            self.graphs.insert(self.key.clone(), graph);
        }
        self.is_torn = true;
        // SAFETY: the graph is of these buffers, which no user holds, and the table has a row for each of its steps.
        unsafe { self.graphs[&self.key].run(self.buffers.table(), &self.words) }
    }

    /// The graph of the steps that the key describes.
    fn link(&mut self) -> Result<Box<dyn Graph>> {
        let (Self { script, buffers, are_early, .. }, len, mut linked) = (&*self, usize::from(self.key[1]), Vec::new());
        let (mut hazards, mut ancestors) = (Hazards::default(), Ancestors::default());
        let numbers = |is_early: bool| (0..are_early.len()).filter(move |&at| are_early[at] == is_early);
        let in_turn = (0..len).flat_map(|ahead| numbers(false).map(move |number| (number, ahead..ahead + 1)));
        for (number, steps) in numbers(true).map(|number| (number, 0..len)).chain(in_turn) {
            // A stage's own working memory counts as one more piece.
            let (mut written, mut read, mut commands) = (vec![(usize::MAX, number)], Vec::new(), Vec::new());
            for (turn, ahead) in steps.enumerate() {
                let (ending, piece) =
                    (&self.key[HEAD + ahead * script.periods.len()..], |own: &Use| buffers.piece(own.slot, ahead));
                for (at, op) in
                    self.stages[number].iter().map(|&at| (at, &script.ops[at])).filter(|(_, op)| is_due(op, ending))
                {
                    written.extend(op.outputs.iter().map(piece));
                    read.extend(op.sources.iter().map(piece));
                    commands.extend(
                        op.command().map(|command| (turn * script.ops.len() + at, buffers.bind(op, command, ahead))),
                    );
                }
            }
            if !commands.is_empty() {
                let after = ancestors.add(hazards.before(&written, &read));
                hazards.note(linked.len(), &written, &read);
                linked.push(Stage { commands, after });
            }
        }
        // SAFETY: the launches were valid in the trial, and have the same layouts in buffers of the same sizes.
        unsafe { self.linker.as_mut().expect("only a plan with one links").link(&linked) }
    }

    /// Runs one step launch by launch.
    fn run_step(&mut self, is_inspected: bool) -> Result<()> {
        let Self { device, script, buffers, ledger, .. } = self;
        if !self.words.is_empty() {
            // SAFETY: the table has room for a row.
            unsafe { device.backend.upload(buffers.table(), bytemuck::cast_slice(&self.words))? };
        }
        let (commands, ending) = (&mut self.commands[buffers.phase], &self.key[HEAD..]);
        if commands.is_empty() {
            commands.extend(script.ops.iter().map(|op| op.command().map(|command| buffers.bind(op, command, 0))));
        }
        self.due.clear();
        self.due.extend(script.ops.iter().map(|op| is_due(op, ending)));
        for (stage, &bytes) in self.stages.iter().zip(&self.stage_bytes) {
            if is_inspected || commands[stage[0]].is_none() {
                for &at in stage.iter().filter(|&&at| self.due[at]) {
                    let op = &mut script.ops[at];
                    run_as_op(device, op, commands[at].as_deref(), buffers).and_then(|done| settle(ledger, done))?;
                }
                continue;
            }
            let (failure, due) = (Mutex::new(None), &self.due);
            device.backend.each(stage.len(), bytes, &|member| {
                let Some(command) = commands[stage[member]].as_ref().filter(|_| due[stage[member]]) else { return };
                // SAFETY: as in `link`, and the members of a stage do not depend on each other.
                if let Err(error) = unsafe { command.run(&device.backend) }.and_then(|done| settle(ledger, done)) {
                    *lock(&failure) = Some(error);
                }
            });
            failure.into_inner().ok().flatten().map_or(Ok(()), |error| Err(error.during(script.ops[stage[0]].name)))?;
        }
        Ok(())
    }
}

/// Runs an op on arrays, as a call of a user's would.
fn run_as_op(device: &Device, op: &mut Op, command: Option<&dyn Command>, buffers: &Buffers) -> Result<Outcome> {
    let (outputs, sources) = (buffers.arrays(&op.outputs), buffers.arrays(&op.sources));
    let _tag = tag_as(op.tag.clone().or_else(current_tag));
    match (&mut op.action, command) {
        (Action::Host(function), _) => {
            function(&Vec::from_iter(&outputs), &Vec::from_iter(&sources)).map(|()| Outcome::Known(Faults::NONE))
        }
        // SAFETY: as in `link`.
        (_, command) => unsafe { device.launch(op.name, command.expect("a launch has one"), &outputs, &sources) },
    }
    .and_then(|outcome| outcome.checked().map_err(|error| error.during(op.name)))
}

fn settle(ledger: &Storage, outcome: Outcome) -> Result<()> {
    match outcome.checked()? {
        Outcome::Pending(pending) => ledger.depend_on(NAME, pending),
        Outcome::Known(_) => Ok(()),
    }
}

/// A run that has ended in the middle of a step.
struct Broken(Error);

impl PendingFaults for Broken {
    fn poll(&self) -> Option<Faults> {
        None
    }

    fn wait(&self) -> Result<Faults> {
        Err(self.0.clone().during("the state is left from a run that failed, so replace it"))
    }
}
