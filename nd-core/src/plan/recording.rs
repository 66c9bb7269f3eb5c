//! Noting the launches of a step while it runs once.
//!
//! Each storage that the step allocates is marked with a *slot*, for which a plan later has memory of its own.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::counter::{Period, Varying};
use crate::backend::{Address, Command};
use crate::eval::Raw;
use crate::layout::Layout;
use crate::storage::Storage;
use crate::watch::{Label, Operation, Watcher, current_tag, with_flag};
use crate::{DType, Device, Error, ErrorKind, Result};

/// The most launches in a step.
const MOST_OPS: usize = 1 << 18;

/// What the marks of one recording share.
struct Token {
    is_open: AtomicBool,
    /// The first thing that could not be recorded, which the step may have ignored.
    refusal: OnceLock<Error>,
}

/// Says that a storage or a counter has that number in a recording.
#[derive(Clone)]
pub(crate) struct Mark {
    token: Arc<Token>,
    pub(super) number: usize,
}

impl Token {
    fn refuse<T>(&self, reason: impl Into<String>) -> Result<T> {
        let error = Error::new(ErrorKind::Recording, reason);
        self.refusal.get_or_init(|| error.clone());
        Err(error)
    }
}

impl Mark {
    /// Whether its recording is under way, and applies to what this thread does.
    pub fn is_live(&self) -> bool {
        self.token.is_open.load(Ordering::Relaxed) && !IS_PAUSED.get()
    }

    /// Fails, and fails the recording, if that is live.
    pub fn refuse(&self, reason: &str) -> Result<()> {
        if self.is_live() { self.token.refuse(reason) } else { Ok(()) }
    }
}

pub(crate) const ELSEWHERE: &str =
    "a step uses its state, or draws, on another thread or device: keep that on the plan's";

pub(super) enum Slot {
    /// That many bytes of the state or of a temporary.
    Working(usize),
    /// An array from outside, which stays as it was.
    Constant(Raw),
    /// One element, which the host works out for each step.
    Varying(Varying),
}

/// An operand of an op.
pub(super) struct Use {
    pub slot: usize,
    /// Where the slot was in the recording, and its size.
    pub extent: (Address, usize),
    pub layout: Layout,
    pub dtype: DType,
}

/// Writes some outputs, given some sources.
pub(crate) type HostFunction = Box<dyn FnMut(&[&Raw], &[&Raw]) -> Result<()> + Send>;

pub(crate) enum Action {
    Launch(Box<dyn Command>),
    Host(HostFunction),
}

pub(super) struct Op {
    pub name: &'static str,
    pub tag: Label,
    pub action: Action,
    pub outputs: Vec<Use>,
    pub sources: Vec<Use>,
    /// It runs in the steps that end one of these periods, or in all if there are none.
    pub periods: Vec<usize>,
}

impl Op {
    pub fn command(&self) -> Option<&dyn Command> {
        if let Action::Launch(command) = &self.action { Some(&**command) } else { None }
    }
}

/// What a step does.
#[derive(Default)]
pub(super) struct Script {
    pub slots: Vec<Slot>,
    pub ops: Vec<Op>,
    pub periods: Vec<Period>,
}

impl Script {
    pub fn varying(&self) -> impl Iterator<Item = &Varying> {
        self.slots.iter().filter_map(|slot| if let Slot::Varying(varying) = slot { Some(varying) } else { None })
    }
}

