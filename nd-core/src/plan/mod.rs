//! Steps that are recorded once and run many times. `docs/plans.md` is the guide.
//!
//! A `trial` runs the step on a copy of its state, while a `recording` notes each launch. The `schedule` groups those,
//! `buffers` gives them memory, and the `player` replays them.

mod buffers;
mod counter;
mod history;
mod player;
mod recording;
mod schedule;
mod state;
mod step;
mod trial;

use std::sync::atomic::Ordering;

pub(crate) use counter::Counter;
pub use history::{Probe, Ring};
pub use nd_macros::State;
use player::Player;
pub(crate) use recording::{
    Action, ELSEWHERE, HostFunction, Mark, fail_step, is_recording, mark_temporary, record, refuse_in_step, unrecorded,
};
pub(crate) use state::Part;
pub use state::{State, Visitor};
use step::Constants;
pub use step::Step;
use trial::Trial;

use crate::{Device, Element, Literal, Result, bail};

/// A recorded step, with the state that it works on.
///
/// A run gives the bits of the same loop written eagerly, without its checks, allocations and most of its launch costs.
/// The arrays of the state keep the order that they had in memory, on which the rounding of a reduction can depend.
pub struct Plan<S> {
    state: S,
    player: Player,
    constants: Constants,
    launches: usize,
    steps: u64,
}

impl<S: State + Clone> Plan<S> {
    /// Records a step, for a plan that starts from that state.
    ///
    /// `step` is called once, on a copy of the state. It may write the state's arrays or replace them by others of
    /// their shapes. Any other array that it reads keeps its present elements for the plan.
    ///
    /// # Errors
    /// That of the step. One of the kind [`Recording`](crate::ErrorKind::Recording) if the step reads an array back,
    /// writes one outside its state, or does anything else that a replay could not repeat.
    pub fn record(state: &S, step: impl FnOnce(&mut S, &mut Step) -> Result<()>) -> Result<Self> {
        let record = || {
            let mut trial = Trial::run(state.clone(), step)?;
            let (constants, mut state) = (std::mem::take(&mut trial.constants), state.clone());
            let mut player = Player::new(trial)?;
            player.take_back(&mut state)?;
            Ok(Self { state, launches: player.launches()?, player, constants, steps: 0 })
        };
        record().map_err(|error: crate::Error| error.during("record"))
    }
}

impl<S: State> Plan<S> {
    /// Runs that many steps. It does not wait for a GPU.
    ///
    /// # Errors
    /// If the state has been given other shapes, a probe would overflow, or strict mode forbids a host function. Then
    /// no step has run. After a fault such as an index out of range, the state's arrays give that error when they are
    /// read, until they are replaced. On a GPU that is where the error first shows.
    pub fn run(&mut self, steps: u64) -> Result<()> {
        *self.player.step() = self.steps;
        let outcome = self.player.run(&mut self.state, steps);
        self.steps = *self.player.step();
        outcome
    }

    /// Runs until `is_done` holds, but no more than `limit` steps. Returns whether it holds.
    ///
    /// It is asked after each `every` steps and at the limit. It can compute on the device and read one element back.
    ///
    /// # Errors
    /// If `every` is 0, and as [`run`](Self::run).
    pub fn run_until(
        &mut self,
        every: u64,
        mut limit: u64,
        mut is_done: impl FnMut(&S) -> Result<bool>,
    ) -> Result<bool> {
        if every == 0 {
            bail!(Argument, "run_until: the condition cannot be checked every 0 steps");
        }
        loop {
            self.run(every.min(limit))?;
            limit = limit.saturating_sub(every);
            match is_done(&self.state)? {
                false if limit > 0 => {}
                is_done => return Ok(is_done),
            }
        }
    }

    /// Starts again from that state, at step 0.
    pub fn restart(&mut self, state: S) {
        (self.state, self.steps) = (state, 0);
    }

    /// The state after the steps so far. A clone of one of its arrays keeps its elements, and the next run then has to
    /// find other memory and link again.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The state, to change between runs. Its arrays must keep their shapes and dtypes.
    pub fn state_mut(&mut self) -> &mut S {
        &mut self.state
    }

    /// The state, without the plan.
    pub fn into_state(self) -> S {
        self.state
    }

    /// Gives a [named constant](Step::constant) another value for the runs to come. Nothing is compiled or linked again.
    ///
    /// # Errors
    /// If there is none of that name, or if the value is not of its dtype and that is no float.
    pub fn set(&mut self, name: &str, value: impl Element) -> Result<()> {
        let Some((dtype, bits)) = self.constants.get(name) else {
            bail!(Argument, "set: no constant is named {name:?}, only {:?}", Vec::from_iter(self.constants.keys()));
        };
        let value = Literal::from(value).fit(*dtype).map_err(|error| error.during("set"))?;
        bits.store(value.bits(), Ordering::Relaxed);
        Ok(())
    }

    /// How many steps have run, which is the [number](Step::number) of the next.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// How many launches a step takes at most, with a group as one.
    pub fn launches(&self) -> usize {
        self.launches
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.player.device
    }
}
