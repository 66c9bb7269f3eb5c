//! Users' names for parts of their programs.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

pub(crate) type Label = Option<Arc<str>>;

thread_local! {
    static CURRENT: RefCell<Label> = const { RefCell::new(None) };
}

/// Keeps a [`tag`] in force until it is dropped.
#[must_use = "the tag ends when this is dropped: write `let _tag = ..`"]
pub struct Tag {
    outer: Label,
    thread: PhantomData<*const ()>,
}

/// Names the ops that this thread launches or records from now on, for the profiler and the check for NaN. A tag within
/// another is called `outer/inner`.
pub fn tag(name: &str) -> Tag {
    tag_as(Some(current_tag().map_or_else(|| name.into(), |outer| format!("{outer}/{name}").into())))
}

pub(crate) fn tag_as(label: Label) -> Tag {
    Tag { outer: CURRENT.replace(label), thread: PhantomData }
}

pub(crate) fn current_tag() -> Label {
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}

impl Drop for Tag {
    fn drop(&mut self) {
        _ = CURRENT.try_with(|current| current.replace(self.outer.take()));
    }
}