pub(super) struct Recording {
    watcher: Watcher,
    token: Arc<Token>,
    pub script: Script,
    /// The slot of each constant, by the address of its `Storage`.
    constants: HashMap<usize, usize>,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// Runs ops that are no part of a step, and that may read what one has computed in its trial.
pub(crate) fn unrecorded<R>(body: impl FnOnce() -> R) -> R {
    with_flag(&IS_PAUSED, body)
}

/// Calls `body` if this thread is recording on that device.
#[inline]
pub(super) fn with_recording<R>(device: &Device, body: impl FnOnce(&mut Recording) -> R) -> Option<R> {
    if !device.is_watched() || IS_PAUSED.get() {
        return None;
    }
    let call = |recording: &RefCell<Option<Recording>>| {
        recording.borrow_mut().as_mut().filter(|recording| recording.watcher.0 == *device).map(body)
    };
    RECORDING.try_with(call).ok().flatten()
}

#[inline]
pub(crate) fn is_recording(device: &Device) -> bool {
    with_recording(device, |_| ()).is_some()
}

/// Fails the step that this thread is recording on any device, even if the step ignores the error. Says whether there is one.
pub(crate) fn fail_step(error: impl FnOnce() -> Error) -> bool {
    let fail = |recording: &RefCell<Option<Recording>>| {
        recording.try_borrow().is_ok_and(|own| own.as_ref().map(|own| own.token.refusal.get_or_init(error)).is_some())
    };
    !IS_PAUSED.get() && RECORDING.try_with(fail).unwrap_or(false)
}

/// Fails, and fails the step, if this thread is recording one.
pub(crate) fn refuse_in_step(reason: &str) -> Result<()> {
    let error = || Error::new(ErrorKind::Recording, reason);
    if fail_step(error) { Err(error()) } else { Ok(()) }
}

/// Gives a new storage a slot, if a step has allocated it.
#[inline]
pub(crate) fn mark_temporary(storage: &mut Storage) {
    storage.mark = with_recording(&storage.device, |recording| recording.add(Slot::Working(storage.bytes)));
}

/// Runs an operation, which then says how to do it again.
pub(crate) fn record<R>(
    device: &Device,
    operation: Operation<'_>,
    run: impl FnOnce() -> Result<(R, Action)>,
) -> Result<R> {
    let Operation { name, outputs, sources } = operation;
    let Some(uses) = with_recording(device, |recording| recording.admit(operation)) else {
        let mut marks = outputs.iter().chain(sources).filter_map(|raw| raw.storage().mark.as_ref());
        marks.try_for_each(|mark| mark.refuse(ELSEWHERE))?;
        return run().map(|(result, _)| result);
    };
    let ([outputs, sources], (result, action)) = (uses?, unrecorded(run)?);
    let op = Op { name, tag: current_tag(), action, outputs, sources, periods: Vec::new() };
    with_recording(device, |recording| recording.script.ops.push(op));
    Ok(result)
}

impl Recording {
    /// Records what `body` does on this thread.
    pub fn of<R>(device: &Device, body: impl FnOnce() -> Result<R>) -> Result<(Script, R)> {
        struct Close;

        impl Drop for Close {
            fn drop(&mut self) {
                RECORDING.take().iter().for_each(|recording| recording.token.is_open.store(false, Ordering::Relaxed));
            }
        }

        if let Some(token) = RECORDING.with_borrow(|outer| outer.as_ref().map(|outer| outer.token.clone())) {
            return token.refuse("a step cannot record another plan");
        }
        let token = Arc::new(Token { is_open: true.into(), refusal: OnceLock::new() });
        let (script, constants) = Default::default();
        RECORDING.set(Some(Self { watcher: Watcher::new(device), token: token.clone(), script, constants }));
        let (close, result) = (Close, body());
        let script = RECORDING.with_borrow_mut(|own| std::mem::take(&mut own.as_mut().expect("it is open").script));
        drop(close);
        let result = result.and_then(|result| token.refusal.get().cloned().map_or(Ok(result), Err))?;
        if Arc::strong_count(&token) > 1 {
            return token.refuse("the step leaves something that it has made outside its state: put that in the state");
        }
        Ok((script, result))
    }

    pub fn refuse<T>(&self, reason: impl Into<String>) -> Result<T> {
        self.token.refuse(reason)
    }

    pub fn mark(&self, number: usize) -> Mark {
        Mark { token: self.token.clone(), number }
    }

    /// The number of a mark, if that is of this recording.
    pub fn number(&self, mark: Option<&Mark>) -> Option<usize> {
        mark.filter(|mark| Arc::ptr_eq(&mark.token, &self.token)).map(|mark| mark.number)
    }

    pub fn add(&mut self, slot: Slot) -> Mark {
        self.script.slots.push(slot);
        self.mark(self.script.slots.len() - 1)
    }

    fn admit(&mut self, Operation { outputs, sources, .. }: Operation<'_>) -> Result<[Vec<Use>; 2]> {
        if self.script.ops.len() == MOST_OPS {
            return self.refuse(format!("a step has at most {MOST_OPS} launches: record less, and run it more often"));
        }
        let mut uses = |arrays: &[&Raw], are_written| -> Result<Vec<Use>> {
            arrays.iter().map(|raw| self.use_of(raw, are_written)).collect()
        };
        Ok([uses(outputs, true)?, uses(sources, false)?])
    }

    fn use_of(&mut self, raw: &Raw, is_written: bool) -> Result<Use> {
        let (storage, shape) = (raw.storage(), raw.shape());
        let slot = match self.number(storage.mark.as_ref()) {
            Some(slot) => slot,
            None if is_written => {
                self.refuse(format!("the step writes an array of the shape {shape:?} that is not in its state"))?
            }
            None if !raw.is_owner() => self.refuse(format!(
                "the step reads an array of the shape {shape:?} that is only borrowed: use `to_array` before recording"
            ))?,
            None => {
                storage.mark.iter().try_for_each(|mark| mark.refuse(ELSEWHERE))?;
                storage.check_faults()?;
                let slots = &mut self.script.slots;
                *self.constants.entry(std::ptr::from_ref(storage).addr()).or_insert_with(|| {
                    slots.push(Slot::Constant(raw.clone()));
                    slots.len() - 1
                })
            }
        };
        Ok(Use { slot, extent: (storage.address, storage.bytes), layout: raw.layout.clone(), dtype: raw.dtype })
    }
}
